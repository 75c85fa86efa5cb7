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

/// A file is written in aligned pieces of this size. Linux can then cache it in huge pages, so that
/// random reads of its map miss the TLB far less often.
const PIECE_SIZE: usize = 2 << 20;
/// A file that will be synced is handed to the disk in steps of this size, while work goes on.
const SYNC_STEP: u64 = 8 << 20;

pub(crate) struct FileSink {
    file: Box<dyn DiskFile>,
    name: String,
    /// Whether closing waits for the disk.
    sync: bool,
    /// The size of the file so far, and the bytes that wait for the rest of their piece.
    size: u64,
    waiting: Vec<u8>,
}

impl FileSink {
    pub(crate) fn new(file: Box<dyn DiskFile>, name: String, sync: bool) -> Self {
        Self { file, name, sync, size: 0, waiting: Vec::new() }
    }

    fn write_waiting(&mut self) -> io::Result<()> {
        let written = self.file.write_all(&self.waiting);
        self.advance(self.waiting.len());
        self.waiting.clear();
        written
    }

    fn advance(&mut self, count: usize) {
        self.size += count as u64;
        if self.sync && self.size % SYNC_STEP < count as u64 {
            self.file.start_sync();
        }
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
        let filled = (self.size % PIECE_SIZE as u64) as usize + self.waiting.len();
        if filled == 0 && bytes.len() >= PIECE_SIZE {
            let count = self.file.write(&bytes[..bytes.len() - bytes.len() % PIECE_SIZE])?;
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
        self.file.flush()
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
        let file = std::mem::replace(&mut self.file, Box::new(Closed));
        file.close().map_err(|error| Error::io("write", error))
    }

    fn sync(&mut self) -> Result<()> {
        self.write_waiting().map_err(|error| Error::io("write", error))?;
        self.file.sync().map_err(|error| Error::io("sync", error))
    }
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
