//! The rule for tests that need something that a machine may lack.

use std::io::Write;

/// What was opened. Otherwise the test is skipped, or fails if `POINTFUSE_REQUIRE` lists the name.
pub fn available<T>(name: &str, opened: Result<T, impl std::fmt::Display>) -> Option<T> {
    let required = std::env::var("POINTFUSE_REQUIRE").unwrap_or_default();
    let skip = |error| {
        assert!(!required.split(',').any(|item| item.trim() == name), "{name} is required: {error}");
        // Written past the harness, which hides what a passing test prints.
        std::io::stderr().write_all(format!("skipped: {error}\n").as_bytes()).unwrap();
    };
    opened.map_err(skip).ok()
}
