//! The length, size or key of each stored record in one field, from the index or else from a scan. All
//! the views, clones and epochs of an open dataset share what it has learnt.
//!
//! A few lookups read single blocks of the index, through a small cache. Once a plan has looked up
//! enough records of a segment, which is a long run of a shard's records, that segment is read with one
//! request and stays in memory. Shuffled lookups then cost one memory access each.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::StoredDataset;
use super::length_column::Column;
use super::length_file::{LengthFile, read_totals};
use super::side_file::{find, if_usable};
use crate::error::{Error, Result};
use crate::format::fields::Field;
use crate::format::hash::{Digest, mix};
use crate::format::length_index::{Encoder, Subject, may_total};
use crate::format::measure::{Measure, UNKNOWN, has_lengths};
use crate::pipeline::executor::Pipeline;
use crate::pipeline::plans::Route;
use crate::pipeline::stages::lengths::LengthStage;
use crate::shard::read::CheckLevel;
use crate::storage::location::OpenFile;
use crate::support::cancel::Cancel;
use crate::support::pool::map_in_parallel;
use crate::support::try_cache::TryCache;

/// A block takes at most 8 KiB, so these take at most 32 MiB.
const CACHED_BLOCKS: usize = 4096;
const SEGMENT_RECORDS: u64 = 1 << 18;
/// Past this much memory for one measure of a field, no further segment is loaded.
const MAX_SEGMENT_BYTES: usize = 1 << 30;
/// A segment is loaded once one in this many of its records has been looked up.
const LOCAL_LOAD_RATIO: u64 = 1 << 11;
const REMOTE_LOAD_RATIO: u64 = 1 << 15;

/// A list of the fields that have been measured. It only grows, so it needs no lock.
#[derive(Default)]
pub(crate) struct LengthCaches(OnceBox<(Arc<FieldCache>, LengthCaches)>);

struct FieldCache {
    field: String,
    measure: Measure,
    totals: OnceBox<HashMap<Digest, u64>>,
    shards: Box<[ShardCache]>,
    blocks: TryCache<Vec<u64>>,
    segment_bytes: AtomicUsize,
}

#[derive(Default)]
struct ShardCache {
    stored: OnceBox<Option<LengthFile>>,
    /// Made by a scan, if the totals list the shard but its own side file is unusable.
    rebuilt: OnceBox<LengthFile>,
    segments: OnceBox<Vec<Segment>>,
    /// The words in each chunk that has been scanned.
    scanned: OnceBox<Vec<OnceBox<Column>>>,
}

#[derive(Default)]
struct Segment {
    lookups: AtomicUsize,
    words: OnceBox<Column>,
}

/// One [`Measure`] of a dataset's records in one field.
#[derive(Clone)]
pub(crate) struct Lengths {
    dataset: StoredDataset,
    cache: Arc<FieldCache>,
}

/// Wanted records that share a [`Unit`].
struct Lookup<'a> {
    place: usize,
    unit: Unit<'a>,
    /// The unit's records in the dataset.
    records: Range<u64>,
    wanted: &'a [(u64, usize)],
}

enum Unit<'a> {
    Segment(&'a LengthFile, &'a Segment),
    Block(&'a LengthFile, usize),
    /// A chunk of a shard that has no side file.
    Chunk(usize),
}

impl Lengths {
    pub(crate) fn new(dataset: &StoredDataset, field: &str) -> Self {
        Self::of(dataset, field, Measure::Length)
    }

    pub(crate) fn of(dataset: &StoredDataset, field: &str, measure: Measure) -> Self {
        let are_lengths = |own: &Field| has_lengths(own) == Some(true) && own.nulls == 0;
        let measure = match measure {
            Measure::Size if summary_of(dataset, field).is_some_and(are_lengths) => Measure::Length,
            measure => measure,
        };
        let empty = || FieldCache {
            field: field.into(),
            measure,
            totals: OnceBox::new(),
            shards: dataset.shards().iter().map(|_| ShardCache::default()).collect(),
            blocks: TryCache::new(CACHED_BLOCKS),
            segment_bytes: AtomicUsize::new(0),
        };
        let mut list = &dataset.catalog.lengths;
        loop {
            let (cache, rest) = list.0.get_or_init(|| (empty().into(), Default::default()).into());
            if cache.field == field && cache.measure == measure {
                return Self { dataset: dataset.clone(), cache: Arc::clone(cache) };
            }
            list = rest;
        }
    }

    fn subject(&self, place: usize, measure: Measure) -> Subject {
        Subject::shard(&self.cache.field, measure, self.dataset.shards()[place].identity)
    }

    fn parse(&self, place: usize, measure: Measure, file: OpenFile) -> Result<LengthFile> {
        let records = self.dataset.shards()[place].records;
        LengthFile::of(file, self.subject(place, measure), records)?.holding(measure)
    }

    fn stored(&self, place: usize) -> Result<Option<&LengthFile>> {
        let Some(folder) = &self.dataset.catalog.folder else { return Ok(None) };
        let open = |measure| {
            find(folder, self.subject(place, measure), |file| self.parse(place, measure, file))
        };
        let stored = self.cache.shards[place].stored.get_or_try_init(|| {
            let may_have_lengths = self.cache.measure == Measure::Size
                && summary_of(&self.dataset, &self.cache.field).and_then(has_lengths)
                    != Some(false);
            match open(self.cache.measure)? {
                // A shard whose values all have lengths has no file of sizes.
                None if may_have_lengths => open(Measure::Length).map(Box::new),
                found => Ok(Box::new(found)),
            }
        });
        Ok(stored?.as_ref())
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
    pub(crate) fn side_file(&self, place: usize, total: u64) -> Result<&LengthFile> {
        let side_file = match self.stored(place)? {
            Some(stored) => stored,
            None => self.cache.shards[place].rebuilt.get_or_try_init(|| {
                let mut encoder = Encoder::new(Measure::Length);
                self.scan_shard(place, self.stage(true), |lengths, _| {
                    encoder.add_chunk(lengths);
                    Ok(())
                })?;
                let bytes =
                    encoder.finish(&self.cache.field, self.dataset.shards()[place].identity);
                self.parse(place, Measure::Length, OpenFile::new("a scan", bytes)).map(Box::new)
            })?,
        };
        if side_file.blocks.total() == total { Ok(side_file) } else { Err(self.disagreement()) }
    }

    /// The wrapping sum of the words before each record of `block`, and then that of all of them.
    /// If the block is damaged, its records are scanned.
    pub(crate) fn sums(
        &self,
        place: usize,
        side_file: &LengthFile,
        block: usize,
    ) -> Result<Arc<Vec<u64>>> {
        // The low half picks the slot, so that neighbouring blocks never evict each other.
        let key = (place as u128) << 64 | u128::from(mix(place as u64).wrapping_add(block as u64));
        self.cache.blocks.get_or_make(key, || {
            let words = match if_usable(side_file.words(block))? {
                Some(words) => words,
                None => self.scan_range(self.records_of(place, side_file, block), true)?,
            };
            if !side_file.blocks.agrees(block, &words) {
                return Err(self.disagreement());
            }
            Ok(running_sums(&words))
        })
    }

    fn records_of(&self, place: usize, side_file: &LengthFile, block: usize) -> Range<u64> {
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

    /// For each record number and place in `wanted`, puts the word or [`UNKNOWN`] at that place of
    /// `words`. A chunk that no index covers is scanned whole, and only the first time. Segments of
    /// the index are loaded only if it `may_keep` them.
    pub(crate) fn fill(
        &self,
        mut wanted: Vec<(u64, usize)>,
        words: &mut [u64],
        may_keep: bool,
        cancel: &Cancel,
    ) -> Result<()> {
        wanted.retain(|&(number, at)| self.loaded(number).map(|word| words[at] = word).is_none());
        wanted.sort_unstable_by_key(|&(number, _)| number);
        let (catalog, threads) = (&self.dataset.catalog, self.dataset.catalog.threads());
        let place_of = |&(number, _): &(u64, usize)| catalog.ranges.find(number);
        let shards = Vec::from_iter(wanted.chunk_by(|a, b| place_of(a) == place_of(b)));
        let plan = |&wanted: &_| cancel.check().and_then(|()| self.plan(wanted, may_keep));
        let (planners, mut lookups) = (if catalog.is_remote() { threads } else { 1 }, Vec::new());
        for planned in map_in_parallel(&shards, planners, plan) {
            lookups.extend(planned?);
        }
        self.scan_new_chunks(&lookups, cancel)?;
        let look_up = |lookup: &Lookup| cancel.check().and_then(|()| self.look_up(lookup));
        for (lookup, found) in lookups.iter().zip(map_in_parallel(&lookups, threads, look_up)) {
            for (&(_, at), word) in lookup.wanted.iter().zip(found?) {
                words[at] = word;
            }
        }
        Ok(())
    }

    /// The word of the record `number`, if its segment is in memory.
    #[inline]
    fn loaded(&self, number: u64) -> Option<u64> {
        let ranges = &self.dataset.catalog.ranges;
        let place = ranges.find(number);
        let at = number - ranges.range(place).start;
        let segment = &self.cache.shards[place].segments.get()?[(at / SEGMENT_RECORDS) as usize];
        Some(segment.words.get()?.get((at % SEGMENT_RECORDS) as usize))
    }

    /// Groups sorted records of one shard.
    fn plan<'a>(&'a self, wanted: &'a [(u64, usize)], may_keep: bool) -> Result<Vec<Lookup<'a>>> {
        let catalog = &self.dataset.catalog;
        let place = catalog.ranges.find(wanted[0].0);
        let (Range { start: base, end }, side_file) =
            (catalog.ranges.range(place), self.stored(place)?);
        let (mut lookups, mut rest) = (Vec::new(), wanted);
        // The end of the last segment that was considered.
        let mut considered = if may_keep { base } else { end };
        while let Some(&(number, _)) = rest.first() {
            let count_before = |end: u64| rest.partition_point(|&(number, _)| number < end);
            let (unit, records) = if let Some(side_file) = side_file {
                let first = number - (number - base) % SEGMENT_RECORDS;
                let records = first..end.min(first + SEGMENT_RECORDS);
                let segment = (number >= considered)
                    .then(|| self.segment_to_load(place, &records, count_before(records.end)));
                considered = considered.max(records.end);
                match segment.flatten() {
                    Some(segment) => (Unit::Segment(side_file, segment), records),
                    None => {
                        let block = side_file.blocks.find(number - base);
                        (Unit::Block(side_file, block), self.records_of(place, side_file, block))
                    }
                }
            } else {
                let shard = catalog.shard(place)?;
                let chunk = shard.ranges.find(number - base);
                let Range { start, end } = shard.ranges.range(chunk);
                (Unit::Chunk(chunk), base + start..base + end)
            };
            let (wanted, later) = rest.split_at(count_before(records.end));
            lookups.push(Lookup { place, unit, records, wanted });
            rest = later;
        }
        Ok(lookups)
    }

    /// Counts `lookups` in the segment that has these `records`, and returns it if it is worth loading.
    fn segment_to_load(
        &self,
        place: usize,
        records: &Range<u64>,
        lookups: usize,
    ) -> Option<&Segment> {
        let catalog = &self.dataset.catalog;
        let shard = catalog.ranges.range(place);
        let segments = self.cache.shards[place].segments.get_or_init(|| {
            let count = (shard.end - shard.start).div_ceil(SEGMENT_RECORDS);
            Vec::from_iter((0..count).map(|_| Segment::default())).into()
        });
        let segment = &segments[((records.start - shard.start) / SEGMENT_RECORDS) as usize];
        let lookups = (segment.lookups.fetch_add(lookups, Relaxed) + lookups) as u64;
        let ratio = if catalog.is_remote() { REMOTE_LOAD_RATIO } else { LOCAL_LOAD_RATIO };
        (lookups >= (records.end - records.start) / ratio && self.has_room()).then_some(segment)
    }

    fn has_room(&self) -> bool {
        self.cache.segment_bytes.load(Relaxed) < MAX_SEGMENT_BYTES
    }

    fn look_up(&self, lookup: &Lookup) -> Result<Vec<u64>> {
        let &Lookup { place, ref unit, ref records, wanted } = lookup;
        let indices = wanted.iter().map(|&(number, _)| (number - records.start) as usize);
        match *unit {
            Unit::Segment(side_file, segment) => {
                let column = Column::new(self.read_records(place, side_file, records)?);
                let (words, bytes) = (indices.map(|at| column.get(at)).collect(), column.bytes());
                if self.has_room() && segment.words.set(column.into()).is_ok() {
                    self.cache.segment_bytes.fetch_add(bytes, Relaxed);
                }
                Ok(words)
            }
            Unit::Block(side_file, block) => {
                self.look_up_in_block(place, side_file, block, indices)
            }
            Unit::Chunk(chunk) => {
                let scanned =
                    self.cache.shards[place].scanned.get().and_then(|all| all[chunk].get());
                Ok(indices.map(|at| scanned.map_or(UNKNOWN, |column| column.get(at))).collect())
            }
        }
    }

    fn look_up_in_block(
        &self,
        place: usize,
        side_file: &LengthFile,
        block: usize,
        indices: impl Iterator<Item = usize>,
    ) -> Result<Vec<u64>> {
        match self.sums(place, side_file, block) {
            Ok(sums) => Ok(indices.map(|at| sums[at + 1].wrapping_sub(sums[at])).collect()),
            // The block is damaged, and so are some of its records.
            Err(error) if error.is_corrupt() => self
                .scan_range(self.records_of(place, side_file, block), false)
                .map(|words| indices.map(|at| words[at]).collect()),
            Err(error) => Err(error),
        }
    }

    /// The words of `records`, with one read of the side file. Blocks that it cannot give are scanned.
    pub(crate) fn read_records(
        &self,
        place: usize,
        side_file: &LengthFile,
        records: &Range<u64>,
    ) -> Result<Vec<u64>> {
        let base = self.dataset.catalog.ranges.range(place).start;
        let block_of = |number: u64| side_file.blocks.find(number - base);
        let blocks = block_of(records.start)..block_of(records.end - 1) + 1;
        let mut stored = if_usable(side_file.read_blocks(blocks.clone()))?.into_iter().flatten();
        let mut words = Vec::with_capacity((records.end - records.start) as usize);
        for block in blocks {
            let Range { start, end } = self.records_of(place, side_file, block);
            let part = (records.start.max(start) - start) as usize
                ..(records.end.min(end) - start) as usize;
            match stored.next() {
                Some(Ok(own)) => words.extend(&own[part]),
                _ => words.extend(self.look_up_in_block(place, side_file, block, part)?),
            }
        }
        Ok(words)
    }

    /// Scans, in one pass, the chunks of those `lookups` that neither an index nor an earlier scan
    /// covers. A chunk that is known to be lost stays without lengths.
    fn scan_new_chunks(&self, lookups: &[Lookup], cancel: &Cancel) -> Result<()> {
        let (mut ranges, mut slots, mut last_place) = (Vec::<Range<u64>>::new(), Vec::new(), None);
        for lookup in lookups {
            let Unit::Chunk(chunk) = lookup.unit else { continue };
            let shard = self.dataset.catalog.shard(lookup.place)?;
            let unscanned = || Vec::from_iter(shard.chunks.iter().map(|_| OnceBox::new())).into();
            let slot = &self.cache.shards[lookup.place].scanned.get_or_init(unscanned)[chunk];
            if slot.get().is_some() || shard.chunks[chunk].lost().is_some() {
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
        if slots.is_empty() {
            return Ok(());
        }
        let mut scan = self.scan(ranges, self.stage(false), true, cancel)?;
        for (records, slot) in slots {
            // Another thread may have been quicker, with the same words.
            let _ = slot.set(Column::new(scan.take(records)?).into());
        }
        Ok(())
    }

    /// Runs `stage` over the shard at `place`, and gives `each` the words of each chunk and the number
    /// of records done so far. Damage is an error.
    pub(crate) fn scan_shard(
        &self,
        place: usize,
        stage: LengthStage,
        mut each: impl FnMut(Vec<u64>, u64) -> Result<()>,
    ) -> Result<()> {
        let catalog = &self.dataset.catalog;
        let shard = catalog.shard(place)?;
        if let Some(gap) = shard.chunks.iter().find_map(|chunk| chunk.lost()) {
            return Err(gap.clone().into());
        }
        let records = vec![catalog.ranges.range(place)];
        let mut scan = self.scan(records, stage, false, &catalog.options.cancel)?;
        for Range { start, end } in (0..shard.chunks.len()).map(|at| shard.ranges.range(at)) {
            each(scan.take(shard.base + start..shard.base + end)?, end)?;
        }
        Ok(())
    }

    /// The words of `records`. If it `is_strict`, they are ones that a side file could hold.
    fn scan_range(&self, records: Range<u64>, is_strict: bool) -> Result<Vec<u64>> {
        // A file of sizes also covers the records that have none.
        let stage = self.stage(is_strict && self.cache.measure != Measure::Size);
        self.scan(vec![records.clone()], stage, !is_strict, &Cancel::new())?.take(records)
    }

    fn stage(&self, is_strict: bool) -> LengthStage {
        LengthStage::new(&self.cache.field, self.cache.measure, is_strict)
    }

    fn scan(
        &self,
        ranges: Vec<Range<u64>>,
        stage: LengthStage,
        skip_damaged: bool,
        cancel: &Cancel,
    ) -> Result<Scan> {
        let mut input = self.dataset.input().with_skip_damaged(skip_damaged);
        input.checks = CheckLevel::Records;
        let width = stage.measures.len();
        let pipeline = Pipeline::new(input, Route::Ranges(ranges.into()), stage)?.cancel(cancel);
        Ok(Scan { pipeline, width, first: 0, words: Vec::new() })
    }
}

/// What the manifest says of `field`.
pub(crate) fn summary_of<'a>(dataset: &'a StoredDataset, field: &str) -> Option<&'a Field> {
    dataset.fields()?.iter().find(|found| found.name == field)
}

struct Scan {
    pipeline: Pipeline<LengthStage>,
    /// How many words each record has.
    width: usize,
    /// The last result: the words of the records from `first` on.
    first: u64,
    words: Vec<u64>,
}

impl Scan {
    /// The words of `records`, which must come after those of the call before.
    fn take(&mut self, records: Range<u64>) -> Result<Vec<u64>> {
        let width = self.width;
        let offset = |number: u64, first: u64| (number - first) as usize * width;
        let mut found = vec![UNKNOWN; offset(records.end, records.start)];
        loop {
            let end = self.first + (self.words.len() / width) as u64;
            let (from, to) = (self.first.max(records.start), end.min(records.end));
            if from < to {
                found[offset(from, records.start)..offset(to, records.start)]
                    .copy_from_slice(&self.words[offset(from, self.first)..offset(to, self.first)]);
            }
            if end >= records.end {
                return Ok(found);
            }
            let Some(next) = self.pipeline.next_output()? else { return Ok(found) };
            (self.first, self.words) = next;
        }
    }
}

/// The wrapping sum of the `lengths` before each of them, and then that of all.
pub(crate) fn running_sums<T: Copy + Into<u64>>(lengths: &[T]) -> Vec<u64> {
    let (mut sums, mut sum) = (Vec::with_capacity(lengths.len() + 1), 0_u64);
    sums.push(0);
    for &length in lengths {
        sum = sum.wrapping_add(length.into());
        sums.push(sum);
    }
    sums
}
