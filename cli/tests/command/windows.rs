//! Nothing is lost on Windows, and nothing is left behind.

use std::fs::{self, File};
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::time::Duration;

use windows_sys::Win32::Storage::FileSystem::{FILE_ATTRIBUTE_HIDDEN, FILE_SHARE_READ, FILE_SHARE_WRITE};

use crate::Folder;

#[test]
fn a_process_that_is_killed_leaves_the_old_file_and_no_other() {
    let folder = Folder::new();
    folder.put("out.npy", "old");
    let mut child = folder.start_writing("out.npy");
    // The file is marked for removal just after it appears.
    std::thread::sleep(Duration::from_millis(500));
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!((folder.get("out.npy"), folder.names()), (b"old".into(), vec!["out.npy".into()]));
}

#[test]
fn a_file_that_another_program_holds_stays_as_it_was() {
    let folder = Folder::new();
    folder.put("out.csv", "old");
    for sharing in [FILE_SHARE_READ, FILE_SHARE_READ | FILE_SHARE_WRITE] {
        let _held = File::options().read(true).share_mode(sharing).open(folder.0.path().join("out.csv")).unwrap();
        folder.refuses("eval", "7", "-o out.csv", 1, "cannot write out.csv");
        assert_eq!(folder.get("out.csv"), b"old");
    }
}

#[test]
fn a_file_keeps_its_attributes() {
    let folder = Folder::new();
    let path = folder.0.path().join("out.txt");
    File::options().write(true).create_new(true).attributes(FILE_ATTRIBUTE_HIDDEN).open(&path).unwrap();
    let attributes = || fs::metadata(&path).unwrap().file_attributes();
    let before = attributes();
    folder.eval("7", "-o out.txt");
    assert_eq!((folder.get("out.txt"), attributes()), (b"7\n".into(), before));
}

#[test]
fn the_colon_of_a_drive_is_not_that_of_a_band() {
    let folder = Folder::new();
    folder.eval("x + y", "y=0:1:2 x=0:2:3 -o a.tif");
    let binding = format!("a={}:1", folder.0.path().join("a.tif").display());
    let output = folder.command("eval", "sum(a)", "").arg(binding).output().unwrap();
    assert_eq!(output.stdout, b"9.0\n");
}
