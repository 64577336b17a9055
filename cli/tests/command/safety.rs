//! Nothing is lost: not to errors, signals, full disks or closed pipes.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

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
fn a_file_keeps_its_permissions_and_links() {
    let folder = Folder::new();
    let at = |name: &str| folder.0.path().join(name);
    folder.put("real.txt", "old");
    fs::set_permissions(at("real.txt"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real.txt", at("link.txt")).unwrap();
    folder.eval("7", "-o link.txt");
    assert_eq!(folder.get("real.txt"), b"7\n");
    assert!(at("link.txt").is_symlink());
    assert_eq!(at("real.txt").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(folder.shell("umask 027; pointfuse eval 7 -o new.txt").status.success());
    assert_eq!(at("new.txt").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn running_out_of_room_leaves_the_old_file() {
    let folder = Folder::new();
    for name in ["out.npy", "out.npz", "out.csv", "out.png"] {
        folder.put(name, "old");
        let before = folder.names();
        let output =
            folder.shell(&format!("ulimit -f 16; pointfuse eval 'x*y*uniform()' x=0:1:500 y=0:1:500 -o {name}"));
        check_failure(&output, 1, &format!("cannot write {name}: File too large"));
        assert_eq!((folder.get(name), folder.names()), (b"old".into(), before));
    }
}

#[test]
fn a_signal_leaves_the_old_file_and_no_other() {
    let folder = Folder::new();
    folder.put("out.npy", "old");
    let mut child = folder.command("render", "-z", "--iterations 2000000000 --threads 1 -o out.npy").spawn().unwrap();
    let began = Instant::now();
    while folder.names().len() < 2 && began.elapsed() < Duration::from_secs(60) {
        std::thread::sleep(Duration::from_millis(2));
    }
    // Not SIGINT, which a test that runs in the background inherits as ignored.
    folder.shell(&format!("kill -TERM {}", child.id()));
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    assert_eq!((folder.get("out.npy"), folder.names()), (b"old".into(), vec!["out.npy".into()]));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let folder = Folder::new();
    for (line, first) in [
        ("pointfuse eval x x=0:1:1e12", "0.0\n0\n"),
        ("(echo x; yes 1) | pointfuse eval 'y = x' --table -", "x,y\n0\n"),
    ] {
        let output = folder.shell(&format!("({line}; echo $? > status) | head -n 1; cat status"));
        assert_eq!((text(&output.stdout), text(&output.stderr)), (first.into(), String::new()));
    }
}

#[test]
fn pipes_serve_as_files() {
    let folder = Folder::new();
    folder.put("x.npy", doubles("(2,)", [1.0, 2.0]));
    assert_eq!(text(&folder.shell("cat x.npy | pointfuse eval '2*x' x=/dev/stdin").stdout), "2.0\n4.0\n");
    let output = folder.shell("mkfifo pipe.npy; pointfuse eval x x=x.npy -o pipe.npy & cat pipe.npy; wait");
    assert_eq!(output.stdout, folder.get("x.npy"));
    let endless = "(printf 'x\\n\"'; yes) | pointfuse eval 'y = x' --table -";
    check_failure(&folder.shell(endless), 1, "line 2: the row is longer than 32 MiB");
}
