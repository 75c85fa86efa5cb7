//! Stores the records that the readers find: it counts them, deals them into the datasets of a
//! split, and publishes those together. Nothing here knows any input format.

mod classes;
mod counter;
mod outcome;
mod position;
mod protect;
mod shrink;
mod sink;
mod split;
mod target;

pub use self::protect::protect;
pub use self::shrink::Shrunk;
pub use counter::Counter;
pub use outcome::{Outcome, Written};
pub use sink::DatasetSink;
pub use target::{destinations, write_options};
