//! A dataset as the source of a view.

use std::ops::Range;

use super::View;
use super::source::{Cost, Source, Structure, Summary};
use crate::dataset::read::Dataset;
use crate::error::{Error, Result};
use crate::shard::read::batch::Batch;

impl Dataset {
    /// A view of all the records.
    pub fn view(&self) -> View {
        let summary = Summary {
            name: self.catalog.name.clone(),
            len: self.len(),
            encoding: self.encoding(),
            fields: self.fields().map(<[_]>::to_vec),
            identity: self.identity(),
            record_size: self.catalog.record_size(),
            policy: self.catalog.policy(),
            open_ends: self.catalog.open_ends.clone(),
            first_dataset: self.clone(),
        };
        View::of(self.clone(), summary, Some(self.clone()))
    }
}

impl Source for Dataset {
    fn structure(&self) -> Structure {
        Structure::default()
    }

    fn gather(&self, numbers: &[u64], threads: usize, batch: &mut Batch) -> Result<()> {
        Self::gather(self, numbers, threads, batch)
    }

    fn cost(&self, number: u64) -> Cost {
        let (size, is_alone, is_solid) = self.catalog.size_hint(number);
        Cost { size, is_alone, is_solid }
    }

    /// If the shard does not open, reading the record reports that.
    fn is_cheap(&self, number: u64) -> bool {
        !self.catalog.is_remote()
            && self.catalog.shard_of(number).is_ok_and(|shard| shard.pick(number).chunk.is_direct())
    }

    fn shard_ranges(&self) -> Vec<Range<u64>> {
        let ranges = (0..self.shards().len()).map(|place| self.catalog.ranges.range(place));
        ranges.filter(|range| !range.is_empty()).collect()
    }

    fn chunk_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Range<u64>>> {
        self.catalog
            .open_ahead(ranges.iter().map(|range| self.catalog.ranges.find(range.start)))?;
        let mut chunks = Vec::new();
        for &Range { mut start, end } in ranges {
            let shard = self.catalog.shard_of(start)?;
            while start < end {
                let chunk = shard.ranges.range(shard.ranges.find(start - shard.base));
                let stop = end.min(shard.base + chunk.end);
                chunks.push(start..stop);
                start = stop;
            }
        }
        Ok(chunks)
    }

    fn blame(&self, error: Error, number: u64) -> Error {
        Self::blame(self, error, number)
    }
}
