//! The manual's links lead somewhere, and its contents list every page.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn manual() -> Vec<PathBuf> {
    let files = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|it| it.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

/// The page without its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

fn links(page: &Path) -> Vec<String> {
    let prose = prose(page);
    let targets = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
    targets.filter(|target| !target.contains("://")).map(String::from).collect()
}

/// As GitHub makes them from headings.
fn anchors(page: &Path) -> Vec<String> {
    let prose = prose(page).to_lowercase();
    let headings = prose.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
    let is_dropped = |c: char| !c.is_alphanumeric() && !"-_".contains(c);
    headings.map(|(_, title)| title.replace(' ', "-").replace(is_dropped, "")).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let top = ["README.md", "CHANGELOG.md"].map(|name| Path::new(ROOT).join(name));
    let mut broken = Vec::new();
    for page in manual().into_iter().chain(top) {
        for link in links(&page) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let holds = target.exists()
                && (anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor));
            if !holds {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_contents_list_every_page() {
    let contents = Path::new(ROOT).join("docs/README.md");
    let listed = Vec::from_iter(links(&contents).iter().map(|it| contents.with_file_name(it)));
    for page in manual() {
        assert!(page == contents || listed.contains(&page), "{} is not listed", page.display());
    }
}
