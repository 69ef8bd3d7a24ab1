//! The web view. A run is folded here into what the page draws, which is either served or written into one file.

mod page;
mod path;
mod picture;
mod scene;
mod server;
mod timeline;

pub use page::{Contents, report};
pub use server::Server;
