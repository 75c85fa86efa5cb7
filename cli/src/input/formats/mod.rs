//! The input formats. To add one, give it a file here and a line in [`FORMATS`].

pub mod frames;
pub mod jsonl;
pub mod lines;
pub mod paddle;
pub mod pickle;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::{Head, Options, Result, Sink, Source};

/// Of two formats that suit an input equally well, the earlier is chosen.
#[rustfmt::skip]
pub static FORMATS: &[Format] = &[
    jsonl::FORMAT,
    lines::FORMAT,
    frames::FORMAT,
    pickle::FORMAT,
    paddle::FORMAT,
];

#[derive(Debug)]
pub struct Format {
    /// The value of `--from`.
    pub name: &'static str,
    /// A line for `--help`.
    pub about: &'static str,
    /// In lower case, without the dot.
    pub extensions: &'static [&'static str],
    pub sniff: fn(Head) -> Likeness,
    /// Pushes every record of the source into the sink.
    pub read: fn(&mut Source, &Options, &mut dyn Sink) -> Result<()>,
}

/// How much the start of an input looks like a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    None,
    /// It could be read this way, for want of anything better.
    Possible,
    /// It has this format's structure, but the input's name may overrule that.
    Likely,
    /// It has this format's signature.
    Certain,
}

pub fn find(name: &str) -> Option<&'static Format> {
    FORMATS.iter().find(|format| format.name == name)
}

pub(super) fn by_name() -> impl TypedValueParser<Value = &'static Format> {
    let names = FORMATS.iter().map(|format| PossibleValue::new(format.name).help(format.about));
    PossibleValuesParser::new(names).try_map(|name| find(&name).ok_or("no such format"))
}
