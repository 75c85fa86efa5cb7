//! Where the bytes of one shard go.

use std::io::{self, Write};

use super::disk::DiskFile;
use crate::error::{Error, Result};

pub(crate) trait ShardSink: Write + Send {
    /// The path or URL, for errors.
    fn name(&self) -> &str;

    /// Makes the bytes so far survive a power cut, as far as the storage can.
    fn sync(&mut self) -> Result<()>;

    /// Stores the last bytes and closes the file. It is called once the shard is whole.
    fn close(&mut self) -> Result<()>;
}

/// A file that will be synced is handed to the disk in steps of this size, while work goes on.
const SYNC_STEP: usize = 8 << 20;

pub(crate) struct FileSink {
    file: Box<dyn DiskFile>,
    name: String,
    /// Whether closing waits for the disk.
    sync: bool,
    /// How many bytes the disk has not been told to write.
    unsynced: usize,
}

impl FileSink {
    pub(crate) fn new(file: Box<dyn DiskFile>, name: String, sync: bool) -> Self {
        Self { file, name, sync, unsynced: 0 }
    }
}

/// Takes the place of a file that has been closed.
struct Closed;

impl Write for Closed {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        Err(io::Error::other("the file is closed"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl DiskFile for Closed {
    fn sync(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn close(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

impl Write for FileSink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.unsynced += if self.sync { count } else { 0 };
        if self.unsynced >= SYNC_STEP {
            self.unsynced = 0;
            self.file.start_sync();
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl ShardSink for FileSink {
    fn name(&self) -> &str {
        &self.name
    }

    fn close(&mut self) -> Result<()> {
        if self.sync {
            self.sync()?;
        }
        let file = std::mem::replace(&mut self.file, Box::new(Closed));
        file.close().map_err(|error| Error::io("write", error))
    }

    fn sync(&mut self) -> Result<()> {
        self.file.sync().map_err(|error| Error::io("sync", error))
    }
}
