//! Makes the parts of one set from exactly the bytes that were checked, and proves what was stored.

use std::sync::Arc;

use super::held_folder::HeldFolder;
use super::progress::Progress;
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::parity::discover::Parity;
use crate::parity::hashing_file::HashingFile;
use crate::parity::set::Set;
use crate::parity::shard_files::FOREIGN;
use crate::storage::location::Access;
use crate::support::pool::map_in_parallel;

/// How often work is begun before storage that gives other bytes each time is given up on.
const ATTEMPTS: usize = 3;
/// Shards below this size are checked side by side, since each has too little work for many threads.
const SMALL_SHARD: u64 = 2 << 20;

const NOT_PROTECTED: &str = "a damaged dataset cannot be protected; put the file back from a copy, \
                             or save what is intact with `recshard repair`";

fn unreliable(what: &str) -> Error {
    Error::new(ErrorKind::Io, what).with_remedy("check the storage, and run again")
}

/// The block sum of the set's `shard`, if this reading of it passes every check.
fn read_shard(
    options: &OpenOptions,
    set: &Arc<Set>,
    shard: usize,
    advance: impl FnMut(u64),
) -> Result<Option<u64>> {
    let listed = &set.shards[shard];
    let file = match set.files.folder.join(&listed.name).open(&Access::default(), None) {
        Err(error) if error.is_not_found() => return Ok(None),
        file => file?,
    };
    match HashingFile::new(set, shard, file) {
        Some(file) if options.is_exactly(file.open(), listed, advance)? => file.block_sum(),
        _ => Ok(None),
    }
}

impl HeldFolder {
    /// Checks every byte of the set's shards, and returns their block sum. Damage is an error.
    pub(super) fn check_shards(
        &self,
        parity: &Parity,
        set: &Arc<Set>,
        threads: usize,
        progress: &mut Progress,
    ) -> Result<u64> {
        let (options, mut sum) = (&self.options, 0_u64);
        for group in Vec::from_iter(0..set.shards.len()).chunks(4 * threads) {
            let read_if_small = |&shard: &usize| match set.shards[shard].bytes {
                ..SMALL_SHARD => read_shard(options, set, shard, drop),
                _ => Ok(None),
            };
            for (&shard, read) in group.iter().zip(map_in_parallel(group, threads, read_if_small)) {
                sum = sum.wrapping_add(match read? {
                    Some(own) => progress.advance(set.shards[shard].bytes).map(|()| own)?,
                    None => self.check_shard(parity, set, shard, progress)?,
                });
            }
        }
        Ok(sum)
    }

    fn check_shard(
        &self,
        parity: &Parity,
        set: &Arc<Set>,
        shard: usize,
        progress: &mut Progress,
    ) -> Result<u64> {
        let (place, mut reported) = (set.layout.header.shards().start + shard, 0);
        let listed = &set.shards[shard];
        for _ in 0..ATTEMPTS {
            let advance = |done: u64| {
                // The check looks for a cancel itself.
                let _ = progress.advance(done.saturating_sub(reported));
                reported = reported.max(done);
            };
            if let Some(sum) = read_shard(&self.options, set, shard, advance)? {
                return Ok(sum);
            }
            progress.expect(listed.bytes);
            if let Some((_, fault)) = self.damaged_shards(place..place + 1, progress)?.pop() {
                let identities = self.manifest.clone()?.identities();
                return Err(match parity.cover(place, listed, &identities) {
                    None => fault.with_remedy(NOT_PROTECTED),
                    Some(_) if parity.files.is_foreign(listed, &identities)? => {
                        fault.with_remedy(FOREIGN)
                    }
                    Some(_) => fault.restorable(),
                });
            }
        }
        let error = unreliable("the shard reads differently each time");
        Err(error.in_file(self.location.join(&listed.name)))
    }

    /// Writes `parts` of `set`, whose shards had this `block_sum` when they were checked, and reads the
    /// set back. After a bad read it checks the shards again, and after a bad write it writes again.
    pub(super) fn write_parts(
        &self,
        parity: &Parity,
        (set, mut parts): (&Arc<Set>, Vec<usize>),
        mut block_sum: u64,
        threads: usize,
        progress: &mut Progress,
    ) -> Result<()> {
        let mut error = unreliable("the shards read differently each time").in_file(&self.location);
        for attempt in 0..ATTEMPTS {
            if attempt > 0 {
                progress.expect(2 * set.shard_bytes());
                block_sum = self.check_shards(parity, set, threads, progress)?;
            }
            let is_stored = set.write(&parts, block_sum, threads, |bytes| progress.advance(bytes));
            set.close_shards();
            if is_stored? {
                let damaged = set.damaged_parts(Some(block_sum), threads, &self.options.cancel)?;
                parts = damaged.into_iter().map(|(part, _)| part).collect();
                let Some(&part) = parts.first() else { return Ok(()) };
                error = unreliable("the parity reads back differently than it was written")
                    .in_file(set.part_location(part));
            }
        }
        Err(error)
    }
}
