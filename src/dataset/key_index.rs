//! Writes the key index of a field, in one parallel pass over the shards that the last one lacks.

use std::collections::HashSet;
use std::path::Path;

use super::index::{Indexed, indexable_folder};
use super::read::StoredDataset;
use super::read::key_file::{KeyFile, KeyIndex};
use super::read::open::OpenOptions;
use super::read::side_file::if_usable;
use super::side_files::{SideFiles, store, stored_wrongly};
use crate::error::{Error, Result};
use crate::format::array_at;
use crate::format::hash::Digest;
use crate::format::key_index::{Encoder, Entry};
use crate::format::names::{Naming, SideKind, SideName};
use crate::pipeline::executor::Pipeline;
use crate::pipeline::plans::Route;
use crate::pipeline::stages::find::HashStage;
use crate::shard::read::CheckLevel;
use crate::storage::location::{Access, Location};
use crate::support::external_sort::{ExternalSort, SORT_MEMORY};

/// The file is written in pieces of about this size.
const WRITE_SIZE: usize = 1 << 20;

impl OpenOptions {
    /// Stores an index of the values of `field` in the dataset's folder, so that
    /// [`find`](crate::Dataset::find) needs no scan. `progress` gets the records done and the records in
    /// all. Values may repeat, and records may lack the field. Damage is an error.
    ///
    /// It scans only the shards that a sound index lacks, and sorts through a temporary file in about
    /// 100 MB of memory. The file appears whole or not at all. It holds hashes, and no value itself.
    pub fn index_key(
        &self,
        path: impl AsRef<Path>,
        field: &str,
        progress: impl FnMut(u64, u64),
    ) -> Result<Indexed> {
        // A record in a map could change after its check, and its hash would get a fresh checksum.
        self.without_lending().open_location(&self.locate(path)?)?.index_key(field, progress)
    }
}

impl StoredDataset {
    /// See [`OpenOptions::index_key`].
    pub(crate) fn index_key(
        &self,
        field: &str,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Indexed> {
        let folder = indexable_folder(self, field)?;
        let hash = Digest::of(field.as_bytes());
        let name = SideName::Keys { field: hash }.spell(Naming::Visible);
        let (records, shards) = (self.len(), self.shards().len());
        let mut indexed = Indexed { records, shards: shards as u64, ..Indexed::default() };
        let (mut entries, earlier) = match self.carry_over(field)? {
            Some((entries, earlier)) => (entries, Some(earlier)),
            None => (Entries::new(), None),
        };
        if !earlier.as_ref().is_some_and(|earlier| earlier.is_current) {
            let places = earlier.map_or_else(|| (0..shards).collect(), |earlier| earlier.uncovered);
            indexed.scanned_shards = places.len() as u64;
            self.scan_keys(field, &places, &mut entries, &mut progress)?;
            if entries.is_empty && records > 0 && self.fields().is_none() {
                let problem = format!("there is no field {field:?}");
                return Err(Error::argument(problem).in_file(&self.catalog.name));
            }
            self.write_keys(&folder.join(&name), hash, entries)?;
        }
        progress(records, records);
        SideFiles::list(folder)?.remove_others(SideKind::Keys, &[hash], &HashSet::from([name]))?;
        Ok(indexed)
    }

    /// The index that the folder has, if it is sound, and its entries for the shards that are still
    /// listed. One that is current stays as it is, so its entries are not needed.
    fn carry_over(&self, field: &str) -> Result<Option<(Entries, KeyIndex)>> {
        let Some(earlier) = KeyIndex::open(self, field)? else { return Ok(None) };
        let mut entries = Entries::new();
        let checked = earlier.file.check(&self.catalog.options.cancel, |leaf| {
            for &Entry { hash, number } in leaf.iter().filter(|_| !earlier.is_current) {
                let mut numbers = earlier.numbers_in(self, number);
                numbers.try_for_each(|number| entries.push(Entry { hash, number }))?;
            }
            Ok(())
        });
        Ok(if_usable(checked)?.map(|()| (entries, earlier)))
    }

    /// Adds the entries of the shards at `places`.
    fn scan_keys(
        &self,
        field: &str,
        places: &[usize],
        entries: &mut Entries,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<()> {
        let ranges = places.iter().map(|&place| self.catalog.ranges.range(place));
        let mut done =
            self.len() - ranges.clone().map(|range| range.end - range.start).sum::<u64>();
        let mut input = self.input().with_skip_damaged(false);
        input.checks = CheckLevel::Records;
        let scan = Pipeline::new(input, Route::Ranges(ranges.collect()), HashStage(field.into()))?;
        for hashed in scan.cancel(&self.catalog.options.cancel) {
            let (records, found) = hashed?;
            found.into_iter().try_for_each(|entry| entries.push(entry))?;
            done += records;
            progress(done, self.len());
        }
        Ok(())
    }

    /// Writes the file and reads it back.
    fn write_keys(&self, target: &Location, field: Digest, entries: Entries) -> Result<()> {
        let cancel = &self.catalog.options.cancel;
        store(target, |write| {
            let mut encoder = Encoder::new(field, &self.catalog.manifest);
            entries.for_each(|entry| {
                encoder.push(entry);
                if encoder.output.len() >= WRITE_SIZE {
                    cancel.check()?;
                    write(&std::mem::take(&mut encoder.output))?;
                }
                Ok(())
            })?;
            write(&encoder.finish())
        })?;
        let stored = KeyFile::of(target.open(&Access::default(), None)?, field);
        match stored.and_then(|file| file.check(cancel, |_| Ok(()))) {
            Err(error) if error.is_corrupt() => Err(stored_wrongly(target)),
            // A file that has changed is the work of another process that indexes this field.
            checked => if_usable(checked).map(drop),
        }
    }
}

/// Entries in any order, which come back sorted.
struct Entries {
    sort: ExternalSort,
    is_empty: bool,
}

impl Entries {
    fn new() -> Self {
        Self { sort: ExternalSort::new(SORT_MEMORY), is_empty: true }
    }

    fn push(&mut self, Entry { hash, number }: Entry) -> Result<()> {
        self.is_empty = false;
        self.sort.push(&(u128::from(hash) << 64 | u128::from(number)).to_be_bytes())
    }

    /// Repeats are left out. Only a forged index could bring them in.
    fn for_each(self, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        let mut last = None;
        self.sort.for_each(|row| {
            let [hash, number] = [0, 8].map(|at| u64::from_be_bytes(array_at(row, at)));
            let entry = Entry { hash, number };
            if last.replace(entry) == Some(entry) { Ok(()) } else { visit(entry) }
        })
    }
}
