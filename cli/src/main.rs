//! The `pointfuse` command.

fn main() -> std::process::ExitCode {
    pointfuse_cli::main(std::env::args_os())
}
