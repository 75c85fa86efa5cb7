//! Local files as byte sources.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::ByteSource;
use super::handles::Handle;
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
            let read = preadv2(
                &file,
                &mut [io::IoSliceMut::new(part)],
                range.start,
                ReadWriteFlags::NOWAIT,
            );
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
