//! Local files as byte sources, within the process's budget of open files, which all datasets
//! share.
//!
//! The budget's locks are only ever tried. One that is busy, or was held during a `fork`, costs a
//! reopening.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, RwLock, Weak};

use super::ByteSource;
use super::map::{Map, MapAccess};
use crate::error::{Error, ErrorKind};

/// Opens a regular file. Opening a FIFO that bears a shard's name would hang.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    if fs::metadata(path)?.is_file() {
        File::open(path)
    } else {
        Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"))
    }
}

/// A file read by position. It is closed when others need its handle, and reopened on demand.
pub(crate) struct PooledFile {
    path: PathBuf,
    size: u64,
    handle: Arc<Handle>,
}

impl PooledFile {
    pub(crate) fn open(path: PathBuf) -> io::Result<Self> {
        let handle = Arc::<Handle>::default();
        let size = handle.get(|| open_regular(&path))?.metadata()?.len();
        Ok(Self { path, size, handle })
    }

    fn handle(&self) -> io::Result<Arc<File>> {
        self.handle.get(|| match open_regular(&self.path) {
            Ok(file) if file.metadata()?.len() == self.size => Ok(file),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Err(io::Error::other(Error::changed())),
        })
    }

    /// Maps the file, if the system allows it. Reading by position works either way.
    ///
    /// # Safety
    /// As for [`Map::new`].
    pub(crate) unsafe fn map(&self, access: MapAccess) -> Option<Map> {
        // SAFETY: passed on to the caller.
        unsafe { Map::new(&*self.handle().ok()?, self.size.try_into().ok()?, access) }
    }
}

/// The error for a local file whose size is no longer the one that it was opened with.
pub(crate) fn resized() -> Error {
    Error::new(ErrorKind::Changed, "was cut or written over while in use").with_remedy(
        "if it is being copied, read it again afterwards; otherwise open the dataset again",
    )
}

impl ByteSource for PooledFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        read_exact_at(&*self.handle()?, offset, buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other(resized()),
            _ => error,
        })
    }

    fn current_size(&self) -> io::Result<u64> {
        Ok(self.handle()?.metadata()?.len())
    }

    /// A non-blocking read still starts the disk's I/O. So a first round takes what is cached and
    /// leaves the rest under way all at once, and a second waits for that.
    #[cfg(target_os = "linux")]
    fn read_ranges(
        &self,
        ranges: &[std::ops::Range<u64>],
        mut buffer: &mut [u8],
    ) -> io::Result<()> {
        use rustix::io::{ReadWriteFlags, preadv2};
        let (file, mut waiting) = (self.handle()?, Vec::new());
        for range in ranges {
            let part =
                buffer.split_off_mut(..(range.end - range.start) as usize).unwrap_or_default();
            let room = &mut [io::IoSliceMut::new(part)];
            let read = preadv2(&file, room, range.start, ReadWriteFlags::NOWAIT);
            if read != Ok(part.len()) {
                waiting.push((range.start, part));
            }
        }
        waiting.into_iter().try_for_each(|(offset, part)| self.read_at(offset, part))
    }
}

/// A temporary file that only this process can reach.
pub(crate) struct PrivateFile {
    pub file: File,
    pub size: u64,
}

impl ByteSource for PrivateFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        read_exact_at(&self.file, offset, buffer)
    }
}

#[cfg(unix)]
pub(crate) fn read_exact_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

/// `seek_read` moves the file's cursor, which nothing here relies on.
#[cfg(windows)]
pub(crate) fn read_exact_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    use std::os::windows::fs::FileExt;

    let mut filled = 0;
    while filled < buffer.len() {
        match file.seek_read(&mut buffer[filled..], offset + filled as u64) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The handles that were opened, oldest first.
static OPENED: Mutex<VecDeque<Weak<Handle>>> = Mutex::new(VecDeque::new());
static OPEN_FILES: AtomicUsize = AtomicUsize::new(0);

/// A quarter of the limit on open files, which the program may change at any time.
fn max_open_files() -> usize {
    #[cfg(unix)]
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    let limit = None::<u64>;
    limit.map_or(1024, |limit| (limit / 4).clamp(1, 4096)) as usize
}

/// A file that stays open until the budget is needed for newer ones.
#[derive(Default)]
struct Handle(RwLock<Option<Arc<File>>>);

impl Handle {
    /// The file, from `open` if it is closed.
    fn get(self: &Arc<Self>, open: impl FnOnce() -> io::Result<File>) -> io::Result<Arc<File>> {
        if let Some(file) = self.0.try_read().ok().and_then(|file| file.clone()) {
            return Ok(file);
        }
        make_room();
        let file = Arc::new(open()?);
        if let (Ok(mut opened), Ok(mut kept)) = (OPENED.try_lock(), self.0.try_write())
            && kept.is_none()
        {
            *kept = Some(Arc::clone(&file));
            OPEN_FILES.fetch_add(1, Ordering::Relaxed);
            opened.push_back(Arc::downgrade(self));
        }
        Ok(file)
    }

    /// Returns `false` if another thread has the lock. Reads under way keep the file until they
    /// end.
    fn close(&self) -> bool {
        let Ok(mut kept) = self.0.try_write() else { return false };
        if kept.take().is_some() {
            OPEN_FILES.fetch_sub(1, Ordering::Relaxed);
        }
        true
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.close();
    }
}

/// Closes the oldest files until one more fits the budget.
fn make_room() {
    let budget = max_open_files();
    let Ok(mut opened) = OPENED.try_lock() else { return };
    if opened.len() > 2 * budget {
        opened.retain(|handle| handle.strong_count() > 0);
    }
    for _ in 0..opened.len() {
        if OPEN_FILES.load(Ordering::Relaxed) < budget {
            break;
        }
        let oldest = opened.pop_front().and_then(|handle| handle.upgrade());
        if let Some(busy) = oldest.filter(|handle| !handle.close()) {
            opened.push_back(Arc::downgrade(&busy));
        }
    }
}
