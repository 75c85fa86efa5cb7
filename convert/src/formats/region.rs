//! Byte ranges of files that are read side by side, with a bounded number of open files.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::SystemTime;

use crate::error::{Error, Result};
use crate::input::{Source, cannot_copy};

/// Once this many temporary files are open, further copies share the last one.
const MAX_TEMPORARY_FILES: usize = 8;

/// Reads and seeks like a file. Each clone has a position of its own.
#[derive(Clone, Debug)]
pub struct Region {
    storage: Arc<Storage>,
    start: u64,
    len: u64,
    position: u64,
}

#[derive(Debug)]
enum Storage {
    /// An input file. It is opened for each read, and must still have this length and modification
    /// time.
    Input(PathBuf, Version),
    Temporary(Mutex<File>),
}

type Version = (u64, Option<SystemTime>);

fn version(file: &File) -> io::Result<Version> {
    file.metadata().map(|metadata| (metadata.len(), metadata.modified().ok()))
}

fn lock(file: &Mutex<File>) -> MutexGuard<'_, File> {
    file.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Region {
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Adds to the region that [`TempFiles::begin`] gave last. `name` is for messages.
    pub fn append(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let Storage::Temporary(file) = &*self.storage else { unreachable!("inputs are only read") };
        let mut file = lock(file);
        let placed = file.seek(SeekFrom::Start(self.start + self.len));
        placed.and_then(|_| file.write_all(bytes)).map_err(|cause| cannot_copy(name, cause))?;
        self.len += bytes.len() as u64;
        Ok(())
    }

    /// Up to `len` bytes of the region, from `start` on.
    pub fn slice(&self, start: u64, len: u64) -> Self {
        let start = start.min(self.len);
        let (storage, len) = (self.storage.clone(), len.min(self.len - start));
        Self { storage, start: self.start + start, len, position: 0 }
    }
}

impl Read for Region {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let (locked, reopened);
        let mut file = match &*self.storage {
            Storage::Temporary(file) => {
                locked = lock(file);
                &*locked
            }
            Storage::Input(path, expected) => {
                reopened = File::open(path)?;
                if version(&reopened)? != *expected {
                    let message = format!("{}: changed while it was read", path.display());
                    return Err(io::Error::other(Error::io(message)));
                }
                &reopened
            }
        };
        let position = self.position.min(self.len);
        file.seek(SeekFrom::Start(self.start + position))?;
        let count = file.take(self.len - position).read(out)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Region {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.len.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// Makes regions. A temporary file is deleted with the last region in it.
#[derive(Default)]
pub struct TempFiles(RefCell<Vec<Weak<Storage>>>);

impl TempFiles {
    /// Starts an empty region at the end of a temporary file. `name` names the input in errors.
    pub fn begin(&self, name: &str) -> Result<Region> {
        let failed = |cause| cannot_copy(name, cause);
        let mut files = self.0.borrow_mut();
        files.retain(|file| file.strong_count() > 0);
        let storage = match files.get(MAX_TEMPORARY_FILES - 1).and_then(Weak::upgrade) {
            Some(shared) => shared,
            None => {
                let own =
                    Arc::new(Storage::Temporary(tempfile::tempfile().map_err(failed)?.into()));
                files.push(Arc::downgrade(&own));
                own
            }
        };
        let Storage::Temporary(file) = &*storage else { unreachable!("only these are listed") };
        let start = lock(file).metadata().map_err(failed)?.len();
        Ok(Region { storage, start, len: 0, position: 0 })
    }

    /// The rest of `source`. Anything but an untouched, uncompressed regular file is copied.
    pub fn region_of(&self, source: &mut Source) -> Result<Region> {
        if let Some(path) = source.path() {
            let found = File::open(path).and_then(|file| version(&file));
            let found = found.map_err(|cause| Error::reading(source.name(), cause))?;
            let storage = Arc::new(Storage::Input(path.into(), found));
            return Ok(Region { storage, start: 0, len: found.0, position: 0 });
        }
        let mut region = self.begin(source.name())?;
        while !source.at_end()? {
            region.append(source.name(), source.window())?;
            source.advance(source.window().len());
        }
        Ok(region)
    }
}
