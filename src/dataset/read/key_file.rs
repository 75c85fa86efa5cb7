//! Reads the key index, and checks all that it reads. A lookup gives *candidates*: the records that are
//! listed under a wanted hash, and all those that the index does not cover. The caller reads them.

use std::collections::HashMap;
use std::ops::Range;

use super::StoredDataset;
use super::side_file::{fault, find, if_usable, read};
use crate::error::{Error, Result};
use crate::format::hash::Digest;
use crate::format::key_index::{
    Entry, FANOUT, FOOTER_SIZE, Footer, IndexedShard, MALFORMED, PAGE_SIZE, last_hashes,
    leaf_entries, parent_hashes,
};
use crate::format::names::SideName;
use crate::format::{DecodeError, ensure};
use crate::storage::location::OpenFile;
use crate::support::buffer::try_reserve;
use crate::support::cancel::Cancel;
use crate::support::range_index::RangeIndex;

/// One read takes this many pages at most.
const PAGES_AT_ONCE: usize = 1024;

/// The index of one field, with its root in memory.
pub(crate) struct KeyFile {
    file: OpenFile,
    footer: Footer,
    root: Vec<u8>,
}

impl KeyFile {
    /// `field` is the hash of the field's name.
    pub(crate) fn of(file: OpenFile, field: Digest) -> Result<Self> {
        let size = file.source.size();
        let mut root = read(&file, size.saturating_sub((PAGE_SIZE + FOOTER_SIZE) as u64)..size)?;
        let footer = Footer::parse(&root, field, size).map_err(|error| fault(&file, error))?;
        root.truncate(PAGE_SIZE);
        Ok(Self { file, footer, root })
    }

    pub(crate) fn shards(&self) -> Result<Vec<IndexedShard>> {
        let table = read(&self.file, self.footer.table_bytes())?;
        self.footer.parse_table(&table).map_err(|error| fault(&self.file, error))
    }

    /// Gives `visit` the number and the checked body of each of `pages`.
    fn for_each_page(
        &self,
        mut pages: impl Iterator<Item = u64>,
        cancel: &Cancel,
        mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        loop {
            cancel.check()?;
            let some = Vec::from_iter(pages.by_ref().take(PAGES_AT_ONCE));
            let bytes = match some[..] {
                [] => return Ok(()),
                [only] if only == self.footer.root() => self.root.clone(),
                _ => {
                    let ranges = Vec::from_iter(some.iter().map(|&at| self.footer.page_bytes(at)));
                    let mut bytes = vec![0; some.len() * PAGE_SIZE];
                    let read = self.file.source.read_exact_ranges(&ranges, &mut bytes);
                    read.map_err(|error| Error::io("read", error).in_file(&self.file.name))?;
                    bytes
                }
            };
            for (&page, bytes) in some.iter().zip(bytes.chunks(PAGE_SIZE)) {
                visit(page, self.decoded(self.footer.body(page, bytes))?)?;
            }
        }
    }

    fn decoded<T>(&self, result: Result<T, DecodeError>) -> Result<T> {
        result.map_err(|error| fault(&self.file, error))
    }

    /// The numbers of the entries that have one of the sorted `hashes`, in an index of this many
    /// `records`.
    fn look_up(&self, hashes: &[u64], records: u64, cancel: &Cancel) -> Result<Vec<u64>> {
        let any_within = |least: u64, most: u64| {
            hashes.get(hashes.partition_point(|&hash| hash < least)).is_some_and(|&h| h <= most)
        };
        // The pages to read on a level, each with the last hash of the page before it. The entries of
        // one hash may run over many pages.
        let mut wanted = vec![(self.footer.root(), 0)];
        for pair in self.footer.levels().windows(2).rev() {
            let (below, level) = (&pair[0], &pair[1]);
            let (mut children, mut floors) = (Vec::new(), wanted.iter().map(|&(_, floor)| floor));
            self.for_each_page(wanted.iter().map(|&(page, _)| page), cancel, |page, body| {
                let first = below.start + (page - level.start) * FANOUT as u64;
                let mut floor = floors.next().unwrap_or_default();
                for (child, last) in (first..below.end).zip(last_hashes(body)) {
                    children.extend(any_within(floor, last).then_some((child, floor)));
                    floor = last;
                }
                Ok(())
            })?;
            wanted = children;
        }
        let mut numbers = Vec::new();
        self.for_each_page(wanted.iter().map(|&(page, _)| page), cancel, |_, body| {
            let mut entries = self.decoded(leaf_entries(body, records))?;
            entries.retain(|entry| hashes.binary_search(&entry.hash).is_ok());
            try_reserve(&mut numbers, entries.len())?;
            numbers.extend(entries.iter().map(|entry| entry.number));
            Ok(())
        })?;
        Ok(numbers)
    }

    /// Checks every byte, and gives `visit` the entries of each leaf on the way.
    pub(crate) fn check(
        &self,
        cancel: &Cancel,
        mut visit: impl FnMut(&[Entry]) -> Result<()>,
    ) -> Result<()> {
        let records = self.shards()?.iter().map(|shard| shard.records).sum();
        let (levels, mut hashes, mut last) = (self.footer.levels(), Vec::new(), None);
        self.for_each_page(levels[0].clone(), cancel, |_, body| {
            let entries = self.decoded(leaf_entries(body, records))?;
            let is_only_leaf = levels.len() == 1;
            self.decoded(ensure(is_only_leaf || entries.first() > last.as_ref(), MALFORMED))?;
            last = entries.last().copied();
            hashes.push(last.map_or(0, |last| last.hash));
            visit(&entries)
        })?;
        for level in &levels[1..] {
            let mut expected = hashes.chunks(FANOUT);
            self.for_each_page(level.clone(), cancel, |_, body| {
                let own = expected.next().unwrap_or_default();
                self.decoded(ensure(last_hashes(body).zip(own).all(|(a, &b)| a == b), MALFORMED))
            })?;
            hashes = parent_hashes(&hashes);
        }
        Ok(())
    }
}

/// A key index, and how its records lie in one dataset. The dataset may have gained, lost or
/// rearranged shards since the index was made.
pub(crate) struct KeyIndex {
    pub file: KeyFile,
    /// The numbers that the index gives the records of each of its shards.
    ranges: RangeIndex,
    /// For each of its shards, the places in the dataset of the shards that have those records.
    places: Vec<Vec<usize>>,
    /// The places of the shards that have records and are not in the index.
    pub uncovered: Vec<usize>,
    /// Whether it was made of exactly this dataset.
    pub is_current: bool,
}

impl KeyIndex {
    /// `None` if the dataset has no usable index of `field`.
    pub(crate) fn open(dataset: &StoredDataset, field: &str) -> Result<Option<Self>> {
        let Some(folder) = &dataset.catalog.folder else { return Ok(None) };
        let field = Digest::of(field.as_bytes());
        find(folder, SideName::Keys { field }, |file| Self::of(KeyFile::of(file, field)?, dataset))
    }

    fn of(file: KeyFile, dataset: &StoredDataset) -> Result<Self> {
        let own = dataset.shards();
        let is_current = file.footer.dataset == dataset.catalog.manifest.identity();
        if is_current {
            let (ranges, places) =
                (dataset.catalog.ranges.clone(), (0..own.len()).map(|at| vec![at]));
            return Ok(Self {
                file,
                ranges,
                places: places.collect(),
                uncovered: vec![],
                is_current,
            });
        }
        let indexed = file.shards()?;
        let known: HashMap<_, _> =
            indexed.iter().enumerate().map(|(at, s)| ((s.identity, s.records), at)).collect();
        let (mut places, mut uncovered) = (vec![Vec::new(); indexed.len()], Vec::new());
        for (place, shard) in own.iter().enumerate().filter(|(_, shard)| shard.records > 0) {
            match known.get(&(shard.identity, shard.records)) {
                Some(&at) => places[at].push(place),
                None => uncovered.push(place),
            }
        }
        let ranges = RangeIndex::new(indexed.iter().map(|shard| shard.records));
        Ok(Self { file, ranges, places, uncovered, is_current })
    }

    /// The numbers in `dataset` of the record that the index calls `number`.
    pub(crate) fn numbers_in(
        &self,
        dataset: &StoredDataset,
        number: u64,
    ) -> impl Iterator<Item = u64> {
        // A forged table may have more records than the dataset that the footer names.
        let shard = (number < self.ranges.total()).then(|| self.ranges.find(number));
        shard.into_iter().flat_map(move |shard| {
            let offset = number - self.ranges.range(shard).start;
            self.places[shard]
                .iter()
                .map(move |&at| dataset.catalog.ranges.range(at).start + offset)
        })
    }

    fn candidates(
        &self,
        dataset: &StoredDataset,
        hashes: &[u64],
        cancel: &Cancel,
    ) -> Result<Vec<Range<u64>>> {
        let listed = self.file.look_up(hashes, self.ranges.total(), cancel)?;
        let mut ranges =
            Vec::from_iter(self.uncovered.iter().map(|&place| dataset.catalog.ranges.range(place)));
        try_reserve(&mut ranges, listed.len())?;
        let numbers = listed.into_iter().flat_map(|number| self.numbers_in(dataset, number));
        ranges.extend(numbers.map(|number| number..number + 1));
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup();
        Ok(ranges)
    }
}

impl StoredDataset {
    /// The records whose value in `field` may have one of the sorted `hashes`, as ascending ranges.
    /// `None` if there is no usable index.
    pub(crate) fn key_candidates(
        &self,
        field: &str,
        hashes: &[u64],
        cancel: &Cancel,
    ) -> Result<Option<Vec<Range<u64>>>> {
        let (cache, key) = (&self.catalog.key_indexes, Digest::of(field.as_bytes()).0);
        // An index that was opened for an earlier lookup may have been replaced since.
        for _ in 0..1 + u8::from(cache.has(key)) {
            let open = || KeyIndex::open(self, field).map_err(Some)?.ok_or(None);
            let index = match cache.get_or_make(key, open) {
                Ok(index) => index,
                Err(failure) => return failure.map_or(Ok(None), Err),
            };
            match if_usable(index.candidates(self, hashes, cancel))? {
                Some(ranges) => return Ok(Some(ranges)),
                None => cache.remove(key),
            }
        }
        Ok(None)
    }
}

#[test]
fn a_tree_of_three_levels_finds_runs_that_cross_its_pages() {
    use crate::format::key_index::Encoder;
    use crate::format::manifest::{Manifest, ShardInfo};

    // Every run of one hash is longer than a leaf, so one of them crosses the pages above too.
    let (runs, run, field, cancel) = (220, 5000, Digest::of(b"id"), Cancel::new());
    let shards = vec![ShardInfo { records: runs * run, ..ShardInfo::default() }];
    let mut encoder = Encoder::new(field, &Manifest { shards, ..Manifest::default() });
    (0..runs * run).for_each(|number| encoder.push(Entry { hash: number / run * 2, number }));
    let file = KeyFile::of(OpenFile::new("index", encoder.finish()), field).unwrap();
    assert_eq!(file.footer.levels().len(), 3);
    file.check(&cancel, |_| Ok(())).unwrap();
    let look_up = |hashes: &[u64]| file.look_up(hashes, runs * run, &cancel).unwrap();
    for at in [0, 207, 208, 209, 219] {
        assert!(look_up(&[2 * at, 2 * at + 1]).into_iter().eq(at * run..(at + 1) * run));
    }
    assert!(look_up(&[1, 417, 440]).is_empty());
}
