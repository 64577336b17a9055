//! Inputs that change while the command reads them.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

use crate::{Folder, check_failure, doubles, gzipped, text};

/// Runs a command that prints far more than a pipe holds, and calls `change` once it has begun.
/// Gives its status and its messages.
fn interrupted(command: &mut Command, change: impl FnOnce()) -> (Option<i32>, String) {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    change();
    let output = child.wait_with_output().unwrap();
    (output.status.code(), text(&output.stderr))
}

fn long_table() -> String {
    format!("name,x\n{}", format!("{},1\n", "n".repeat(61)).repeat(100_000))
}

#[test]
fn an_input_that_is_cut_short_is_named() {
    let (table, array) = (long_table().into_bytes(), doubles("(1000000,)", (0..1_000_000).map(f64::from)));
    for (name, contents, formula, rest, called) in [
        ("x.npy", &array, "y = x", "x=x.npy", "x.npy"),
        ("t.csv", &table, "y = x", "--table t.csv", "t.csv"),
        ("t.csv", &table, "y = x - mean(x)", "--table t.csv", "t.csv"),
        ("t.csv", &table, "y = x", "--table -", "standard input"),
        ("t.csv.gz", &gzipped(&table), "y = x", "--table t.csv.gz", "t.csv.gz"),
    ] {
        let folder = Folder::new();
        folder.put(name, contents);
        let path = folder.0.path().join(name);
        let mut command = folder.command("eval", formula, &format!("{rest} --threads 2"));
        let cut = || File::options().write(true).open(&path).unwrap().set_len(7).unwrap();
        let (status, told) = interrupted(command.stdin(File::open(&path).unwrap()), cut);
        assert!(told.starts_with(&format!("error: cannot read {called}: it was cut short")), "{rest}: {told}");
        assert_eq!((status, told.lines().count()), (Some(1), 1), "{rest}: {told}");
    }
}

#[test]
fn a_table_that_is_read_once_may_grow() {
    let folder = Folder::new();
    folder.put("t.csv", long_table());
    let grow =
        || File::options().append(true).open(folder.0.path().join("t.csv")).unwrap().write_all(b"n,2\n").unwrap();
    let run = |formula| interrupted(&mut folder.command("eval", formula, "--table t.csv --threads 2"), grow);
    assert_eq!(run("y = x"), (Some(0), String::new()));
    assert_eq!(run("y = x - mean(x)"), (Some(1), "error: cannot read t.csv: it was changed during the run\n".into()));
}

#[test]
fn an_array_that_changes_leaves_the_old_output() {
    let folder = Folder::new();
    folder.put("one.npy", doubles("()", [1.0]));
    assert!(folder.shell("mkfifo late.npy").status.success());
    // The second cut stays within the last page, which then reads as zeros and raises no signal.
    for (change, cause) in [
        (": > x.npy", "cannot read x.npy: it was cut short"),
        ("dd if=/dev/null of=x.npy bs=80120 seek=1 2> /dev/null", "cannot read x.npy: it was cut short"),
        ("printf new 1<> x.npy", "cannot read x.npy: it was changed"),
    ] {
        for name in ["out.npy", "out.npz", "out.csv", "out.png"] {
            folder.put("x.npy", doubles("(100, 100)", (0..10_000).map(f64::from)));
            folder.put(name, "old");
            let before = folder.names();
            // The command opens the pipe after it has mapped `x`, and waits there.
            let job = format!("touch -t 200001010000 x.npy; pointfuse eval 'x + y' x=x.npy y=late.npy -o {name}");
            let output = folder.shell(&format!("{job} & {{ {change}; cat one.npy; }} > late.npy; wait $!"));
            check_failure(&output, 1, cause);
            assert_eq!((folder.get(name), folder.names()), (b"old".into(), before));
        }
    }
}
