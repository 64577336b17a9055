//! Pairs compiled code with its route.

use std::sync::Arc;

use super::{Route, RouteOptions};
use crate::array::nest::Nest;
use crate::batch::BatchCode;

/// Some code, and the route that feeds it.
pub(crate) struct Fed {
    pub code: Arc<dyn BatchCode>,
    pub route: Route,
    pub lookahead: usize,
}

impl Fed {
    /// For a nest that has only inputs.
    pub fn reading(code: Arc<dyn BatchCode>, inputs: Nest, options: RouteOptions) -> Fed {
        let count = inputs.operands.len();
        let route = Route::new(inputs, count, code.step(), options);
        Fed { lookahead: route.lookahead(), code, route }
    }
}
