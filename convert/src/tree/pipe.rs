//! Reads a pipe on a thread of its own, so that waiting for it can be interrupted.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::Duration;

const BLOCK: usize = 256 << 10;
const BLOCKS_AHEAD: usize = 8;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A read that finds nothing for a while fails with [`io::ErrorKind::Interrupted`].
pub struct Pipe {
    /// An empty block marks the end.
    blocks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    ended: bool,
}

impl Pipe {
    /// `open` runs on the new thread too, since opening a FIFO waits for its writer.
    pub fn spawn<R: Read>(
        open: impl FnOnce() -> io::Result<R> + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, blocks) = mpsc::sync_channel(BLOCKS_AHEAD);
        thread::Builder::new().name("input".into()).spawn(move || {
            let outcome = open().and_then(|reader| send_blocks(reader, &sender));
            // Sending fails only if the reader was dropped, and then nobody needs the outcome.
            let _ = sender.send(outcome.map(|()| Vec::new()));
        })?;
        Ok(Self { blocks, current: Cursor::default(), ended: false })
    }
}

fn send_blocks(mut reader: impl Read, sender: &SyncSender<io::Result<Vec<u8>>>) -> io::Result<()> {
    loop {
        let mut block = Vec::with_capacity(BLOCK);
        let count = reader.by_ref().take(BLOCK as u64).read_to_end(&mut block)?;
        if count == 0 || sender.send(Ok(block)).is_err() || count < BLOCK {
            return Ok(());
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.ended && self.current.position() == self.current.get_ref().len() as u64 {
            let block =
                self.blocks.recv_timeout(POLL_INTERVAL).map_err(|cause| match cause {
                    RecvTimeoutError::Timeout => io::ErrorKind::Interrupted,
                    RecvTimeoutError::Disconnected => io::ErrorKind::BrokenPipe,
                })??;
            self.ended = block.is_empty();
            self.current = Cursor::new(block);
        }
        self.current.read(buffer)
    }
}
