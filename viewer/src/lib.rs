//! Shows a [`recshard`] dataset to a person: as a local web page, or as HTML for a notebook.
//!
//! ```no_run
//! let viewer = recshard_viewer::Viewer::bind(vec!["photos".into()], 0)?;
//! println!("{}", viewer.address());
//! viewer.serve()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Records are strangers' content, so the server turns each into *cells* (`cell.rs`): plain data
//! that the page in `web/` only ever inserts as text. The one way by which stored bytes reach the
//! browser is `files.rs`, which labels them as a picture, a sound, a video or a download.

// A module imports only from those after it in this list: server, notebook, access, files, session,
// validation, shards, statistics, search, pages, opened, cell, picture, record, failure.

#![warn(missing_docs)]
#![forbid(unsafe_code)]

mod access;
mod cell;
mod failure;
mod files;
mod notebook;
mod opened;
mod pages;
mod picture;
mod record;
mod search;
mod server;
mod session;
mod shards;
mod statistics;
mod validation;

pub use notebook::notebook_html;
pub use server::Viewer;
