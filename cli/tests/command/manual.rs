//! Runs every example of a page of the manual, in order and in one folder.

use std::fs;
use std::path::Path;

use crate::{Folder, numbers, text};

/// How far a picture in the manual may be from the one that is drawn, in levels of colour on average. The manual's
/// pictures have fewer colours, to keep them small.
const PICTURE_TOLERANCE: f64 = 4.0;

#[test]
fn examples_print_what_the_manual_shows() {
    for page in ["command", "fitting", "limits", "architecture"] {
        check_page(&Folder::new(), &format!("docs/{page}.md"));
    }
}

#[test]
fn the_guides_print_and_draw_what_they_show() {
    for guide in ["tables", "simulations", "fitting", "fractals"] {
        check_page(&Folder::new(), &format!("docs/guide/{guide}.md"));
    }
    // The README's job reads the files that this guide makes.
    let folder = Folder::new();
    check_page(&folder, "docs/guide/rasters.md");
    check_page(&folder, "README.md");
}

#[test]
fn the_readmes_first_command_draws_a_picture() {
    let (_, rest) = include_str!("../../../README.md").split_once("pointfuse-cli -- ").unwrap();
    let folder = Folder::new();
    assert!(folder.shell(&format!("pointfuse {}", rest.lines().next().unwrap())).status.success());
    assert!(folder.get("wave.png").starts_with(b"\x89PNG"));
}

/// `page` is a path from the root of the repository.
fn check_page(folder: &Folder, page: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(page);
    let manual = fs::read_to_string(&path).unwrap();
    check_examples(folder, &manual);
    for image in manual.split("![").skip(1) {
        let link = image.split_once("](").unwrap().1.split_once(')').unwrap().0;
        check_picture(folder, &path.with_file_name(link));
    }
}

/// Compares a picture of the manual with the one of the same name that the examples drew.
fn check_picture(folder: &Folder, shown: &Path) {
    let name = shown.file_name().unwrap().to_str().unwrap();
    folder.put("shown.png", fs::read(shown).unwrap());
    let distance = folder.eval("mean(abs(drawn[..., :3] - shown[..., :3]))", &format!("drawn={name} shown=shown.png"));
    assert!(numbers(&distance)[0] < PICTURE_TOLERANCE, "{name} is {distance} from the manual's");
}

fn check_examples(folder: &Folder, manual: &str) {
    let mut examples = 0;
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
