//! Inputs that are read together or more than once, such as tables that share column types.

use std::io::Seek;

use recshard::Cancel;

use super::report::Report;
use super::sink::Sink;
use super::source::Source;
use crate::error::{Error, Result};

/// Inputs that can each be opened any number of times.
pub struct Group<'a> {
    members: Vec<Member<'a>>,
    /// The columns that the rows gain from the paths of their files.
    pub added_columns: Vec<&'a str>,
    /// Whether some inputs were found in a folder, a glob or an archive, and so may not belong together.
    pub is_found: bool,
    /// The split of the input at each place of the plan.
    pub splits: Vec<Option<&'a str>>,
    pub cancel: &'a Cancel,
}

struct Member<'a> {
    /// The place of its input in the plan.
    place: usize,
    name: String,
    format: &'static str,
    open: Box<dyn Fn(bool) -> Result<Source<'a>> + 'a>,
}

impl<'a> Group<'a> {
    pub fn new(cancel: &'a Cancel) -> Self {
        Self {
            members: Vec::new(),
            added_columns: Vec::new(),
            is_found: false,
            splits: Vec::new(),
            cancel,
        }
    }

    /// Adds an input that `open` opens anew each time. Its argument is that of [`Self::open`].
    pub fn add(
        &mut self,
        place: usize,
        name: &str,
        format: &'static str,
        open: impl Fn(bool) -> Result<Source<'a>> + 'a,
    ) {
        self.members.push(Member { place, name: name.into(), format, open: Box::new(open) });
    }

    /// Adds the rest of an input that cannot be opened twice, by way of a temporary file.
    pub fn add_copy(
        &mut self,
        place: usize,
        source: &mut Source,
        format: &'static str,
    ) -> Result<()> {
        let (name, copy, cancel) = (source.name().to_owned(), source.seekable()?, self.cancel);
        self.add(place, source.name(), format, move |_| {
            let rewound = copy.try_clone().and_then(|mut file| file.rewind().map(|()| file));
            let file = rewound.map_err(|cause| Error::reading(&name, cause))?;
            Ok(Source::new(&name, file).with_cancel(cancel))
        });
        Ok(())
    }

    /// The indices of the members, which are in the order of the arguments.
    pub fn indices(&self) -> std::ops::Range<usize> {
        0..self.members.len()
    }

    pub fn name(&self, index: usize) -> &str {
        &self.members[index].name
    }

    pub fn split(&self, index: usize) -> Option<&str> {
        *self.splits.get(self.members[index].place)?
    }

    /// Tells `sink` that what follows comes from this member.
    pub fn enter(&self, index: usize, sink: &mut dyn Sink) {
        sink.report(Report::Place(self.members[index].place));
        sink.enter(self.name(index));
    }

    /// The name of the member's format.
    pub fn format(&self, index: usize) -> &'static str {
        self.members[index].format
    }

    /// Opens the member from its start, decompressed. Open each only once at a time.
    ///
    /// Progress is reported only for the pass that says `is_last_pass`.
    pub fn open(&self, index: usize, is_last_pass: bool) -> Result<Source<'a>> {
        (self.members[index].open)(is_last_pass)
    }
}
