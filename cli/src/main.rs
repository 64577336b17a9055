//! The `pointfuse` command.

fn main() {}
