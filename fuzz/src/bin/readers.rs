//! The command's readers of arrays, rasters, pictures and tables.

#![no_main]

use std::path::Path;

/// The formulas for a raster look at little of it, since a small sparse file can stand for a huge one.
const RASTER_FORMULAS: [&str; 3] = ["sum(a[..., :40, :40])", "a[..., -20:, -20:]", "a[..., 1:30:2, :30] + 1"];

fn arguments(data: &[u8], path: &Path) -> Vec<String> {
    let (binding, table) = (format!("a={}", path.display()), format!("--table={}", path.display()));
    let (formulas, mut rest): (&[&str], _) = match data {
        [b'I' | b'M', ..] => {
            (&RASTER_FORMULAS, vec![binding, format!("--output={}", path.with_extension("tif").display())])
        }
        [0x93 | 0x89 | 0xff, ..] | [b'P', b'K', ..] => (&["a + 1", "sum(a)"], vec![binding]),
        _ => {
            // Each bit of the length turns an option on.
            let options = ["--totals=skip", "--empty-rows=keep", "--quotes=literal", "--header=2"];
            let chosen =
                (0..).zip(options).filter(|(bit, _)| data.len() >> bit & 1 == 1).map(|(_, option)| option.into());
            (&["a + b", "a - mean(b)", "uniform()"], chosen.chain([table]).collect())
        }
    };
    let formula = formulas[data.len() % formulas.len()];
    if formula == RASTER_FORMULAS[0] {
        rest.pop();
    }
    ["pointfuse", "eval", formula].into_iter().map(String::from).chain(rest).collect()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let path = std::env::temp_dir().join(format!("pointfuse-fuzz-{}.input", std::process::id()));
    std::fs::write(&path, data).unwrap();
    pointfuse_cli::main(arguments(data, &path).into_iter().map(Into::into));
    std::fs::remove_file(path.with_extension("tif")).ok();
    std::fs::remove_file(path).unwrap();
});
