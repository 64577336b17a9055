//! What a function is made of, for callers that decide how to run it.

use crate::Function;
use crate::graph::Node;

impl Function {
    /// The number of distinct values in its graph: inputs, literals and the results of operations.
    pub fn size(&self) -> usize {
        self.parts().nodes.len()
    }

    /// The most times that any value is computed at one point: 1 without loops, and `usize::MAX` if the
    /// bounds of a loop are not literals.
    ///
    /// ```
    /// # use pointfuse_dyn::Function;
    /// let nested: Function = "for i in 0..3 { for j in 1..5 { x = x*x + i } }; x".parse()?;
    /// assert_eq!(nested.most_repeats(), 12);
    /// # Ok::<(), pointfuse_dyn::FormulaError>(())
    /// ```
    pub fn most_repeats(&self) -> usize {
        let nodes = &self.parts().nodes;
        let mut repeats = foldhash::HashMap::<usize, usize>::default();
        for (index, &node) in nodes.iter().enumerate() {
            let Node::Loop { lo, hi, parent } = node else { continue };
            let Some((lo, hi)) = nodes[lo.index()].as_int().zip(nodes[hi.index()].as_int()) else { return usize::MAX };
            let steps = usize::try_from((hi - lo).max(1)).unwrap_or(usize::MAX);
            repeats.insert(index, parent.header().map_or(1, |outer| repeats[&outer.index()]).saturating_mul(steps));
        }
        repeats.into_values().max().unwrap_or(1)
    }
}
