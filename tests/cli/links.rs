//! Every link in the manual leads somewhere, and the index leads to every page.

use std::path::Path;

use crate::pages::{Page, ROOT};

/// The targets of the links in this text that stay in the repository.
pub fn targets(prose: &str) -> impl Iterator<Item = &str> {
    let outside_code = prose.split('`').step_by(2);
    let rests = outside_code.flat_map(|text| text.split("](").skip(1));
    let targets = rests.filter_map(|rest| Some(rest.split_once(')')?.0));
    targets.filter(|target| !target.contains("://"))
}

/// As GitHub derives it.
fn anchor(heading: &str) -> String {
    let is_kept = |c: &char| c.is_alphanumeric() || matches!(c, ' ' | '-' | '_');
    let kept = String::from_iter(heading.chars().filter(is_kept));
    kept.to_lowercase().replace(' ', "-")
}

fn resolves(page: &Page, target: &str) -> bool {
    let (file, fragment) = target.split_once('#').unwrap_or((target, ""));
    let has_fragment = |page: &Page| page.headings.iter().any(|it| anchor(it) == fragment);
    if file.is_empty() {
        return has_fragment(page);
    }
    let path = Path::new(&page.path).with_file_name(file);
    Path::new(ROOT).join(&path).exists()
        && (fragment.is_empty() || has_fragment(&Page::read(path.to_str().unwrap())))
}

fn broken_links(page: &Page) -> Vec<String> {
    let broken = targets(&page.prose).filter(|target| !resolves(page, target));
    Vec::from_iter(broken.map(|target| format!("{}: {target}", page.path)))
}

#[test]
fn every_link_and_anchor_resolves() {
    let broken = Vec::from_iter(Page::all().iter().flat_map(broken_links));
    assert_eq!(broken, [""; 0]);
}

#[test]
fn a_missing_file_and_a_missing_heading_are_found() {
    let text = "# A node's `files`\n[a](#a-nodes-files) [`b`](#b) [c](c.md) [d](store.md#the-ledger) [e](store.md#e)";
    assert_eq!(
        broken_links(&Page::parse("docs/p.md", text)),
        ["docs/p.md: #b", "docs/p.md: c.md", "docs/p.md: store.md#e"]
    );
}

#[test]
fn the_index_lists_every_page_once() {
    let index = Page::read("docs/README.md");
    let mut listed = Vec::from_iter(targets(&index.prose).map(|name| format!("docs/{name}")));
    let mut pages = Vec::from_iter(Page::all().into_iter().map(|page| page.path));
    pages.retain(|path| !path.ends_with("README.md"));
    listed.sort();
    pages.sort();
    assert_eq!(listed, pages);
}
