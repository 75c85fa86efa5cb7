//! Writes one object, in parts if it is large.
//!
//! Cloudflare R2 needs parts of equal size. They are equal for objects up to 62.5 GiB, and grow
//! beyond that.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::lock::Mutex;
use object_store::{MultipartUpload, ObjectStoreExt};

use super::Remote;
use super::client::{Pending, Store};
use crate::error::{Error, Result};
use crate::storage::sink::ShardSink;

const PARTS_IN_FLIGHT: usize = 4;
/// How long an abort waits for the parts that are under way.
const WAIT_BEFORE_ABORT: Duration = Duration::from_secs(3);

/// Cloudflare R2 needs parts of one size, so the first 8,000 (62.5 GiB) are equal. Then they
/// double after every hundred, so that the 10,000 allowed hold over 5 TiB.
fn part_size(number: usize) -> usize {
    (8 << 20) << (number.saturating_sub(7900) / 100).min(9)
}

/// An upload that is dropped before it is closed is aborted.
pub(super) struct Upload {
    remote: Remote,
    name: String,
    next_part: Vec<u8>,
    parts: usize,
    /// Shared with the task that completes it, so that it can be aborted if that is cancelled.
    multipart: Option<Arc<Mutex<Box<dyn MultipartUpload>>>>,
    in_flight: VecDeque<Pending<()>>,
}

impl Upload {
    pub(super) fn new(remote: &Remote) -> Self {
        let (remote, name) = (remote.clone(), remote.to_string());
        Self {
            remote,
            name,
            next_part: Vec::new(),
            parts: 0,
            multipart: None,
            in_flight: VecDeque::new(),
        }
    }

    fn send_part(&mut self) -> io::Result<()> {
        self.limit_in_flight(PARTS_IN_FLIGHT - 1)?;
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            none => {
                let begin = |store: Store, key| async move { store.put_multipart(&key).await };
                none.insert(Arc::new(Mutex::new(self.remote.start(begin)?.wait()?)))
            }
        };
        let mut multipart =
            multipart.try_lock().ok_or_else(|| io::Error::other("the upload is closed"))?;
        let part = multipart.put_part(std::mem::take(&mut self.next_part).into());
        self.in_flight.push_back(Pending::start(&self.remote.cancel, part)?);
        self.parts += 1;
        Ok(())
    }

    fn limit_in_flight(&mut self, in_flight: usize) -> io::Result<()> {
        while self.in_flight.len() > in_flight {
            self.in_flight.pop_front().map_or(Ok(()), Pending::wait)?;
        }
        Ok(())
    }

    fn complete(&mut self) -> io::Result<()> {
        if self.multipart.is_some() && !self.next_part.is_empty() {
            self.send_part()?;
        }
        self.limit_in_flight(0)?;
        let (whole, multipart) = (std::mem::take(&mut self.next_part), self.multipart.clone());
        let finish = |store: Store, key| async move {
            match multipart {
                Some(multipart) => multipart.lock().await.complete().await,
                None => store.put(&key, whole.into()).await,
            }
        };
        self.remote.start(finish)?.wait()?;
        self.multipart = None;
        Ok(())
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.next_part.len() == part_size(self.parts) {
            self.send_part()?;
        }
        let count = bytes.len().min(part_size(self.parts) - self.next_part.len());
        self.next_part.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    /// Nothing of an object is stored until all of it is.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl ShardSink for Upload {
    fn name(&self) -> &str {
        &self.name
    }

    fn sync(&mut self) -> Result<()> {
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.complete().map_err(|error| Error::io("upload", error))
    }
}

impl Drop for Upload {
    /// What fails here is left to the bucket's rule for incomplete uploads.
    fn drop(&mut self) {
        // A part that arrives after the abort would stay.
        let deadline = Instant::now() + WAIT_BEFORE_ABORT;
        self.in_flight.drain(..).for_each(|part| part.wait_until(deadline));
        if let Some(multipart) = self.multipart.take() {
            let abort = async move { multipart.lock().await.abort().await };
            let _ = Pending::clean_up(&self.remote.cancel, abort);
        }
    }
}

#[test]
#[cfg(target_pointer_width = "64")]
fn the_parts_allowed_hold_the_largest_object() {
    assert!((0..10_000).map(part_size).sum::<usize>() > 5 << 40 && part_size(9999) <= 5 << 30);
}

#[test]
fn parts_are_equal_up_to_sixty_gibibytes() {
    assert!((0..(60 << 30) / part_size(0) as u64).all(|n| part_size(n as usize) == part_size(0)));
}
