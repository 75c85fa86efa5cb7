//! Where the bytes of a new file go: a shard, or the replacement of another file.

use std::fs;
use std::io::{self, Write};

use super::disk::{Disk, DiskFile, RealDisk};
use super::location::Location;
use crate::error::{Error, Result};
use crate::support::process::unique_name;

pub(crate) trait ShardSink: Write + Send {
    /// The path or URL, for errors.
    fn name(&self) -> &str;

    /// Makes the bytes so far survive a power cut, as far as the storage can.
    fn sync(&mut self) -> Result<()>;

    /// Stores the last bytes and closes the file. It is called once the shard is whole.
    fn close(&mut self) -> Result<()>;
}

/// A file is written in aligned pieces of this size. Linux can then cache it in huge pages, so that
/// random reads of its map miss the TLB far less often.
const PIECE_SIZE: usize = 2 << 20;
/// A file that will be synced is handed to the disk in steps of this size, while work goes on.
const SYNC_STEP: u64 = 8 << 20;

pub(crate) struct FileSink {
    /// `None` once it is closed.
    file: Option<Box<dyn DiskFile>>,
    name: String,
    /// Whether closing waits for the disk.
    sync: bool,
    /// The size of the file so far, and the bytes that wait for the rest of their piece.
    size: u64,
    waiting: Vec<u8>,
}

impl FileSink {
    pub(crate) fn new(file: Box<dyn DiskFile>, name: String, sync: bool) -> Self {
        Self { file: Some(file), name, sync, size: 0, waiting: Vec::new() }
    }

    fn file(&mut self) -> io::Result<&mut Box<dyn DiskFile>> {
        self.file.as_mut().ok_or_else(closed)
    }

    fn write_waiting(&mut self) -> io::Result<()> {
        let written = self.file.as_mut().ok_or_else(closed)?.write_all(&self.waiting);
        self.advance(self.waiting.len());
        self.waiting.clear();
        written
    }

    fn advance(&mut self, count: usize) {
        self.size += count as u64;
        if self.sync
            && self.size % SYNC_STEP < count as u64
            && let Some(file) = &mut self.file
        {
            file.start_sync();
        }
    }
}

fn closed() -> io::Error {
    io::Error::other("the file is closed")
}

impl Write for FileSink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let filled = (self.size % PIECE_SIZE as u64) as usize + self.waiting.len();
        if filled == 0 && bytes.len() >= PIECE_SIZE {
            let count = self.file()?.write(&bytes[..bytes.len() - bytes.len() % PIECE_SIZE])?;
            self.advance(count);
            return Ok(count);
        }
        let count = bytes.len().min(PIECE_SIZE - filled);
        self.waiting.extend_from_slice(&bytes[..count]);
        if filled + count == PIECE_SIZE {
            self.write_waiting()?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.write_waiting()?;
        self.file()?.flush()
    }
}

impl ShardSink for FileSink {
    fn name(&self) -> &str {
        &self.name
    }

    fn close(&mut self) -> Result<()> {
        self.write_waiting().map_err(|error| Error::io("write", error))?;
        if self.sync {
            self.sync()?;
        }
        self.file.take().map_or(Ok(()), DiskFile::close).map_err(|error| Error::io("write", error))
    }

    fn sync(&mut self) -> Result<()> {
        self.write_waiting().map_err(|error| Error::io("write", error))?;
        self.file().and_then(|file| file.sync()).map_err(|error| Error::io("sync", error))
    }
}

/// Follows the target's name in that of a file that is not whole yet.
pub(crate) const PARTIAL: &str = ".partial-";

/// A file that takes the place of another in one step.
///
/// A local file is written under a hidden name, which a killed process leaves behind. An object
/// appears only once it is whole, so it needs none.
pub(crate) struct Replacement {
    pub target: Location,
    /// Where the bytes can be read after [`close`](Self::close), if the target is local.
    pub partial: Option<Location>,
    /// `None` once it is closed.
    sink: Option<Box<dyn ShardSink>>,
}

impl Replacement {
    pub(crate) fn create(target: Location) -> Result<Self> {
        let name = format!(".{}{PARTIAL}{}", target.name().trim_start_matches('.'), unique_name());
        let partial = target.path().map(|_| target.parent().join(&name));
        let sink = Some(partial.as_ref().unwrap_or(&target).create(true)?);
        Ok(Self { target, partial, sink })
    }

    /// Syncs a local file, and leaves an upload to [`install`](Self::install).
    pub(crate) fn close(&mut self) -> Result<()> {
        if self.partial.is_some() { self.close_sink() } else { Ok(()) }
    }

    fn close_sink(&mut self) -> Result<()> {
        let closed = self.sink.take().map_or(Ok(()), |mut sink| sink.close());
        closed.map_err(|error| error.in_file(&self.target))
    }

    /// Puts the file in place for good, with the permissions of the one that it replaces.
    pub(crate) fn install(mut self) -> Result<()> {
        self.close_sink()?;
        let Some(partial) = &self.partial else { return Ok(()) };
        let (from, to) = (partial.absolute(), self.target.absolute());
        if let Ok(old) = fs::metadata(&to) {
            // Some mounts have no permissions.
            let _ = fs::set_permissions(&from, old.permissions());
        }
        fs::rename(from, to)
            .and_then(|()| RealDisk.sync_folder(&self.target.parent().absolute()))
            .map_err(|error| self.target.error("write", error))
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.as_mut().ok_or_else(closed)?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        self.sink = None;
        if let Some(partial) = &self.partial {
            // After `install` there is no such file.
            let _ = fs::remove_file(partial.absolute());
        }
    }
}

/// Like [`replace`], but it fails if there is a file at `target`.
pub(crate) fn create_new(target: Location, bytes: &[u8]) -> Result<()> {
    let created = match &target {
        Location::Local(_) => {
            let mut file = Replacement::create(target.clone())?;
            file.write_all(bytes).map_err(|error| target.error("write", error))?;
            file.close()?;
            let partial = file.partial.as_ref().map(Location::absolute).unwrap_or_default();
            match fs::hard_link(partial, target.absolute()) {
                // Some mounts have no hard links.
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                    return file.install();
                }
                linked => linked.and_then(|()| RealDisk.sync_folder(&target.parent().absolute())),
            }
        }
        #[cfg(feature = "object-store")]
        Location::Remote(remote) => remote.put_if(None, bytes.to_vec()).or_else(|failure| {
            use super::remote::PutFailure::{Refused, Unknown};
            // An attempt whose answer was lost may have written it.
            let is_written = target.read(bytes.len() as u64 + 1).is_ok_and(|found| found == bytes);
            let (Refused(error) | Unknown(error)) = failure;
            if is_written { Ok(()) } else { Err(error) }
        }),
    };
    created.map_err(|error| target.error("create", error))
}

/// Makes `bytes` the file `target` in one step.
pub(crate) fn replace(target: Location, bytes: &[u8]) -> Result<()> {
    let mut file = Replacement::create(target)?;
    file.write_all(bytes).map_err(|error| file.target.error("write", error))?;
    file.install()
}

#[test]
fn a_file_is_written_in_aligned_pieces_even_after_a_flush() {
    use std::sync::mpsc::{Sender, channel};

    struct Recorder(Sender<Vec<u8>>);
    impl Write for Recorder {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.send(bytes.to_vec()).unwrap();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    impl DiskFile for Recorder {
        fn sync(&mut self) -> io::Result<()> {
            Ok(())
        }

        fn close(self: Box<Self>) -> io::Result<()> {
            Ok(())
        }
    }
    let (bytes, (sender, writes)) =
        (Vec::from_iter((0..7_000_000).map(|n| (n % 251) as u8)), channel());
    let mut sink = FileSink::new(Box::new(Recorder(sender)), String::new(), true);
    sink.write_all(&bytes[..100]).and_then(|()| sink.flush()).unwrap();
    sink.write_all(&bytes[100..900]).and_then(|()| sink.write_all(&bytes[900..])).unwrap();
    sink.close().unwrap();
    let writes = Vec::from_iter(writes);
    let sizes = [100, PIECE_SIZE - 100, 2 * PIECE_SIZE, 7_000_000 - 3 * PIECE_SIZE];
    assert!(writes.iter().map(Vec::len).eq(sizes) && writes.concat() == bytes);
}
