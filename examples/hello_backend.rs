//! Runs the hello kernel on every device, and says why the others cannot be used.

use pointfuse::prelude::*;
use pointfuse::{DeviceBackend, HelloBackend};

fn main() -> pointfuse::Result<()> {
    for device in pointfuse::devices() {
        println!("{}", device.hello.unwrap_or_else(|error| error.to_string()));
    }
    // A job this small never leaves the CPU by itself.
    assert_eq!(HelloBackend::run_on(&DeviceBackend::auto_detect(), ())?, "Hello from cpu");
    Ok(())
}
