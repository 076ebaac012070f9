//! A bar on a terminal, for work that is long enough to wait for.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// It draws on standard error, only if that is a terminal, and leaves nothing behind.
pub fn bar(what: &'static str, total: usize, is_long: bool) -> ProgressBar {
    if !is_long {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(total as u64)
        .with_style(style)
        .with_message(what)
        .with_finish(ProgressFinish::AndClear);
    bar.tick();
    bar
}
