//! An audit as text, as JSON and as one HTML page.

mod entry;
mod html;
mod json;
mod text;
mod view;

pub use html::html;
pub use json::json;
pub use text::text;
pub use view::View;
