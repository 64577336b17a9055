//! The cache of compiled kernels on disk.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use super::rig::benches;
use crate::gpu::run::disk::Disk;
use crate::prelude::*;
use crate::{VectorAdd, VectorAddInput};

fn entries(folder: &Path) -> Vec<PathBuf> {
    let within = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>();
    within(folder).iter().flat_map(|shard| within(shard)).collect()
}

#[test]
fn trouble_costs_only_a_recompilation() {
    for bench in benches() {
        let root = tempfile::tempdir().unwrap();
        let builds = |folder: &Path| {
            let (gpu, faults) = bench.rig(Some(Disk::new(folder.into(), 64 << 20)));
            assert_eq!(VectorAdd::run_on(&gpu, VectorAddInput { a: &[1.0, 2.0], b: &[3.0, 4.0] }).unwrap(), [4.0, 6.0]);
            faults.builds.load(Relaxed)
        };
        let folder = root.path().join("kernels");
        assert_eq!([builds(&folder), builds(&folder)], [1, 0]);

        let entry = entries(&folder).remove(0);
        let mut damaged = fs::read(&entry).unwrap();
        damaged[100] ^= 1;
        fs::write(&entry, damaged).unwrap();
        assert_eq!([builds(&folder), builds(&folder)], [1, 0]);

        // No folder can be made inside a file, even by the superuser.
        assert_eq!(builds(&entry.join("kernels")), 1);
    }
}

#[test]
fn it_is_bounded() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("kernels");
    let (disk, key) = (Disk::new(folder.clone(), 16 * 3000), |number: u32| pointfuse_dyn::ir::digest(&number));
    for number in 0..200 {
        disk.write(&key(number), &[number as u8; 900]).unwrap();
        assert_eq!(disk.read(&key(number)), Some(vec![number as u8; 900]));
    }
    assert_eq!(entries(&folder).len(), 16 * 3);
    assert!(disk.write(&key(0), &[0; 3000]).is_err());
}

#[test]
fn it_is_private() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("kernels");
    let disk = Disk::new(folder.clone(), 1 << 20);
    disk.write(&[1; 32], b"code").unwrap();
    assert_eq!(disk.read(&[1; 32]), Some(b"code".into()));
    open_to_all(&folder);
    assert_eq!(disk.read(&[1; 32]), None);
    assert!(disk.write(&[2; 32], b"code").is_err());
}

#[cfg(unix)]
fn open_to_all(folder: &Path) {
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
}

#[cfg(windows)]
fn open_to_all(folder: &Path) {
    use std::os::windows::ffi::OsStrExt;

    use windows_sys::Win32::Security::*;

    let name = Vec::from_iter(folder.as_os_str().encode_wide().chain([0]));
    // An access list that is present and null lets everybody in.
    let mut descriptor = SECURITY_DESCRIPTOR { Revision: 1, Control: SE_DACL_PRESENT, ..Default::default() };
    // SAFETY: the name ends with a zero, and the descriptor is complete.
    assert_ne!(unsafe { SetFileSecurityW(name.as_ptr(), DACL_SECURITY_INFORMATION, (&raw mut descriptor).cast()) }, 0);
}
