//! Outputs that are inputs too, and standard streams that are files, pipes or devices.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Stdio;

use crate::{Folder, check_failure, doubles, text};

#[test]
fn an_output_may_be_an_input() {
    let folder = Folder::new();
    folder.put("x.npy", doubles("(600000,)", (0..600_000).map(f64::from)));
    folder.eval("x + 1", "x=x.npy -o x.npy");
    assert!(folder.get("x.npy") == doubles("(600000,)", (1..=600_000).map(f64::from)));
    folder.put("t.csv", "x\n1\n3\n");
    folder.eval("d = x - mean(x)", "--table t.csv -o t.csv");
    assert_eq!(folder.get("t.csv"), b"x,d\n1,-1.0\n3,1.0\n");

    let table = format!("x\n{}oops\n", "1\n".repeat(900_000));
    folder.put("t.csv", &table);
    folder.refuses("eval", "x + 1", "--table t.csv -o t.csv", 1, "line 900002");
    assert!(folder.get("t.csv") == table.as_bytes());
}

#[test]
fn a_raster_or_a_mapped_result_may_replace_its_input() {
    let folder = Folder::new();
    folder.eval("x + y", "y=0:1:2 x=0:2:3 -o a.tif");
    folder.eval("2*a", "a=a.tif -o a.tif");
    assert_eq!(folder.eval("sum(a)", "a=a.tif"), "18.0\n");
    folder.put("x.npy", doubles("(2200000,)", (0..2_200_000).map(f64::from)));
    folder.eval("amax(x) - x", "x=x.npy -o x.npy");
    assert!(folder.get("x.npy") == doubles("(2200000,)", (0..2_200_000).rev().map(f64::from)));
}

#[test]
fn a_table_does_not_feed_on_its_own_output() {
    let folder = Folder::new();
    folder.put("t.csv", "x\n1\n");
    let table = || File::options().read(true).append(true).open(folder.0.path().join("t.csv")).unwrap();
    let appending = folder.command("eval", "y = x", "--table t.csv").stdout(table()).output().unwrap();
    check_failure(&appending, 2, "leads into the input t.csv");
    let replacing = folder.command("eval", "sum(x)", "--table - -o t.csv").stdin(table()).output().unwrap();
    check_failure(&replacing, 2, "would replace the table");
    assert_eq!(folder.get("t.csv"), b"x\n1\n");
}

#[test]
fn a_table_comes_from_a_pipe_and_goes_to_a_device() {
    let folder = Folder::new();
    let null = if cfg!(windows) { "NUL" } else { "/dev/null" };
    for (output, expected) in [("-", "x,y\n1,-1.0\n3,1.0\n"), (null, "")] {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(b"x\n1\n3\n").unwrap();
        drop(writer);
        let mut command = folder.command("eval", "y = x - mean(x)", &format!("--table - -o {output}"));
        let output = command.stdin(reader).output().unwrap();
        assert_eq!((text(&output.stdout), text(&output.stderr)), (expected.into(), String::new()));
    }
    assert!(folder.command("eval", "7", "").stdout(Stdio::null()).status().unwrap().success());
    assert!(folder.names().is_empty());
}

#[test]
fn the_command_ends_quietly_when_its_reader_does() {
    let folder = Folder::new();
    let mut child =
        folder.command("eval", "x", "x=0:1:1e12").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), text(&output.stderr)), (Some(0), String::new()));
}
