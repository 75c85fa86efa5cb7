//! The description of an input format.

use super::group::Group;
use super::sink::Sink;
use super::source::{Head, Source};
use crate::error::Result;
use crate::options::Options;

/// A format that [`convert`](crate::convert) reads.
#[derive(Debug)]
#[non_exhaustive]
pub struct Format {
    /// The value of [`Options::format`].
    pub name: &'static str,
    /// One line that describes the format.
    pub about: &'static str,
    /// The extensions of its files, in lower case and without the dot.
    pub extensions: &'static [&'static str],
    /// Tells how much the start of an input looks like this format.
    #[doc(hidden)]
    pub sniff: fn(Head) -> Confidence,
    /// Whether the format is text, which may have to be transcoded to UTF-8.
    pub(crate) is_text: bool,
    pub(crate) reader: Reader,
}

/// The function that pushes a format's records into a sink.
#[derive(Debug)]
pub enum Reader {
    /// Each input is read by itself.
    Single(fn(&mut Source, &Options, &mut dyn Sink) -> Result<()>),
    /// The inputs depend on each other, so all those of the family are read together.
    Grouped(&'static Family),
}

/// Formats whose inputs are read as one [`Group`].
#[derive(Debug)]
pub struct Family {
    /// A plural noun, for messages.
    pub name: &'static str,
    pub read: fn(&Group, &Options, &mut dyn Sink) -> Result<()>,
}

/// How much the start of an input looks like a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Confidence {
    None,
    /// It could be read this way, for want of anything better.
    Possible,
    /// It has this format's structure, but the input's name may overrule that.
    Likely,
    /// It has this format's signature.
    Certain,
}

impl Format {
    /// Reads `source` as the only input.
    #[doc(hidden)]
    pub fn read(&self, source: &mut Source, options: &Options, sink: &mut dyn Sink) -> Result<()> {
        match self.reader {
            Reader::Single(read) => read(source, options, sink),
            Reader::Grouped(family) => {
                let mut group = Group::new(&options.cancel);
                group.add_copy(0, source, self.name)?;
                (family.read)(&group, options, sink)
            }
        }
    }

    pub(crate) fn family(&self) -> Option<&'static Family> {
        if let Reader::Grouped(family) = self.reader { Some(family) } else { None }
    }
}
