//! Reads a part of a map's source, some records at a time.

use std::ops::Range;

use crate::error::{Error, Gap, Result};
use crate::pipeline::records::Records;
use crate::shard::read::batch::Batch;
use crate::view::Dataset;

/// Without a batch size, a block ends after this many records or bytes.
const BLOCK_RECORDS: usize = 64;
const BLOCK_SIZE: usize = 256 << 10;

/// The records of a range in blocks, each with its index. The last block stays at hand, so that
/// results can be compared with it.
pub struct Blocks {
    records: Records,
    block: Block,
}

/// Some records of the source.
#[derive(Debug, Default)]
pub struct Block {
    /// The records as they are stored.
    pub records: Batch,
    /// Their indices in the source. Lost records that were skipped are in neither list.
    pub indices: Vec<u64>,
}

impl Blocks {
    /// A local `source` is read on this many `threads`, since other workers have the other cores.
    pub fn new(source: &Dataset, range: Range<u64>, threads: usize) -> Result<Self> {
        let mut input = source.slice(range.clone())?.input();
        if !source.is_remote() {
            input.policy.threads = threads.max(1);
        }
        let records = Records::new(input, range.start);
        Ok(Self { records, block: Block::default() })
    }

    /// Reads the next block, of `batch_size` records if that is given. It is empty at the end.
    pub fn advance(&mut self, batch_size: Option<usize>) -> Result<()> {
        self.block.records.clear();
        self.block.indices.clear();
        let (count, mut room) = batch_size.map_or((BLOCK_RECORDS, BLOCK_SIZE), |n| (n, usize::MAX));
        while self.block.indices.len() < count && room > 0 {
            let Some(record) = self.records.next_record()? else { break };
            room = room.saturating_sub(record.len());
            self.block.records.add_record([record])?;
            self.block.indices.push(self.records.next_number() - 1);
        }
        Ok(())
    }

    /// The block that was read last.
    pub fn block(&self) -> &Block {
        &self.block
    }

    /// How many records have been skipped as damaged, and why.
    pub fn losses(&self) -> (u64, &[Gap]) {
        (self.records.skipped(), self.records.gaps())
    }
}

/// Fails if all the parts together have `lost` more records than `source` may.
pub fn check_map_losses(source: &Dataset, lost: u64) -> Result<()> {
    let Some(budget) = source.summary().policy.max_lost.filter(|&budget| lost > budget) else {
        return Ok(());
    };
    let problem = format!("{lost} records are lost, which exceeds the budget of {budget}");
    Err(Error::corrupt(problem).in_file(source.name()))
}
