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
    let formula = [["a + b", "a - mean(b)"], ["a + 1", "sum(a)"]][usize::from(is_array)][data.len() % 2];
    let mut arguments = vec!["pointfuse", "eval", formula, if is_array { &binding } else { &table }];
    arguments.extend((!is_array && data.len() % 4 < 2).then_some("--totals=skip"));
    pointfuse_cli::main(arguments.into_iter().map(Into::into));
    std::fs::remove_file(path).unwrap();
});
