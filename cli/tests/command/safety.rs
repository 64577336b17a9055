//! Nothing is lost on Unix: not to errors, signals, full disks or closed pipes.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::{Folder, check_failure, doubles, require, text};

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
fn a_file_keeps_its_owner_and_attributes() {
    let folder = Folder::new();
    let path = folder.0.path().join("out.txt");
    folder.put("out.txt", "old");
    let given = chown(&path, Some(1234), Some(5678)).map_err(|_| "only root can give a file to another user");
    let Some(()) = require::available("root", given) else { return };
    let has_attributes = xattr::set(&path, "user.origin", b"survey").is_ok();
    fs::hard_link(&path, folder.0.path().join("other.txt")).unwrap();
    folder.eval("7", "-o out.txt");
    let about = path.metadata().unwrap();
    assert_eq!((about.uid(), about.gid(), folder.get("out.txt")), (1234, 5678, b"7\n".into()));
    assert_eq!(xattr::get(&path, "user.origin").ok().flatten(), has_attributes.then(|| b"survey".into()));
    assert_eq!(folder.get("other.txt"), b"old");
}

#[test]
fn the_name_of_a_descriptor_writes_to_its_stream() {
    let folder = Folder::new();
    symlink("/dev/stderr", folder.0.path().join("link")).unwrap();
    symlink("/dev/fd", folder.0.path().join("descriptors")).unwrap();
    let mut names =
        vec!["/dev/stdout", "/dev/./stdout", "/dev/fd/1", "/dev/stderr", "/dev/fd/7", "link", "descriptors/7"];
    names.extend(
        cfg!(target_os = "linux").then_some(["/proc/self/fd/1", "/proc/thread-self/fd/1"]).into_iter().flatten(),
    );
    for name in names {
        let job = format!("pointfuse eval 7 -o {name} 2>&1 7>&1");
        folder.shell(&format!("echo old > log; {job} | cat >> log; {{ {job}; }} >> log"));
        assert_eq!(text(&folder.get("log")), "old\n7\n7\n", "{name}");
        folder.shell(&format!("{{ echo before; {job}; echo after; }} > log"));
        assert_eq!(text(&folder.get("log")), "before\n7\nafter\n", "{name}");
    }
    if cfg!(target_os = "linux") {
        folder.shell("echo old > log; exec 7>> log; pointfuse eval 7 -o /proc/$$/fd/7; true");
        assert_eq!(text(&folder.get("log")), "old\n7\n");
    }
    folder.put("log", "old");
    check_failure(&folder.shell("pointfuse eval 7 -o /dev/stdin < log"), 1, "cannot write /dev/stdin");
    check_failure(&folder.shell("pointfuse eval 7 -o /dev/fd/9 9>&-"), 1, "cannot write /dev/fd/9");
    assert_eq!(folder.get("log"), b"old");
}

#[cfg(target_os = "linux")]
#[test]
fn an_error_that_comes_after_the_last_write_leaves_the_old_file() {
    let folder = Folder::new();
    folder.put("disk.c", include_str!("failing_disk.c"));
    let built = folder.shell("cc -shared -fPIC disk.c -o disk.so");
    assert!(built.status.success(), "{}", text(&built.stderr));
    folder.put("old.txt", "old");
    let before = folder.names();
    for (call, name) in [("close", "old.txt"), ("fsync", "old.txt"), ("close", "new.npy")] {
        let output = folder.shell(&format!("FAILING_CALL={call} LD_PRELOAD=./disk.so pointfuse eval 7 -o {name}"));
        check_failure(&output, 1, &format!("cannot write {name}"));
        assert_eq!((folder.get("old.txt"), &folder.names()), (b"old".into(), &before));
    }
}

#[test]
fn every_format_goes_to_a_pipe_and_to_the_end_of_a_file() {
    let folder = Folder::new();
    // The second job is large enough to be computed straight into a mapped file.
    let jobs = [
        ("eval 'x*y' x=0:1:300 y=0:1:200", &["npy", "npz", "png", "csv", "tsv", "txt"][..]),
        ("eval '(x, x - mean(x))' x=0:1:1100000", &["npz"]),
        ("render 'z*z + c' --size 60x40", &["npy", "npz", "png", "csv"]),
    ];
    for (job, extensions) in jobs {
        for extension in extensions {
            let setup = format!("ln -sf /dev/stdout stream.{extension}; printf old > log");
            let piped = folder
                .shell(&format!("{setup}; pointfuse {job} -o file.{extension}; pointfuse {job} -o stream.{extension}"));
            let file = folder.get(&format!("file.{extension}"));
            assert!(piped.status.success() && piped.stdout == file, "{job}, {extension}: {}", text(&piped.stderr));
            folder.shell(&format!("pointfuse {job} -o stream.{extension} >> log"));
            assert!(folder.get("log") == [b"old", &file[..]].concat(), "{job}, {extension}");
        }
    }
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
    let mut child = folder.start_writing("out.npy");
    // Not SIGINT, which a test that runs in the background inherits as ignored.
    folder.shell(&format!("kill -TERM {}", child.id()));
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    assert_eq!((folder.get("out.npy"), folder.names()), (b"old".into(), vec!["out.npy".into()]));
}

#[test]
fn a_signal_removes_both_outputs_of_a_fit() {
    let folder = Folder::new();
    // It starts its outputs, and then waits for a table that never comes.
    let mut fit = folder.command("fit", "y = a*x", "--table - a=1 -o fit.csv --plot fit.png");
    let mut child = fit.stdin(Stdio::piped()).spawn().unwrap();
    let _table = child.stdin.take();
    folder.wait_for_files(2);
    folder.shell(&format!("kill -TERM {}", child.id()));
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    assert_eq!(folder.names(), [""; 0]);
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
