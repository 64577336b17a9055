//! Runs every example of a page of the manual, in order and in one folder.

use crate::{Folder, text};

#[test]
fn examples_print_what_the_manual_shows() {
    check_page(include_str!("../../../docs/command.md"));
    check_page(include_str!("../../../docs/rasters.md"));
    check_page(include_str!("../../../docs/limits.md"));
    check_page(include_str!("../../../docs/architecture.md"));
}

#[test]
fn the_readmes_first_command_draws_a_picture() {
    let (_, rest) = include_str!("../../../README.md").split_once("pointfuse-cli -- ").unwrap();
    let folder = Folder::new();
    assert!(folder.shell(&format!("pointfuse {}", rest.lines().next().unwrap())).status.success());
    assert!(folder.get("wave.png").starts_with(b"\x89PNG"));
}

fn check_page(manual: &str) {
    let (folder, mut examples) = (Folder::new(), 0);
    for block in manual.split("```console").skip(1).map(|rest| rest.split_once("```").unwrap().0) {
        for example in block.split("\n$ ").skip(1) {
            let (line, shown) = example.split_once('\n').unwrap_or((example, ""));
            // `cat` shows a file that the reader is to have.
            if let Some(name) =
                line.strip_prefix("cat ").filter(|&name| !folder.names().iter().any(|known| known == name))
            {
                folder.put(name, format!("{}\n", shown.trim_end()));
                continue;
            }
            let output = folder.shell(&format!("exec 2>&1; {line}"));
            let printed = text(&output.stdout);
            assert_eq!(output.status.success(), !shown.starts_with("error"), "{line}: {printed}");
            match shown.trim_end().strip_suffix("...") {
                Some(start) => assert!(printed.starts_with(start) && printed.len() > start.len(), "{line}: {printed}"),
                None => assert_eq!(printed.trim_end(), shown.trim_end(), "{line}"),
            }
            examples += 1;
        }
    }
    assert!(examples >= manual.matches("\n$ pointfuse").count());
}
