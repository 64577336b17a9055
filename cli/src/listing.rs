//! `pointfuse functions` and `pointfuse devices`.

use pointfuse::Operation;

use crate::failure::Result;

/// A line for each function: how it is called, what it computes, and its other names.
pub fn functions() -> String {
    let line = |operation: &Operation| {
        let call = format!("{}({})", operation.name(), ["x", "y", "z"][..operation.arity()].join(", "));
        let mut help = operation.help().to_owned();
        if operation.is_reduction() {
            help += "; takes `axis=` and `keepdims=`";
        }
        if !operation.aliases().is_empty() {
            help += &format!(" (also {})", operation.aliases().join(", "));
        }
        format!("{call:<21} {help}\n")
    };
    Operation::all().iter().map(line).collect()
}

pub fn devices() -> Result<()> {
    crate::output::print(format!("cpu {}\n", pointfuse::Tier::best()?.name()).as_bytes())
}
