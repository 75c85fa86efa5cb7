//! Writes the side files of lengths, and finds those that are of no use.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::dataset::read::StoredDataset;
use crate::dataset::read::length_file::{
    INDEX_AGAIN, SideFile, find, is_unusable, read, read_totals,
};
use crate::dataset::read::lengths::Lengths;
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::format::encoding::Encoding;
use crate::format::fields::{Field, Kind};
use crate::format::hash::Digest;
use crate::format::length_index::{Subject, encode_totals, is_index_file};
use crate::format::names::Naming;
use crate::storage::location::{Access, Location, OpenFile};
use crate::storage::sink::replace;

/// What [`OpenOptions::index_lengths`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Indexed {
    /// The dataset's records.
    pub records: u64,
    /// The sum of their lengths.
    pub total_length: u64,
    /// The dataset's shards.
    pub shards: u64,
    /// How many of them were scanned. The others had a sound side file already.
    pub scanned_shards: u64,
}

impl OpenOptions {
    /// Stores the [lengths](crate::Dataset::lengths) of `field` in side files in the dataset's folder,
    /// so that [`pack`](crate::Dataset::pack) and grouping by length need no scan. `progress` gets the
    /// records done and the records in all.
    ///
    /// It scans only shards that have no sound side file, and deletes the field's stale ones. Each
    /// file appears whole or not at all, and is read back before another is deleted. Damage is an error, and so is a record with no length.
    pub fn index_lengths(
        &self,
        path: impl AsRef<Path>,
        field: &str,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Indexed> {
        // A record in a map could change after its check, and its length would get a fresh checksum.
        let dataset = self.without_lending().open_location(&self.locate(path)?)?;
        let folder = indexable_folder(&dataset, field)?;
        let (records, shards) = (dataset.len(), dataset.shards().len() as u64);
        let (mut indexed, mut totals) =
            (Indexed { records, shards, ..Indexed::default() }, Vec::new());
        let mut kept = HashSet::from([Subject::totals(field).file_name(Naming::Visible)]);
        for (place, shard) in dataset.shards().iter().enumerate() {
            let (subject, before) =
                (Subject::shard(field, shard.identity), dataset.catalog.ranges.range(place).start);
            let mut advance = |done| {
                progress(before + done, records);
                self.cancel.check()
            };
            let name = subject.file_name(Naming::Visible);
            let load = |file: OpenFile| {
                let bytes = read(&file, 0..file.size())?;
                SideFile::check(OpenFile::new(&file.name, bytes.clone()), subject, shard.records)?;
                Ok((file.name == folder.join(&name).to_string(), bytes))
            };
            let (is_in_place, bytes) = match find(folder, subject, load)? {
                Some(found) => found,
                None => {
                    indexed.scanned_shards += 1;
                    (false, Lengths::new(&dataset, field).scan_side_file(place, &mut advance)?)
                }
            };
            if !is_in_place {
                store(folder, &name, &bytes)?;
            }
            let side_file = SideFile::of(OpenFile::new(folder, bytes), subject, shard.records)?;
            advance(shard.records)?;
            indexed.total_length = indexed.total_length.saturating_add(side_file.blocks.total());
            totals.push((shard.identity, side_file.blocks.total()));
            kept.insert(name);
        }
        let subject = Subject::totals(field);
        store(folder, &subject.file_name(Naming::Visible), &encode_totals(field, &totals))?;
        let mut stale = folder.list()?;
        stale.retain(|name| subject.shares_field_with(name) && !kept.contains(name));
        match folder.remove(&stale) {
            // Another process that indexes this field has removed or renamed the file.
            Err(error) if error.is_not_found() => Ok(indexed),
            removed => removed.map(|()| indexed),
        }
    }
}

/// Why values with this summary have no lengths, if the summary shows that.
pub(crate) fn lack_of_length(field: &Field) -> Option<String> {
    let has_length = match field.kind {
        Kind::Array => field.shape.as_ref().is_none_or(|shape| !shape.is_empty()),
        kind => matches!(kind, Kind::List | Kind::Text | Kind::Bytes | Kind::Mixed),
    };
    let name = &field.name;
    (!has_length).then(|| format!("the field {name:?} is no array, list or text: it holds {field}"))
}

fn indexable_folder<'a>(dataset: &'a StoredDataset, field: &str) -> Result<&'a Location> {
    let refuse = |problem: String| Error::argument(problem).in_file(&dataset.catalog.name);
    let Some(folder) = &dataset.catalog.folder else {
        return Err(refuse("only a dataset's folder can be indexed, not single shards".into()));
    };
    folder.check_writable()?;
    if dataset.encoding() != Encoding::Fields {
        return Err(refuse(format!("{} records have no fields", dataset.encoding())));
    }
    let problem = dataset.fields().filter(|_| dataset.len() > 0).and_then(|fields| {
        let found = fields.iter().find(|found| found.name == field);
        found.map_or_else(|| Some(format!("there is no field {field:?}")), lack_of_length)
    });
    problem.map_or(Ok(folder), |problem| Err(refuse(problem)))
}

/// Writes the file and reads it back, twice if need be.
fn store(folder: &Location, name: &str, bytes: &[u8]) -> Result<()> {
    let target = folder.join(name);
    for _ in 0..2 {
        match replace(target.clone(), bytes) {
            // Another process has finished the index, and took the partial file for a leftover.
            Err(error) if error.is_not_found() && target.path().is_some_and(Path::exists) => {}
            replaced => replaced?,
        }
        if target.read(bytes.len() as u64 + 1)? == bytes {
            return Ok(());
        }
    }
    let error = Error::new(ErrorKind::Io, "the file reads back differently than it was written");
    Err(error.in_file(target).with_remedy("check the storage, and run `recshard index` again"))
}

impl StoredDataset {
    /// What is wrong with each side file of lengths that readers cannot use. A failure to read one is an
    /// error.
    pub(crate) fn index_problems(&self) -> Result<Vec<Error>> {
        let Some(folder) = &self.catalog.folder else { return Ok(Vec::new()) };
        let records: HashMap<_, _> =
            self.shards().iter().map(|s| (s.identity, s.records)).collect();
        let mut names = folder.list_if_allowed()?.unwrap_or_default();
        names.retain(|name| is_index_file(name));
        names.sort();
        let mut problems = Vec::new();
        for name in names {
            self.catalog.options.cancel.check()?;
            match check_file(&folder.join(&name), &records) {
                Err(problem) if is_unusable(&problem) => problems.push(problem),
                checked => checked?,
            }
        }
        Ok(problems)
    }
}

/// Checks every byte of a file of the index. `records` has the count of each listed shard.
fn check_file(location: &Location, records: &HashMap<Digest, u64>) -> Result<()> {
    let open = || location.open(&Access::default(), None);
    let useless = |why| Error::corrupt(why).in_file(location).with_remedy(INDEX_AGAIN);
    let subject = Subject::from_file_name(&location.name());
    let subject = subject.ok_or_else(|| useless("an interrupted run has left this file"))?;
    if subject.is_totals() {
        return read_totals(&open()?, subject).map(drop);
    }
    let stale = || useless("the length index is stale: its shard is not listed");
    let &records = records.get(&subject.shard).ok_or_else(stale)?;
    SideFile::check(open()?, subject, records)
}
