//! What a function is made of, for callers that decide how to run it.

use crate::graph::Node;
use crate::{Function, Operation};

impl Function {
    /// The number of distinct values in its graph: inputs, literals and the results of operations.
    pub fn size(&self) -> usize {
        self.parts().nodes.len()
    }

    /// Whether it has a loop, so that its size does not bound the work at a point.
    pub fn has_loops(&self) -> bool {
        self.parts().nodes.iter().any(|node| matches!(node, Node::Loop { .. }))
    }

    /// Whether it applies this element-wise operation.
    pub fn applies(&self, operation: &Operation) -> bool {
        self.parts().nodes.iter().any(|node| matches!(node, Node::Apply(op, _) if *op == operation.op))
    }
}
