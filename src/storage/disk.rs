//! The file-system steps of publishing, behind a trait so that tests can fail and forget them.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::file::open_regular;

/// Turns the error `NotFound` into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Held for as long as a writer works in a folder.
pub(crate) type Lock = Box<dyn Send>;

/// A file that is being written.
pub(crate) trait DiskFile: Write + Send {
    fn sync(&mut self) -> io::Result<()>;
    /// Has the disk begin on what was written, so that a later sync has less to wait for.
    fn start_sync(&mut self) {}
    /// Network mounts often report a failed write only here, and dropping a file ignores that.
    fn close(self: Box<Self>) -> io::Result<()>;
}

impl DiskFile for File {
    fn sync(&mut self) -> io::Result<()> {
        self.sync_all()
    }

    /// This is only a hint. The sync that follows reports any failure.
    #[cfg(target_os = "linux")]
    fn start_sync(&mut self) {
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(self);
        // SAFETY: the descriptor is open, and the call touches no memory of this process.
        unsafe { libc::sync_file_range(descriptor, 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
    }

    fn close(self: Box<Self>) -> io::Result<()> {
        #[cfg(unix)]
        {
            let descriptor = std::os::fd::IntoRawFd::into_raw_fd(*self);
            // SAFETY: the file has given up its descriptor, so nothing else uses or closes it.
            if unsafe { libc::close(descriptor) } != 0 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    }
}

pub(crate) trait Disk: Send + Sync + 'static {
    /// Creates a folder and its parents, and returns those it created, innermost first.
    fn create_folders(&self, path: &Path) -> io::Result<Vec<PathBuf>>;
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    /// At most `limit` bytes of a file.
    fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>>;
    /// The names in a folder, in no order.
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Makes the bytes of the finished file `from` appear at `to` as well.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    /// Fails unless the folder is empty.
    fn remove_folder(&self, path: &Path) -> io::Result<()>;
    /// Makes the names in a folder survive a power cut.
    fn sync_folder(&self, path: &Path) -> io::Result<()>;
    /// `None` if a living process holds the lock. `Unsupported` if the mount has no locks.
    fn lock(&self, path: &Path) -> io::Result<Option<Lock>>;
}

pub(crate) struct RealDisk;

impl Disk for RealDisk {
    fn create_folders(&self, path: &Path) -> io::Result<Vec<PathBuf>> {
        let missing = path.ancestors().take_while(|folder| !folder.exists());
        let missing = missing.map(Path::to_owned).collect();
        fs::create_dir_all(path).map(|()| missing)
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::create_new(path)?))
    }

    fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let file = open_regular(path)?;
        let mut bytes = Vec::new();
        bytes.try_reserve(file.metadata()?.len().min(limit) as usize)?;
        file.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(folder)?.map(|entry| entry.map(name)).collect()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    /// FAT, and most mounts of object stores, have no hard links.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to).or_else(|_| {
            let mut copy = self.create(to)?;
            io::copy(&mut File::open(from)?, &mut copy)?;
            copy.sync()?;
            copy.close()
        })
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    /// Windows cannot sync a folder (NTFS journals its names), and some network mounts refuse.
    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        use io::ErrorKind::{InvalidInput, Unsupported};
        if cfg!(windows) {
            return Ok(());
        }
        match File::open(path)?.sync_all() {
            Err(error) if matches!(error.kind(), InvalidInput | Unsupported) => Ok(()),
            result => result,
        }
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            // Mounts without locks answer variously: ENOSYS, ENOLCK, EOPNOTSUPP and more.
            Err(TryLockError::Error(error)) => {
                let _ = fs::remove_file(path);
                return Err(io::Error::new(io::ErrorKind::Unsupported, error));
            }
        }
        // The last holder removes the file, and may have done so since we opened it.
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            if fs::metadata(path).map(|named| named.ino()).ok() != Some(file.metadata()?.ino()) {
                return Ok(None);
            }
        }
        Ok(Some(Box::new(LockFile { path: path.to_owned(), _file: file })))
    }
}

struct LockFile {
    path: PathBuf,
    _file: File,
}

impl Drop for LockFile {
    fn drop(&mut self) {
        // A file left behind is harmless: the lock, not the name, is what excludes.
        let _ = fs::remove_file(&self.path);
    }
}
