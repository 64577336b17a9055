//! Tells which columns a formula takes as keys, and which of its results are for groups and not for rows.
//!
//! Shapes cannot tell that, since a table may have as many groups as rows.

use pointfuse::{Function, Step, StepKind};

/// Whether a value has an element per group or per row. A value that combines several kinds has the one that is listed last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Per {
    Neither,
    Group,
    Row,
}

/// The steps and the outputs of a function that may have groups. Any other is spared the work.
fn outline(function: &Function) -> (Vec<Step>, Vec<usize>) {
    if function.has_moves() { function.outline() } else { Default::default() }
}

/// The inputs that are keys as they stand.
pub fn keys(function: &Function) -> Vec<&str> {
    let (steps, _) = outline(function);
    let input_of = |keys: &Step| {
        let mut step = &steps[keys.operands[0]];
        while step.name == "only_where" {
            step = &steps[step.operands[1]];
        }
        Some(function.inputs()[step.number.filter(|_| step.name == "input")? as usize].as_str())
    };
    steps.iter().filter(|step| step.name == "keys").filter_map(input_of).collect()
}

/// What each result has an element for, if the formula has groups and these inputs are `columns`.
pub fn results(function: &Function, columns: &[&str]) -> Option<Vec<Per>> {
    let (steps, outputs) = outline(function);
    let mut known: Vec<Per> = Vec::with_capacity(steps.len());
    for step in &steps {
        let is_column = || columns.contains(&function.inputs()[step.number.unwrap_or(0) as usize].as_str());
        known.push(match (step.kind, step.name) {
            (_, "input") if is_column() => Per::Row,
            (_, "extent" | "size" | "ndim" | "group_count" | "bin_count") => Per::Neither,
            (StepKind::Reduction, _) if step.operands.len() > 1 && !step.keepdims => Per::Group,
            (StepKind::Reduction, _) if step.operands.len() == 1 && step.axes.is_none() => Per::Neither,
            _ => step.operands.iter().filter_map(|&operand| known.get(operand).copied()).max().unwrap_or(Per::Neither),
        });
    }
    let has_groups = steps.iter().any(|step| matches!(step.name, "keys" | "group_count" | "bin_count"));
    has_groups.then(|| outputs.into_iter().map(|output| known[output]).collect())
}
