//! The length of each stored record in one field, from the index or else from a scan. All the views,
//! clones and epochs of an open dataset share what it has learnt.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::StoredDataset;
use super::length_file::{SideFile, find, if_usable, read_totals};
use crate::error::{Error, Result};
use crate::format::hash::{Digest, mix};
use crate::format::length_index::{Encoder, Subject, may_total};
use crate::pipeline::executor::Pipeline;
use crate::pipeline::plans::Route;
use crate::pipeline::stages::lengths::{LengthStage, UNKNOWN};
use crate::shard::read::CheckLevel;
use crate::storage::location::OpenFile;
use crate::support::cancel::Cancel;
use crate::support::pool::map_in_parallel;
use crate::support::try_cache::TryCache;

/// A block takes at most 8 KiB, so these take at most 32 MiB.
const CACHED_BLOCKS: usize = 4096;

/// A list of the fields that have been measured. It only grows, so it needs no lock.
#[derive(Default)]
pub(crate) struct LengthCaches(OnceBox<(Arc<FieldCache>, LengthCaches)>);

struct FieldCache {
    field: String,
    totals: OnceBox<HashMap<Digest, u64>>,
    shards: Box<[ShardCache]>,
    blocks: TryCache<Vec<u64>>,
}

#[derive(Default)]
struct ShardCache {
    stored: OnceBox<Option<SideFile>>,
    /// Made by a scan, if the totals list the shard but its own side file is unusable.
    rebuilt: OnceBox<SideFile>,
    /// The lengths in each chunk that has been scanned.
    scanned: OnceBox<Vec<OnceBox<Vec<u32>>>>,
}

/// The lengths of a dataset's records in one field.
#[derive(Clone)]
pub(crate) struct Lengths {
    dataset: StoredDataset,
    cache: Arc<FieldCache>,
}

/// Wanted records that share a block of a side file or, without one, a chunk.
struct Lookup<'a> {
    place: usize,
    side_file: Option<&'a SideFile>,
    /// The number of the block or chunk, and its records in the dataset.
    unit: usize,
    records: Range<u64>,
    wanted: &'a [(u64, usize)],
}

impl Lengths {
    pub(crate) fn new(dataset: &StoredDataset, field: &str) -> Self {
        let empty = || FieldCache {
            field: field.into(),
            totals: OnceBox::new(),
            shards: dataset.shards().iter().map(|_| ShardCache::default()).collect(),
            blocks: TryCache::new(CACHED_BLOCKS),
        };
        let mut list = &dataset.catalog.lengths;
        loop {
            let (cache, rest) = list.0.get_or_init(|| (empty().into(), Default::default()).into());
            if cache.field == field {
                return Self { dataset: dataset.clone(), cache: Arc::clone(cache) };
            }
            list = rest;
        }
    }

    fn subject(&self, place: usize) -> Subject {
        Subject::shard(&self.cache.field, self.dataset.shards()[place].identity)
    }

    fn parse(&self, place: usize, file: OpenFile) -> Result<SideFile> {
        SideFile::of(file, self.subject(place), self.dataset.shards()[place].records)
    }

    fn stored(&self, place: usize) -> Result<Option<&SideFile>> {
        let Some(folder) = &self.dataset.catalog.folder else { return Ok(None) };
        let open = || find(folder, self.subject(place), |file| self.parse(place, file));
        Ok(self.cache.shards[place].stored.get_or_try_init(|| open().map(Box::new))?.as_ref())
    }

    /// The total of the shard at `place`, if the side file of all totals has it.
    pub(crate) fn listed_total(&self, place: usize) -> Result<Option<u64>> {
        let Some(folder) = &self.dataset.catalog.folder else { return Ok(None) };
        let totals = self.cache.totals.get_or_try_init(|| {
            let subject = Subject::totals(&self.cache.field);
            let totals = find(folder, subject, |file| read_totals(&file, subject));
            totals.map(|totals| totals.unwrap_or_default().into())
        })?;
        let shard = &self.dataset.shards()[place];
        Ok(totals.get(&shard.identity).copied().filter(|&total| may_total(shard.records, total)))
    }

    /// The sum of the lengths in the shard at `place`, if that is indexed.
    pub(crate) fn total(&self, place: usize) -> Result<Option<u64>> {
        match self.listed_total(place)? {
            Some(total) => Ok(Some(total)),
            None => Ok(self.stored(place)?.map(|side_file| side_file.blocks.total())),
        }
    }

    /// The side file of a shard that has this [`total`](Self::total).
    #[inline]
    pub(crate) fn side_file(&self, place: usize, total: u64) -> Result<&SideFile> {
        let side_file = match self.stored(place)? {
            Some(stored) => stored,
            None => self.cache.shards[place].rebuilt.get_or_try_init(|| {
                let bytes = self.scan_side_file(place, |_| Ok(()))?;
                self.parse(place, OpenFile::new("a scan", bytes)).map(Box::new)
            })?,
        };
        if side_file.blocks.total() == total { Ok(side_file) } else { Err(self.disagreement()) }
    }

    /// The sum of the lengths before each record of `block`, and then that of all of them.
    /// If the block is damaged, its records are scanned.
    pub(crate) fn sums(
        &self,
        place: usize,
        side_file: &SideFile,
        block: usize,
    ) -> Result<Arc<Vec<u64>>> {
        // The low half picks the slot, so that neighbouring blocks never evict each other.
        let key = (place as u128) << 64 | u128::from(mix(place as u64).wrapping_add(block as u64));
        self.cache.blocks.get_or_make(key, || {
            let lengths = match if_usable(side_file.lengths(block))? {
                Some(lengths) => lengths,
                None => self.scan_range(self.records_of(place, side_file, block), true)?,
            };
            if !side_file.blocks.agrees(block, &lengths) {
                return Err(self.disagreement());
            }
            Ok(running_sums(&lengths))
        })
    }

    fn records_of(&self, place: usize, side_file: &SideFile, block: usize) -> Range<u64> {
        let (base, bounds) =
            (self.dataset.catalog.ranges.range(place).start, &side_file.blocks.bounds);
        base + bounds[block].record..base + bounds[block + 1].record
    }

    fn disagreement(&self) -> Error {
        let problem = format!("the index of {:?} disagrees with the records", self.cache.field);
        Error::corrupt(problem)
            .in_file(&self.dataset.catalog.name)
            .with_remedy("delete the dataset's *.lengths-* files, and index it again")
    }

    /// For each record number and place in `wanted`, puts the length or [`UNKNOWN`] at that place
    /// of `lengths`. A chunk that no index covers is scanned whole, and only the first time.
    pub(crate) fn fill(
        &self,
        wanted: &mut [(u64, usize)],
        lengths: &mut [u32],
        cancel: &Cancel,
    ) -> Result<()> {
        wanted.sort_unstable();
        let (catalog, threads) = (&self.dataset.catalog, self.dataset.catalog.threads());
        let place_of = |&(number, _): &(u64, usize)| catalog.ranges.find(number);
        let shards = Vec::from_iter(wanted.chunk_by(|a, b| place_of(a) == place_of(b)));
        let plan = |&wanted: &_| cancel.check().and_then(|()| self.plan(wanted));
        let (planners, mut lookups) = (if catalog.is_remote() { threads } else { 1 }, Vec::new());
        for planned in map_in_parallel(&shards, planners, plan) {
            lookups.extend(planned?);
        }
        self.scan_new_chunks(&lookups, cancel)?;
        let look_up = |lookup: &Lookup| cancel.check().and_then(|()| self.look_up(lookup));
        for (lookup, found) in lookups.iter().zip(map_in_parallel(&lookups, threads, look_up)) {
            for (&(_, at), length) in lookup.wanted.iter().zip(found?) {
                lengths[at] = length;
            }
        }
        Ok(())
    }

    /// Groups sorted records of one shard.
    fn plan<'a>(&'a self, mut rest: &'a [(u64, usize)]) -> Result<Vec<Lookup<'a>>> {
        let catalog = &self.dataset.catalog;
        let place = catalog.ranges.find(rest[0].0);
        let (base, side_file) = (catalog.ranges.range(place).start, self.stored(place)?);
        let mut lookups = Vec::new();
        while let Some(&(number, _)) = rest.first() {
            let (unit, records) = match side_file {
                Some(side_file) => {
                    let block = side_file.blocks.find(number - base);
                    (block, self.records_of(place, side_file, block))
                }
                None => {
                    let shard = catalog.shard(place)?;
                    let chunk = shard.ranges.find(number - base);
                    let Range { start, end } = shard.ranges.range(chunk);
                    (chunk, base + start..base + end)
                }
            };
            let (wanted, later) = rest.split_at(rest.partition_point(|&(n, _)| n < records.end));
            lookups.push(Lookup { place, side_file, unit, records, wanted });
            rest = later;
        }
        Ok(lookups)
    }

    fn look_up(&self, lookup: &Lookup) -> Result<Vec<u32>> {
        let &Lookup { place, side_file, unit, ref records, wanted } = lookup;
        let indices = wanted.iter().map(|&(number, _)| (number - records.start) as usize);
        if let Some(side_file) = side_file {
            return match self.sums(place, side_file, unit) {
                Ok(sums) => Ok(indices.map(|at| (sums[at + 1] - sums[at]) as u32).collect()),
                // The block is damaged, and so are some of its records.
                Err(error) if error.is_corrupt() => self
                    .scan_range(records.clone(), false)
                    .map(|lengths| indices.map(|at| lengths[at]).collect()),
                Err(error) => Err(error),
            };
        }
        let scanned = self.cache.shards[place].scanned.get().and_then(|chunks| chunks[unit].get());
        Ok(indices.map(|at| scanned.map_or(UNKNOWN, |lengths| lengths[at])).collect())
    }

    /// Scans, in one pass, the chunks of those `lookups` that neither an index nor an earlier scan
    /// covers. A chunk that is known to be lost stays without lengths.
    fn scan_new_chunks(&self, lookups: &[Lookup], cancel: &Cancel) -> Result<()> {
        let (mut ranges, mut slots, mut last_place) = (Vec::<Range<u64>>::new(), Vec::new(), None);
        for lookup in lookups.iter().filter(|lookup| lookup.side_file.is_none()) {
            let shard = self.dataset.catalog.shard(lookup.place)?;
            let unscanned = || Vec::from_iter(shard.chunks.iter().map(|_| OnceBox::new())).into();
            let slot = &self.cache.shards[lookup.place].scanned.get_or_init(unscanned)[lookup.unit];
            if slot.get().is_some() || shard.chunks[lookup.unit].lost().is_some() {
                continue;
            }
            slots.push((lookup.records.clone(), slot));
            let is_same_shard = last_place.replace(lookup.place) == Some(lookup.place);
            match ranges.last_mut() {
                Some(last) if is_same_shard && last.end == lookup.records.start => {
                    last.end = lookup.records.end
                }
                _ => ranges.push(lookup.records.clone()),
            }
        }
        let mut scan = self.scan(ranges, false, cancel)?;
        for (records, slot) in slots {
            // Another thread may have been quicker, with the same lengths.
            let _ = slot.set(scan.take(records)?.into());
        }
        Ok(())
    }

    /// The side file of the shard at `place`. `advance` gets the number of records done so far.
    pub(crate) fn scan_side_file(
        &self,
        place: usize,
        mut advance: impl FnMut(u64) -> Result<()>,
    ) -> Result<Vec<u8>> {
        let (catalog, mut encoder) = (&self.dataset.catalog, Encoder::default());
        let shard = catalog.shard(place)?;
        if let Some(gap) = shard.chunks.iter().find_map(|chunk| chunk.lost()) {
            return Err(gap.clone().into());
        }
        let mut scan =
            self.scan(vec![catalog.ranges.range(place)], true, &catalog.options.cancel)?;
        for Range { start, end } in (0..shard.chunks.len()).map(|at| shard.ranges.range(at)) {
            encoder.add_chunk(&scan.take(shard.base + start..shard.base + end)?);
            advance(end)?;
        }
        Ok(encoder.finish(self.subject(place)))
    }

    fn scan_range(&self, records: Range<u64>, is_strict: bool) -> Result<Vec<u32>> {
        self.scan(vec![records.clone()], is_strict, &Cancel::new())?.take(records)
    }

    /// Measures the records of `ranges`. Unless it `is_strict`, a length may be [`UNKNOWN`].
    fn scan(&self, ranges: Vec<Range<u64>>, is_strict: bool, cancel: &Cancel) -> Result<Scan> {
        let mut input = self.dataset.input().with_skip_damaged(!is_strict);
        input.checks = CheckLevel::Records;
        let stage = LengthStage { field: self.cache.field.clone(), is_strict };
        let pipeline = Pipeline::new(input, Route::Ranges(ranges.into()), stage)?.cancel(cancel);
        Ok(Scan { pipeline, first: 0, lengths: Vec::new() })
    }
}

struct Scan {
    pipeline: Pipeline<LengthStage>,
    /// The last result: the lengths of the records from `first` on.
    first: u64,
    lengths: Vec<u32>,
}

impl Scan {
    /// The lengths of `records`, which must come after those of the call before.
    fn take(&mut self, records: Range<u64>) -> Result<Vec<u32>> {
        let mut found = vec![UNKNOWN; (records.end - records.start) as usize];
        loop {
            let end = self.first + self.lengths.len() as u64;
            for number in self.first.max(records.start)..end.min(records.end) {
                found[(number - records.start) as usize] =
                    self.lengths[(number - self.first) as usize];
            }
            if end >= records.end {
                return Ok(found);
            }
            let Some(next) = self.pipeline.next_output()? else { return Ok(found) };
            (self.first, self.lengths) = next;
        }
    }
}

/// The sum of the `lengths` before each of them, and then that of all.
pub(crate) fn running_sums(lengths: &[u32]) -> Vec<u64> {
    let (mut sums, mut sum) = (Vec::with_capacity(lengths.len() + 1), 0);
    sums.push(0);
    for &length in lengths {
        sum += u64::from(length);
        sums.push(sum);
    }
    sums
}
