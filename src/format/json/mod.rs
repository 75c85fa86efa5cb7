//! JSON text: its one tokenizer, and the one spelling of the values of [`fields`](crate::fields).
//!
//! What JSON lacks is an object with a tag as its only key: `{"$bytes": BASE64}`, `{"$float": "NaN"}`
//! and `{"$array": [DTYPE, SHAPE, BYTES]}`. A map that looks like one of them is wrapped in
//! `{"$map": ...}`.

mod read;
mod tokens;
mod write;

pub use read::{Parser, number};
pub use tokens::{Checker, SyntaxError, Tokens};
pub use write::{ArraySpelling, Tagged, TypedArrays};

const TAGS: [&str; 4] = ["$array", "$bytes", "$float", "$map"];
