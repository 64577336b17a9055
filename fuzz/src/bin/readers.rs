//! The command's readers of .npy files and of tables.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let is_array = data.starts_with(b"\x93");
    let path = std::env::temp_dir().join(format!(
        "pointfuse-fuzz-{}.{}",
        std::process::id(),
        if is_array { "npy" } else { "csv" }
    ));
    std::fs::write(&path, data).unwrap();
    let (binding, table) = (format!("a={}", path.display()), format!("--table={}", path.display()));
    let formulas: &[&str] = if is_array { &["a + 1", "sum(a)"] } else { &["a + b", "a - mean(b)", "uniform()"] };
    let formula = formulas[data.len() % formulas.len()];
    let mut arguments = vec!["pointfuse", "eval", formula, if is_array { &binding } else { &table }];
    if !is_array {
        // Each bit of the length turns an option on.
        let options = ["--totals=skip", "--empty-rows=keep", "--quotes=literal", "--header=2"];
        arguments.extend((0..).zip(options).filter(|(bit, _)| data.len() >> bit & 1 == 1).map(|(_, option)| option));
    }
    pointfuse_cli::main(arguments.into_iter().map(Into::into));
    std::fs::remove_file(path).unwrap();
});
