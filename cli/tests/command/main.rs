//! Drives the real binary.

mod arrays;
mod calls;
#[cfg(unix)]
mod changes;
mod filters;
mod fits;
mod groups;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(unix)]
mod manual;
mod neighbours;
mod outputs;
mod pictures;
#[cfg(unix)]
#[path = "../../../tests/gpu/require.rs"]
mod require;
mod rows;
#[cfg(unix)]
mod safety;
mod scans;
mod tables;
#[cfg(windows)]
mod windows;

use std::fs;
use std::io::Write;
use std::process::{Child, Command, Output};
use std::time::{Duration, Instant};

use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_pointfuse");

/// A scratch folder to run the command in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    fn put(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn get(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// `pointfuse VERB FORMULA`, and then the words of `rest`.
    fn command(&self, verb: &str, formula: &str, rest: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.current_dir(&self.0).args([verb, formula]).args(rest.split_whitespace());
        command
    }

    /// A line for the shell, in which `pointfuse` is the binary under test.
    #[cfg(unix)]
    fn shell(&self, line: &str) -> Output {
        let folder = std::path::Path::new(BINARY).parent().unwrap().display();
        let path = format!("{folder}:{}", std::env::var("PATH").unwrap());
        Command::new("sh").current_dir(&self.0).env("PATH", path).args(["-c", line]).output().unwrap()
    }

    /// Starts an endless job, and waits until it has made the temporary file for this output.
    fn start_writing(&self, name: &str) -> Child {
        let before = self.names().len();
        let child = self.command("render", "-z", &format!("--iterations 2000000000 --threads 1 -o {name}")).spawn();
        self.wait_for_files(before + 1);
        child.unwrap()
    }

    fn wait_for_files(&self, count: usize) {
        let began = Instant::now();
        while self.names().len() < count && began.elapsed() < Duration::from_secs(60) {
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// The standard output of a run that succeeds.
    #[track_caller]
    fn run(&self, verb: &str, formula: &str, rest: &str) -> String {
        let output = self.command(verb, formula, rest).output().unwrap();
        assert!(output.status.success(), "{formula} {rest}: {}", text(&output.stderr));
        text(&output.stdout)
    }

    #[track_caller]
    fn eval(&self, formula: &str, rest: &str) -> String {
        self.run("eval", formula, rest)
    }

    #[track_caller]
    fn refuses(&self, verb: &str, formula: &str, rest: &str, status: i32, cause: &str) {
        let before = self.names();
        check_failure(&self.command(verb, formula, rest).output().unwrap(), status, cause);
        assert_eq!(self.names(), before);
    }
}

#[track_caller]
fn check_failure(output: &Output, status: i32, cause: &str) {
    let message = text(&output.stderr);
    assert!(message.contains(cause), "no `{cause}` in: {message}");
    assert_eq!((output.status.code(), text(&output.stdout)), (Some(status), String::new()), "{message}");
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

fn numbers(text: &str) -> Vec<f64> {
    text.lines().map(|line| line.parse().unwrap()).collect()
}

/// A gzip file of these bytes, which is no smaller than they are.
fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A .npy file as NumPy's description of the format lays it out.
fn npy_of_version(version: u8, descr: &str, fortran: bool, shape: &str, elements: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let mut header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}");
    let length_bytes = if version == 1 { 2 } else { 4 };
    while (8 + length_bytes + header.len() + 1) % 64 != 0 {
        header.push(' ');
    }
    header.push('\n');
    let length = (header.len() as u32).to_le_bytes();
    [b"\x93NUMPY", &[version, 0][..], &length[..length_bytes], header.as_bytes(), elements].concat()
}

fn npy(descr: &str, shape: &str, elements: &[u8]) -> Vec<u8> {
    npy_of_version(1, descr, false, shape, elements)
}

fn doubles(shape: &str, values: impl IntoIterator<Item = f64>) -> Vec<u8> {
    npy("<f8", shape, &values.into_iter().flat_map(f64::to_le_bytes).collect::<Vec<_>>())
}
