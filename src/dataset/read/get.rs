//! Reads a single record. That takes no plan, thread or allocation, so it does not use the pipeline.

use super::StoredDataset;
use crate::error::{Error, Result};
use crate::shard::read::batch::Batch;
use crate::shard::read::{CheckLevel, Pick};

impl StoredDataset {
    /// Lends the record `number` to `consume`. Unless its chunk is solid, it is read alone.
    #[inline]
    pub(crate) fn lend<T>(&self, number: u64, consume: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let shard = self.catalog.shard_of(number)?;
        let pick = shard.pick(number);
        let consume = if pick.is_best_read_alone(1) {
            match pick.lend(consume)? {
                Ok(result) => return Ok(result),
                Err(consume) => consume,
            }
        } else {
            consume
        };
        self.get_from_whole_chunk(pick, consume)
    }

    #[inline(never)]
    fn get_from_whole_chunk<T>(&self, pick: Pick, consume: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let Pick { shard, chunk, number } = pick;
        if let Some(gap) = chunk.lost() {
            return Err(gap.clone().into());
        }
        let read = |indices| {
            let mut batch = Batch::default();
            shard.read_chunk(chunk, None, indices, CheckLevel::Records, &mut batch)?;
            batch.gaps.pop().map_or(Ok(batch), |gap| Err(Error::from(gap)))
        };
        let index = pick.index();
        if chunk.header.is_seekable() {
            return read(index..index + 1).map(|batch| consume(&batch[0]));
        }
        let first = number - u64::from(index);
        let batch =
            self.catalog.solid_chunks.get_or_make(first.into(), || read(0..chunk.header.count))?;
        Ok(consume(&batch[index as usize]))
    }
}
