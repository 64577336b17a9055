//! The limits through the command, on a 256 KiB stack and under a cap on memory.

use std::process::Output;

use crate::{Folder, check_failure, text};

fn confined(folder: &Folder, arguments: &str) -> Output {
    let threads = "MALLOC_ARENA_MAX=1 RAYON_NUM_THREADS=2 RUST_MIN_STACK=262144";
    folder.shell(&format!("ulimit -s 256; ulimit -v 524288; {threads} pointfuse {arguments}"))
}

#[test]
fn formulas_at_the_limits_work() {
    let folder = Folder::new();
    let inputs: Vec<String> = (0..1000).map(|k| format!("x{k}")).collect();
    for (formula, bindings, expected) in [
        (format!("x{}", " + x".repeat(1_000_000)), "x=1:2:2".into(), "1000001.0\n2000002.0\n"),
        (format!("{}x{}", "(x + ".repeat(10_000), ")".repeat(10_000)), "x=1:2:2".into(), "10001.0\n20002.0\n"),
        (inputs.join(" + "), inputs.join("=2 ") + "=2", "2000\n"),
    ] {
        folder.put("f.pf", formula);
        let output = confined(&folder, &format!("eval @f.pf {bindings} --backend cpu"));
        assert_eq!((text(&output.stdout), text(&output.stderr)), (expected.into(), String::new()));
    }
}

#[test]
fn a_refusal_names_the_option_that_lifts_it() {
    let folder = Folder::new();
    folder.put("deep.pf", format!("{}1{}", "(".repeat(20_000), ")".repeat(20_000)));
    folder.put("long.pf", format!("x{}", " + x".repeat(2_200_000)));
    folder.put("accents.pf", "é".repeat(100));
    for (arguments, status, cause) in [
        ("eval @deep.pf", 2, "raise `--limit nesting`"),
        ("eval @long.pf x=1", 2, "raise `--limit operations`"),
        ("eval @/dev/zero", 2, "raise `--limit text_bytes`"),
        ("eval @accents.pf --limit text_bytes=51", 2, "limit of 51 bytes"),
        ("render 'asinh(z)' --limit instructions=100", 2, "raise `--limit instructions`"),
        ("eval 1 --limit depth=3", 2, "the limits are text_bytes"),
        ("eval 'for i in 0..2^62 { x = -x }; x' x=1 --step-cap 1000", 1, "1000 loop steps"),
    ] {
        check_failure(&confined(&folder, arguments), status, cause);
    }
    assert_eq!(folder.eval("@deep.pf", "--limit nesting=2e4"), "1\n");
}

#[test]
fn shapes_too_large_are_errors() {
    let folder = Folder::new();
    for (arguments, status, cause) in [
        ("eval 'x*y - mean(x*y)' x=0:1:1e5 y=0:1:1e5 -o out.png", 1, "out of memory"),
        ("eval 'sum(sum(x*y*w, axis=0))' x=0:1:1e5 y=0:1:1e5 w=0:1:20", 1, "out of memory"),
        ("eval 'u = uniform(); u - mean(u)' --count 1e12", 1, "out of memory"),
        ("eval 'x*y*w' x=0:1:1e7 y=0:1:1e7 w=0:1:1e7", 1, "too many elements"),
        ("eval x x=0:1:18446744073709551615", 1, "too many elements"),
        ("eval 'uniform()' --count 18446744073709551615 -o out.npy", 1, "too many elements"),
        ("render z --size 2147483647x2147483647 -o out.npy", 1, "too large for any file"),
        ("render z --size 4294967295x4294967295", 2, "pixels a side"),
        ("render z --size 1048576x1048576 --supersample 16 -o out.png", 1, "out of memory"),
    ] {
        check_failure(&confined(&folder, arguments), status, cause);
        assert!(folder.names().is_empty());
    }
}
