//! One file of a tree, and how its stored bytes are read.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;
use std::{fmt, fs};

use recshard::Cancel;
use serde::de::DeserializeOwned;

use super::pipe::Pipe;
use super::{Entry, Kind, Location, Tree, Version};
use crate::error::{Error, Result};
use crate::input::Source;
use crate::row_error::RowError;
use crate::syntax::BOM;

/// The most bytes of a file that describes others, such as an index, that are held in memory.
const MAX_DESCRIPTION: u64 = 1 << 30;

/// It displays as its whole path or URL.
#[derive(Clone)]
pub struct File {
    tree: Arc<Tree>,
    place: usize,
}

impl File {
    pub(super) fn new(tree: &Arc<Tree>, place: usize) -> Self {
        Self { tree: Arc::clone(tree), place }
    }

    fn entry(&self) -> &Entry {
        &self.tree.entries[self.place]
    }

    pub fn tree(&self) -> &Arc<Tree> {
        &self.tree
    }

    /// The path from the root of the tree, with forward slashes.
    pub fn path(&self) -> &str {
        &self.entry().path
    }

    pub fn name(&self) -> &str {
        super::paths::split(self.path()).1
    }

    /// The whole path or URL. That of a member goes on from its archive's.
    pub fn location(&self) -> PathBuf {
        self.entry().exact_path().map_or_else(|| self.tree.locate(self.path()), PathBuf::from)
    }

    /// Whether [`path`](Self::path) has lost bytes that are not UTF-8.
    pub fn has_garbled_name(&self) -> bool {
        self.entry().exact_path().is_some_and(|path| path.to_str().is_none())
    }

    /// The stored size, which is 0 for a stream.
    pub fn size(&self) -> u64 {
        self.entry().size
    }

    /// Whether it can be read only once.
    pub fn is_stream(&self) -> bool {
        self.tree.kind == Kind::Stream
    }

    /// What changes when the file does: its modification time or its ETag, if that is known.
    pub fn version(&self) -> Option<String> {
        match &self.entry().version {
            Version::Unknown => None,
            Version::Modified(time) => {
                Some(time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos().to_string())
            }
            #[cfg(feature = "object-store")]
            Version::ETag(tag) => Some(tag.to_string()),
        }
    }

    pub(super) fn stored_version(&self) -> Version {
        self.entry().version.clone()
    }

    /// Opens the stored bytes. `progress` gets the size of each read.
    pub fn open<'a>(&self, cancel: &'a Cancel, progress: &'a dyn Fn(u64)) -> Result<Source<'a>> {
        let source = Source::new(self.to_string(), self.reader(cancel, progress)?);
        Ok(match self.entry().location.as_deref() {
            Some(Location::Member(member)) if member.is_zipped() => source.inside("ZIP"),
            Some(Location::Member(_)) => source,
            _ if self.is_stream() || self.tree.is_remote() => source,
            _ => source.backed_by(&self.location()),
        })
    }

    /// Like [`open`](Self::open), with no buffer. Each error of the reader wraps an [`Error`].
    pub fn reader<'a>(
        &self,
        cancel: &'a Cancel,
        progress: &'a dyn Fn(u64),
    ) -> Result<impl Read + use<'a>> {
        let unreadable = |cause| Error::reading(self, cause);
        let path = self.location();
        let reader: Box<dyn Read> = match (self.entry().location.as_deref(), &self.tree.archive) {
            (Some(Location::Member(member)), Some(archive)) => archive.open(member, self)?,
            (Some(Location::Stdin), _) => {
                Box::new(Pipe::spawn(|| Ok(io::stdin())).map_err(unreadable)?)
            }
            _ if self.is_stream() => {
                Box::new(Pipe::spawn(|| fs::File::open(path)).map_err(unreadable)?)
            }
            #[cfg(feature = "object-store")]
            _ if self.tree.is_remote() => {
                let download = super::remote::download(path, self.entry(), cancel);
                Box::new(Pipe::spawn(download).map_err(unreadable)?)
            }
            _ => {
                let file = fs::File::open(path).map_err(unreadable)?;
                Box::new(SizedFile { file, size: self.size(), offset: 0, ended: false })
            }
        };
        Ok(RawReader { file: self.clone(), reader, cancel, progress })
    }

    /// Replaces the contents of `bytes` with the whole file. The caller must have checked its size.
    pub fn read_into(&self, cancel: &Cancel, bytes: &mut Vec<u8>) -> Result<()> {
        // The spare byte lets one read both take the file and find its end.
        let room = self.size() as usize + 1;
        bytes.clear();
        bytes.try_reserve(room).map_err(|_| RowError::NoMemory.at(self))?;
        bytes.resize(room, 0);
        let mut reader = self.reader(cancel, &|_| {})?.take(MAX_DESCRIPTION + 1);
        let count = reader.read(bytes).map_err(|cause| self.read_error(cause))?;
        bytes.truncate(count);
        reader.read_to_end(bytes).map(drop).map_err(|cause| self.read_error(cause))
    }

    /// The whole of a file that describes others.
    pub fn read(&self, cancel: &Cancel) -> Result<Vec<u8>> {
        if self.size() > MAX_DESCRIPTION {
            return Err(Error::data(format!("{self}: the file is over the limit of 1 GiB")));
        }
        let mut bytes = Vec::new();
        self.read_into(cancel, &mut bytes).map(|()| bytes)
    }

    /// Parses a file of JSON. An error says that it is not `what`, such as `an index of shards`.
    pub fn read_json<T: DeserializeOwned>(&self, what: &str, cancel: &Cancel) -> Result<T> {
        let bytes = self.read(cancel)?;
        serde_json::from_slice(bytes.strip_prefix(BOM).unwrap_or(&bytes)).map_err(|cause| {
            Error::data(format!(
                "{self}: this is not {what} ({cause}); get a fresh copy, or see --blobs"
            ))
        })
    }

    /// The first 64 KiB of the stored bytes.
    pub fn head(&self, cancel: &Cancel) -> Result<Vec<u8>> {
        Ok(self.open(cancel, &|_| {})?.head()?.bytes.to_vec())
    }

    /// The error that a failure of [`reader`](Self::reader) stands for.
    pub fn read_error(&self, cause: io::Error) -> Error {
        cause.downcast().unwrap_or_else(|cause| Error::reading(self, cause))
    }
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.entry().location.as_deref() {
            Some(Location::Stdin) => f.write_str("standard input"),
            _ => self.location().display().fmt(f),
        }
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Takes a short read that reaches the known size for the end, which saves a system call.
struct SizedFile {
    file: fs::File,
    size: u64,
    offset: u64,
    ended: bool,
}

impl Read for SizedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ended {
            return Ok(0);
        }
        let count = self.file.read(buffer)?;
        self.offset += count as u64;
        self.ended = count < buffer.len() && self.offset == self.size;
        Ok(count)
    }
}

/// Reports progress, and marks its errors so that no decompressor above is blamed for them.
struct RawReader<'a> {
    file: File,
    reader: Box<dyn Read>,
    cancel: &'a Cancel,
    progress: &'a dyn Fn(u64),
}

impl Read for RawReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let outcome = self.reader.read(buffer);
            // The check follows the read because Ctrl-C also ends the program that feeds a pipe,
            // and that must not pass for the end of the input.
            self.cancel.check().map_err(|cause| io::Error::other(Error::from(cause)))?;
            match outcome {
                Ok(count) => {
                    (self.progress)(count as u64);
                    return Ok(count);
                }
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(io::Error::other(self.file.read_error(cause))),
            }
        }
    }
}
