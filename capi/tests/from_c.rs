//! The library as C sees it.

#[path = "../src/failure.rs"]
mod failure;

/// Compiles a program with the shared library, and gives what it prints.
#[cfg(unix)]
fn run(source: &str) -> String {
    use std::process::Command;

    let test = std::env::current_exe().unwrap();
    let (libraries, program) = (test.parent().unwrap(), test.with_extension(source.replace(['/', '.'], "-")));
    let mut compile = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
    compile.current_dir(env!("CARGO_MANIFEST_DIR"));
    compile.args([source, "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-Iinclude", "-o"]);
    compile
        .arg(&program)
        .arg("-L")
        .arg(libraries)
        .args(["-lpointfuse_c", "-Xlinker", "-rpath", "-Xlinker"])
        .arg(libraries);
    assert!(compile.status().expect("there is a C compiler").success());
    let output = Command::new(program).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[cfg(unix)]
#[test]
fn the_example_runs() {
    let printed = run("examples/embed.c");
    assert!(printed.starts_with("at \"hieght\": ") && printed.ends_with("clearances: 100 93 75\n"), "{printed}");
}

#[cfg(unix)]
#[test]
fn bad_calls_fail_with_their_causes() {
    run("tests/misuse.c");
}

#[test]
fn a_panic_becomes_an_error() {
    assert_eq!(failure::guard::<()>(|| std::panic::resume_unwind(Box::new("a zero \0byte"))), None);
    // SAFETY: the message lasts until this thread's next failure.
    let message = unsafe { std::ffi::CStr::from_ptr(failure::pointfuse_error()) };
    assert_eq!(message, c"pointfuse has a bug, and panicked: a zero byte");
}
