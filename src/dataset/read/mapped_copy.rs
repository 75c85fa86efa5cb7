//! Copies raw records out of mapped files, and checks each copy in the same pass over memory.
//!
//! The other read paths would copy such a record twice: into a buffer to check it, and from there
//! to the caller. Here the caller provides the memory that the record ends up in.

use std::borrow::Cow;
use std::mem::MaybeUninit;
use std::sync::Mutex;

use super::StoredDataset;
use crate::error::Result;
use crate::format::direct::Entry;
use crate::pipeline::source::Source;
use crate::shard::read::{Pick, prefetch_start};
use crate::storage::sigbus;
use crate::support::buffer::try_to_vec;
use crate::support::pool::map_in_parallel;
use crate::support::stored_bytes::StoredBytes;

/// A thread is worth starting for this many bytes.
const BYTES_PER_THREAD: usize = 1 << 20;

/// Records that have been found, but not yet checked.
#[doc(hidden)]
pub struct Located<'a> {
    records: Vec<(Entry, StoredBytes<'a>)>,
    threads: usize,
}

impl StoredDataset {
    /// The record `number`. A raw one of a mapped file is put in `room` if it fits.
    #[inline]
    pub(crate) fn get_into<'a>(
        &self,
        number: u64,
        room: &'a mut [MaybeUninit<u8>],
    ) -> Result<Cow<'a, [u8]>> {
        sigbus::keep_installed();
        if let Some((entry, record)) = self.catalog.shard_of(number)?.pick(number).in_place() {
            prefetch_start(record);
            let mut owned = Vec::new();
            if let Some(room) = room.get_mut(..record.len()) {
                if let Some(copy) = entry.verify_into(record, room, StoredBytes::default()) {
                    return Ok(copy.into());
                }
            } else if owned.try_reserve_exact(record.len()).is_ok() {
                let room = &mut owned.spare_capacity_mut()[..record.len()];
                if entry.verify_into(record, room, StoredBytes::default()).is_some() {
                    // SAFETY: `verify_into` has just written that many bytes.
                    unsafe { owned.set_len(record.len()) };
                    return Ok(owned.into());
                }
            }
        }
        let copy = self.lend(number, try_to_vec)?;
        copy.map(Cow::Owned).map_err(|error| self.with_record_context(error.into(), number))
    }

    /// `None` unless all of them lie raw in mapped files.
    pub(crate) fn locate(&self, numbers: &[u64]) -> Result<Option<Located<'_>>> {
        let mut picks = Vec::with_capacity(numbers.len());
        for &number in numbers {
            let Cow::Borrowed(shard) = self.catalog.shard_of(number)? else { return Ok(None) };
            let pick = shard.pick(number);
            if !pick.is_raw_and_mapped() {
                return Ok(None);
            }
            pick.prefetch_entry();
            picks.push(pick);
        }
        sigbus::keep_installed();
        let records: Option<_> = picks.iter().map(Pick::in_place).collect();
        Ok(records.map(|records| Located { records, threads: self.catalog.threads() }))
    }
}

impl Located<'_> {
    pub fn sizes(&self) -> impl ExactSizeIterator<Item = usize> {
        self.records.iter().map(|(_, record)| record.len())
    }

    /// Fills a buffer of each of the sizes, and returns whether all passed their checks. If not,
    /// the buffers must be thrown away, and an ordinary get tells what is wrong.
    #[must_use]
    pub fn copy_to(&self, mut buffers: Vec<&mut [MaybeUninit<u8>]>) -> bool {
        assert_eq!(buffers.len(), self.records.len());
        let threads = self.threads.min(self.sizes().sum::<usize>() / BYTES_PER_THREAD);
        if threads <= 1 {
            return copy_all(&self.records, &mut buffers);
        }
        let share = self.records.len().div_ceil(16 * threads);
        let shares = Vec::from_iter(
            self.records.chunks(share).zip(buffers.chunks_mut(share).map(Mutex::new)),
        );
        let passed = map_in_parallel(&shares, threads, |(records, buffers)| {
            buffers.lock().is_ok_and(|mut buffers| copy_all(records, &mut buffers))
        });
        !passed.contains(&false)
    }
}

fn copy_all(records: &[(Entry, StoredBytes)], buffers: &mut [&mut [MaybeUninit<u8>]]) -> bool {
    let bytes = |at: usize| records.get(at).map(|&(_, record)| record).unwrap_or_default();
    sigbus::keep_installed();
    prefetch_start(bytes(0));
    records.iter().zip(buffers).enumerate().all(|(at, ((entry, record), buffer))| {
        entry.verify_into(*record, buffer, bytes(at + 1)).is_some()
    })
}
