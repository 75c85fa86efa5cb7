//! A window that slides over an input, so that parsers can lend out records without copying.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use recshard::{Cancel, MAX_RECORD_SIZE};

use crate::error::{Error, Result};
use crate::row_error::RowError;

/// A read is small enough to stay in the processor's cache until it is parsed.
const READ_SIZE: usize = 256 << 10;
const FIRST_READ_SIZE: usize = 4 << 10;
const HEAD_SIZE: usize = 64 << 10;

pub const NOT_UTF8: &str =
    "not UTF-8; name the character set with --encoding, such as --encoding windows-1252";

/// The start of an input, from which its format is told.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    /// The first 64 KiB at most.
    pub bytes: &'a [u8],
    /// Whether the input ends where `bytes` does.
    pub is_whole: bool,
}

/// Bytes that were taken out of a source, in the buffer into which they were read.
pub struct Block {
    buffer: Vec<u8>,
    place: Range<usize>,
}

impl Block {
    pub fn text(&self) -> &[u8] {
        &self.buffer[self.place.clone()]
    }

    /// Lends the bytes to `read` as a source of their own. They do not move.
    pub fn read<T>(self, name: String, read: impl FnOnce(&mut Source) -> T) -> (Self, T) {
        let Self { buffer, place } = self;
        let (start, end) = (place.start, place.end);
        let mut source =
            Source { buffer, start, end, ended: true, ..Source::new(name, io::empty()) };
        let result = read(&mut source);
        (Self { buffer: source.buffer, place }, result)
    }

    /// The buffer for reuse, unless a long row has made it large.
    pub fn into_buffer(self) -> Vec<u8> {
        if self.buffer.len() <= 4 * READ_SIZE { self.buffer } else { Vec::new() }
    }
}

/// An open input. The window grows only as bytes arrive, never to a length that the input claims.
pub struct Source<'a> {
    name: String,
    reader: Box<dyn Read + 'a>,
    /// The regular file that holds exactly the reader's bytes.
    file: Option<PathBuf>,
    wrappers: Vec<&'static str>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    offset: u64,
    ended: bool,
    /// An error that reading ahead has met. It is returned once the parser has come that far.
    failure: Option<Error>,
    cancel: Option<Cancel>,
}

impl<'a> Source<'a> {
    /// Wraps `reader`. `name` appears in messages, and its extension suggests a format.
    pub fn new(name: impl Into<String>, reader: impl Read + 'a) -> Self {
        Self {
            name: name.into(),
            reader: Box::new(reader),
            file: None,
            wrappers: Vec::new(),
            buffer: Vec::new(),
            start: 0,
            end: 0,
            offset: 0,
            ended: false,
            failure: None,
            cancel: None,
        }
    }

    /// Makes every read fail once `cancel` is set.
    pub(crate) fn with_cancel(self, cancel: &Cancel) -> Self {
        Self { cancel: Some(cancel.clone()), ..self }
    }

    /// Notes that `file` holds exactly the reader's bytes.
    pub(crate) fn backed_by(self, file: &Path) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    /// Notes that the reader takes off a wrapper, such as `gzip`.
    pub(crate) fn inside(mut self, wrapper: &'static str) -> Self {
        self.wrappers.push(wrapper);
        self
    }

    /// The name by which messages call the input.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What has been taken off the stored bytes, such as `gzip`, outermost first.
    pub fn wrappers(&self) -> &[&'static str] {
        &self.wrappers
    }

    /// The input's format as the summary gives it, such as `jsonl (gzip)`.
    pub fn describe(&self, format: &str, details: &[&str]) -> String {
        match [&self.wrappers, details].concat().join(", ") {
            details if details.is_empty() => format.into(),
            details => format!("{format} ({details})"),
        }
    }

    /// How many bytes have been consumed.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Drops `prefix` if the input goes on with it.
    pub fn skip_prefix(&mut self, prefix: &[u8]) -> Result<()> {
        if self.require(prefix.len())? && self.window().starts_with(prefix) {
            self.advance(prefix.len());
        }
        Ok(())
    }

    /// The bytes that have been read and not yet consumed.
    pub fn window(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Drops the first `count` bytes of the window.
    pub fn advance(&mut self, count: usize) {
        debug_assert!(count <= self.window().len());
        self.start += count;
        self.offset += count as u64;
    }

    /// Adds some bytes to the window, or returns false at the end of the input.
    pub fn extend(&mut self) -> Result<bool> {
        if let Some(cancel) = &self.cancel {
            cancel.check()?;
        }
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        if self.ended {
            return Ok(false);
        }
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        // Reads start small, so that a thousand tiny inputs cost little.
        let seen = usize::try_from(self.offset + self.end as u64).unwrap_or(usize::MAX);
        let limit = self.end + READ_SIZE.min(FIRST_READ_SIZE.saturating_add(seen));
        if self.buffer.len() < limit {
            self.buffer.try_reserve(limit - self.buffer.len()).map_err(|_| self.no_memory())?;
            self.buffer.resize(limit, 0);
        }
        match self.reader.read(&mut self.buffer[self.end..limit]) {
            Ok(count) => {
                self.end += count;
                self.ended = count == 0;
                Ok(!self.ended)
            }
            Err(cause) => Err(self.read_error(cause)),
        }
    }

    /// Extends the window to at least `count` bytes, or returns false if the input ends first.
    pub fn require(&mut self, count: usize) -> Result<bool> {
        while self.window().len() < count {
            if !self.extend()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Like [`require`](Self::require), but an error waits until the window has been used up.
    pub(super) fn read_ahead(&mut self, count: usize) -> bool {
        self.require(count).unwrap_or_else(|failure| {
            self.failure = Some(failure);
            false
        })
    }

    /// Consumes `size` bytes of the window and hands them over with their buffer, whose place
    /// `spare` takes. It is `None` if memory is short.
    pub(super) fn take_block(&mut self, size: usize, mut spare: Vec<u8>) -> Option<Block> {
        let (place, rest) = (self.start..self.start + size, &self.window()[size..]);
        if spare.len() < rest.len() {
            spare.try_reserve(rest.len() + READ_SIZE).ok()?;
            spare.resize(rest.len(), 0);
        }
        spare[..rest.len()].copy_from_slice(rest);
        (self.start, self.end) = (0, rest.len());
        self.offset += size as u64;
        Some(Block { buffer: std::mem::replace(&mut self.buffer, spare), place })
    }

    /// Undoes the taking of `blocks`, which are the last ones taken, in order.
    pub(super) fn put_back(&mut self, blocks: &[Block]) -> Result<()> {
        let size: usize = blocks.iter().map(|block| block.place.len()).sum();
        let mut buffer = Vec::new();
        buffer.try_reserve(size + self.window().len()).map_err(|_| self.no_memory())?;
        blocks.iter().for_each(|block| buffer.extend_from_slice(block.text()));
        buffer.extend_from_slice(self.window());
        (self.start, self.end, self.buffer) = (0, buffer.len(), buffer);
        self.offset -= size as u64;
        Ok(())
    }

    /// The first `N` bytes of the window, or `None` if the input ends first.
    pub fn peek<const N: usize>(&mut self) -> Result<Option<[u8; N]>> {
        self.require(N)?;
        Ok(self.window().first_chunk().copied())
    }

    /// Whether every byte has been consumed. If not, the window holds at least one.
    pub fn at_end(&mut self) -> Result<bool> {
        Ok(!self.require(1)?)
    }

    /// Returns the start of the input. Its length does not depend on the sizes of reads, so a file
    /// and a pipe are detected as the same format.
    pub fn head(&mut self) -> Result<Head<'_>> {
        let is_whole = !self.require(HEAD_SIZE + 1)?;
        let window = self.window();
        Ok(Head { bytes: &window[..window.len().min(HEAD_SIZE)], is_whole })
    }

    /// The regular file that holds exactly the rest of the input, if there is one.
    pub fn path(&self) -> Option<&Path> {
        self.file.as_deref().filter(|_| self.offset == 0)
    }

    /// The rest of the input as a file, for formats that must seek. Anything but an untouched,
    /// uncompressed regular file is copied to an unnamed temporary one.
    pub fn seekable(&mut self) -> Result<File> {
        if let Some(path) = self.path() {
            return File::open(path).map_err(|cause| Error::reading(&self.name, cause));
        }
        let name = self.name.clone();
        let failed = |cause| cannot_copy(&name, cause);
        let mut file = tempfile::tempfile().map_err(failed)?;
        while !self.at_end()? {
            file.write_all(self.window()).map_err(failed)?;
            self.advance(self.window().len());
        }
        file.rewind().map_err(failed)?;
        Ok(file)
    }

    /// The error for a record of this input that does not fit in memory.
    pub fn no_memory(&self) -> Error {
        RowError::NoMemory.at(&self.name)
    }

    /// Makes the error for bad data at the start of the window.
    pub fn invalid(&self, problem: impl Display) -> Error {
        let after = if self.wrappers.is_empty() { "" } else { " after decompression" };
        self.invalid_at(format_args!("offset {}{after}", self.offset), problem)
    }

    /// Makes the error for bad data at a place such as `line 3`.
    pub fn invalid_at(&self, place: impl Display, problem: impl Display) -> Error {
        Error::data(format!("{}: {place}: {problem}", self.name))
    }

    /// Refuses a record, at the start of the window, that no dataset could hold.
    pub fn check_size(&self, size: u64) -> Result<usize> {
        if size > MAX_RECORD_SIZE as u64 {
            return Err(self.invalid(format_args!(
                "a record of {size} bytes or more is over the limit of 1 GiB; \
                 the input is damaged or in another format (see --from)"
            )));
        }
        Ok(size as usize)
    }

    fn read_error(&self, cause: io::Error) -> Error {
        let cause = match cause.downcast::<Error>() {
            Ok(from_storage) => return from_storage,
            Err(cause) => cause,
        };
        let Some(compression) = self.wrappers.last() else {
            return Error::reading(&self.name, cause);
        };
        let state = match cause.kind() {
            io::ErrorKind::UnexpectedEof => "cut short",
            _ => "damaged",
        };
        self.invalid_at(
            format_args!("offset {} after decompression", self.offset + self.window().len() as u64),
            format_args!("the {compression} stream is {state} ({cause}); get a fresh copy"),
        )
    }
}

pub fn cannot_copy(name: &str, cause: io::Error) -> Error {
    Error::io(format!("{name}: cannot make a temporary copy (see TMPDIR): {cause}"))
}

/// Lets other crates' parsers read a source. Each error wraps an [`Error`]: see
/// [`io::Error::downcast`].
impl io::BufRead for Source<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.require(1).map_err(io::Error::other)?;
        Ok(self.window())
    }

    fn consume(&mut self, count: usize) {
        self.advance(count);
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = io::BufRead::fill_buf(self)?.read(buffer)?;
        self.advance(count);
        Ok(count)
    }
}
