//! Arguments, messages and the smaller commands.

use std::process::Command;

use crate::{BINARY, Folder, check_failure, doubles, text};

#[test]
fn formulas_and_values_may_start_with_a_minus() {
    let folder = Folder::new();
    assert_eq!(folder.eval("-x^2", "x=-3.0"), "-9.0\n");
    assert_eq!(folder.eval("-h*o", "h=2 --threads 1 o=-1e1"), "20.0\n");
    assert_eq!(folder.eval("z*z", "z=-1+2i"), "-3.0-4.0j\n");
    folder.refuses("eval", "k % 7", "k=100000000000000000001", 2, "lost to rounding");
    assert_eq!(folder.eval("e + `a=b`", "e=1 `a=b`=0x10"), "17\n");
}

#[test]
fn integers_never_give_a_wrong_number() {
    let folder = Folder::new();
    assert!(folder.eval("G*m/r**2", "G=6.674e-11 m=1.989e30 r=149597870700").starts_with("0.00593"));
    assert_eq!(folder.eval("a**3 % 10", "a=300001"), "1\n");
    assert_eq!(folder.eval("z**k", "z=3+4i k=2"), "-7.0+24.0j\n");
    folder.refuses("eval", "1 + a*a", "a=4000000000 -o out.npy", 1, "1 | 1 + a*a\n  |      ^\n");
    folder.put("t.csv", "id\n9007199254740993\n");
    folder.refuses("eval", "id * 1024", "--table t.csv -o out.csv", 1, "the result of `*` does not fit 64 bits");
    folder.refuses("eval", "~((a > 0) + (b > 0))", "a=1 b=2", 2, "join the booleans with `|`");
}

#[test]
fn an_error_in_a_file_shows_its_line() {
    let folder = Folder::new();
    folder.put("f.pf", "\u{feff}# area\r\na = pi * r^2\r\nsqr(a)\r\n");
    folder.refuses(
        "eval",
        "@f.pf",
        "r=1",
        2,
        "f.pf:3:1\n  |\n3 | sqr(a)\n  | ^^^\n  |\n  = help: did you mean `sqrt`?",
    );
}

#[test]
fn wrong_calls_exit_with_2_and_failed_jobs_with_1() {
    let folder = Folder::new();
    folder.put("three.npy", doubles("(3,)", [1.0, 2.0, 3.0]));
    for (formula, rest, status, cause) in [
        ("x +", "x=1", 2, "formula ends"),
        ("x & 1", "x=1.5", 2, "^"),
        ("rate * x", "x=1 rat=2", 2, "did you mean `rate`?"),
        ("x", "x=1 unused=2", 2, "`unused` is given a value"),
        ("x + y", "x=1", 2, "`y` has no value"),
        ("x", "x=1 x=2", 2, "twice"),
        ("x", "+ y", 2, "NAME=VALUE"),
        ("x", "x=0:1", 2, "LO:HI:COUNT"),
        ("x", "x=0:1:0.1", 2, "not a step"),
        ("x", "x=1,5", 2, "not a number"),
        ("--verbose", "x=1", 2, "no option `--verbose`"),
        ("x", "x=1 -o out.xlsx", 2, ".xlsx"),
        ("(x, -x)", "x=1 -o out.npy", 2, ".npz"),
        ("(x, sum(x + y, axis=1))", "x=0:1:3 y=0:1:2", 2, "different shapes"),
        ("x", "x=0:1:9 -o out.png", 2, "two axes"),
        ("x", "x=1 --range 0:1", 2, "pictures"),
        ("x", "x=1 --threads 0", 2, "--threads"),
        ("x", "x=1 --backend cpu --device 0", 2, "device"),
        ("x", "x=absent.npy", 1, "cannot read absent.npy"),
        ("@absent.pf", "", 1, "cannot read absent.pf"),
        ("x + y", "x=three.npy y=0:1:4", 1, "do not broadcast"),
        ("x", "x=1 -o absent/", 1, "cannot write absent/: is a directory"),
        ("x", "x=1 -o absent/out.npy", 1, "cannot write absent/out.npy"),
        ("x + y", "x=0:1:1e12 y=0:1:1e12 -o out.npy", 1, "too many elements"),
    ] {
        folder.refuses("eval", formula, rest, status, cause);
    }
    check_failure(&folder.command("eval", "1", "").env("POINTFUSE_ISA", "sse").output().unwrap(), 2, "POINTFUSE_ISA");
}

#[test]
fn back_ends_agree_or_say_why_not() {
    let (folder, formula) = (Folder::new(), "sin(x) * exp(x) + uniform()");
    let expected = folder.eval(formula, "x=-9:9:5000 --seed 3");
    let required = std::env::var("POINTFUSE_REQUIRE").unwrap_or_default();
    let built_in = [true, true, cfg!(feature = "opencl_backend"), cfg!(feature = "cuda_backend")];
    for (backend, built_in) in ["cpu", "interpreter", "opencl", "cuda"].into_iter().zip(built_in) {
        let rest = format!("x=-9:9:5000 --seed 3 --timing --backend {backend}");
        let output = folder.command("eval", formula, &rest).output().unwrap();
        if !built_in {
            check_failure(&output, 1, &format!("--features {backend}_backend"));
        } else if output.status.success() || !["opencl", "cuda"].contains(&backend) || required.contains(backend) {
            assert!(text(&output.stderr).contains(&format!("5000 points on {backend}")), "{}", text(&output.stderr));
            assert_eq!(text(&output.stdout), expected);
        } else {
            check_failure(&output, 1, &format!("{backend} is not available"));
        }
    }
}

#[test]
fn explain_shows_every_stage_without_a_device() {
    let folder = Folder::new();
    let explain = |rest: &str| folder.run("explain", "sqrt(a*b*x) - mean(x)", &format!("x=f32 a=2.5 b=3 {rest}"));
    assert!(explain("").contains("# f32"));
    let ir = explain("--emit ir");
    assert!(ir.contains("pass 2 of 2") && ir.contains("sqrt") && ir.contains("param 0"), "{ir}");
    assert!(explain("--emit opencl").contains("kernel void"));
    assert!(explain("--emit ptx").contains("sqrt.rn.f32"));
    let jit = pointfuse::Tier::best().unwrap() != pointfuse::Tier::Interpreter;
    assert!(explain("--emit asm").to_lowercase().contains(if jit { "vsqrtps" } else { "sqrt" }));
    for (stage, shown) in [("vectorised", "points a step"), ("selected", "= vsqrtps t"), ("allocated", "= vsqrtps r")] {
        assert!(!jit || explain(&format!("--emit {stage}")).contains(shown), "{stage}");
    }
    folder.refuses("explain", "x", "x=float", 2, "f32, f64");
}

#[test]
fn listings() {
    let listing = |args: &[&str]| text(&Command::new(BINARY).args(args).output().unwrap().stdout);
    let functions = listing(&["functions"]);
    let others = pointfuse::TupleFunction::all().len() + pointfuse::ArrayFunction::all().len();
    let entries = functions.lines().filter(|line| !line.starts_with(' '));
    assert_eq!(entries.count(), pointfuse::Operation::all().len() + others);
    assert!(functions.lines().any(|line| line.starts_with("asin(x)") && line.contains("arcsin")));
    assert!(functions.lines().any(|line| line.starts_with("mean(x)") && line.contains("`by=`")));
    let devices = listing(&["devices"]);
    assert!(
        devices.starts_with("cpu       ok") && devices.contains("\ncuda") && devices.contains("\nopencl"),
        "{devices}"
    );
    for shell in ["bash", "zsh", "fish"] {
        assert!(listing(&["completions", shell]).contains("supersample"));
    }
}

#[test]
fn a_slip_in_naming_a_file_or_a_key_gets_its_own_advice() {
    let folder = Folder::new();
    folder.put("f.pf", "2*x");
    folder.put("t.csv", "x,shop\n1,Bonn\n");
    folder.refuses("eval", "f.pf", "x=1", 2, "write `@f.pf`");
    folder.refuses("eval", "@f.pf", "t.csv", 2, "put `--table` before a table");
    folder.refuses("eval", "sum(x, by=shop)", "--table t.csv", 1, "number the groups");
}
