//! Pieces of graph that are written as formulas, such as the rules of `diff`.

use smallvec::SmallVec;

use super::{Axis, Graph, Id, Import, Node, Over};
use crate::Function;
use crate::error::Result;
use crate::operation::Rule;

/// The function with this text, which is parsed at its first use.
macro_rules! template {
    ($text:expr) => {{
        static PARSED: std::sync::LazyLock<$crate::Function> =
            std::sync::LazyLock::new(|| $text.parse().expect("a template parses"));
        &*PARSED
    }};
}

pub(super) use template;

impl Graph {
    /// The result of a `template` for these arguments.
    pub(super) fn fill(&mut self, template: &Function, arguments: &[Id]) -> Result<Id> {
        self.fill_over(template, arguments, Over::default())
    }

    /// The result of a template, with each of its reductions running over `axes`. One that the template writes with
    /// `keepdims=true` keeps those axes whatever the caller asked, so that `x - mean(x, keepdims=true)` lines up.
    pub(super) fn fill_over(&mut self, template: &Function, arguments: &[Id], axes: Over) -> Result<Id> {
        Ok(self.fill_all(template, arguments, axes)?[0])
    }

    /// The same for a template that has several results.
    pub(super) fn fill_all(&mut self, template: &Function, arguments: &[Id], axes: Over) -> Result<SmallVec<[Id; 4]>> {
        let template = template.parts();
        let mut import = Import::new(self, &template.nodes, arguments);
        for &node in &template.nodes {
            if let Node::Reduce { op, operand, keepdims, .. } = node {
                let axes = Over { keepdims: axes.keepdims || keepdims && axes.axis != Axis::All, ..axes };
                import.replace(self.reduce(op, import[operand], axes)?);
            } else if let Node::Apply(op, [value, bound, _]) = node
                && op.row().rule == Rule::Truth
                && let Some(bound) = template.nodes[bound.index()].as_int()
            {
                // Beside a float, an integer that has overflowed is compared by its true value instead of failing.
                let bound = self.literal(Node::float(bound as f64));
                import.replace(self.apply(op, &[import[value], bound])?);
            } else {
                import.step(self)?;
            }
        }
        import.link(self);
        Ok(template.results.iter().map(|&result| import[result]).collect())
    }
}
