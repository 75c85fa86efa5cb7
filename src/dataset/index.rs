//! Writes the side files of lengths, sizes and the keys of buckets.

use std::collections::HashSet;
use std::path::Path;

use super::read::StoredDataset;
use super::read::length_file::LengthFile;
use super::read::lengths::{Lengths, summary_of};
use super::read::open::OpenOptions;
use super::read::side_file::{find, read};
use super::side_files::{SideFiles, store, stored_wrongly};
use crate::error::{Error, Result};
use crate::format::encoding::Encoding;
use crate::format::fields::{Field, Kind};
use crate::format::length_index::{Encoder, Subject, encode_totals};
use crate::format::measure::{Measure, UNKNOWN};
use crate::format::names::{Naming, SideKind, SideName};
use crate::pipeline::stages::lengths::LengthStage;
use crate::storage::location::{Location, OpenFile};

/// A shard's keys are stored unless it has an array, a list, text or bytes that is longer than this.
const MAX_KEYED_ITEMS: u64 = 8;
const MAX_KEYED_TEXT: u64 = 256;

/// What [`OpenOptions::index_lengths`] or [`OpenOptions::index_key`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Indexed {
    /// The dataset's records.
    pub records: u64,
    /// The sum of their lengths. A shard with a value that has none, such as a number, adds nothing.
    /// For a key index it is 0.
    pub total_length: u64,
    /// The dataset's shards.
    pub shards: u64,
    /// How many of them were scanned. The others had sound side files already.
    pub scanned_shards: u64,
}

impl OpenOptions {
    /// Stores what packs and batches are planned from in side files in the dataset's folder, so that
    /// planning by `field` needs no scan. That is its [lengths](crate::Dataset::lengths) or its numbers
    /// and, if its values are small, the keys of their buckets. `progress` gets the records done and
    /// the records in all.
    ///
    /// It scans only shards that lack a sound side file, and deletes the field's stale ones. Each file
    /// appears whole or not at all, and is read back before another is deleted. Damage is an error. So
    /// is a record that lacks the field or, among large values, has no length.
    pub fn index_lengths(
        &self,
        path: impl AsRef<Path>,
        field: &str,
        progress: impl FnMut(u64, u64),
    ) -> Result<Indexed> {
        // A record in a map could change after its check, and its length would get a fresh checksum.
        self.without_lending().open_location(&self.locate(path)?)?.index_lengths(field, progress)
    }
}

impl StoredDataset {
    /// See [`OpenOptions::index_lengths`].
    pub(crate) fn index_lengths(
        &self,
        field: &str,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Indexed> {
        let folder = indexable_folder(self, field)?;
        let (records, shards) = (self.len(), self.shards().len() as u64);
        let (mut indexed, mut totals) =
            (Indexed { records, shards, ..Indexed::default() }, Vec::new());
        let mut kept = HashSet::new();
        for (place, shard) in self.shards().iter().enumerate() {
            let before = self.catalog.ranges.range(place).start;
            let mut advance = |done| {
                progress(before + done, records);
                self.catalog.options.cancel.check()
            };
            let indexer = ShardIndexer { dataset: self, folder, field, place };
            let (mut files, is_complete) = indexer.stored_files()?;
            if !is_complete {
                indexed.scanned_shards += 1;
                for file in indexer.scan(&mut advance)? {
                    if files.iter().all(|stored| stored.measure != file.measure) {
                        files.push(file);
                    }
                }
            }
            for IndexFile { measure, bytes, is_in_place } in files {
                let subject = indexer.subject(measure);
                let name = file_name(subject);
                if !is_in_place {
                    store_checked(&folder.join(&name), &bytes)?;
                }
                if measure == Measure::Length {
                    let file =
                        LengthFile::of(OpenFile::new(folder, bytes), subject, shard.records)?;
                    indexed.total_length = indexed.total_length.saturating_add(file.blocks.total());
                    totals.push((shard.identity, file.blocks.total()));
                }
                kept.insert(name);
            }
            advance(shard.records)?;
        }
        if !totals.is_empty() || shards == 0 {
            let name = file_name(Subject::totals(field));
            store_checked(&folder.join(&name), &encode_totals(field, &totals))?;
            kept.insert(name);
        }
        SideFiles::list(folder)?.remove_others(
            SideKind::Lengths,
            &Subject::hashes_of(field),
            &kept,
        )?;
        Ok(indexed)
    }
}

fn file_name(subject: Subject) -> String {
    SideName::from(subject).spell(Naming::Visible)
}

struct IndexFile {
    measure: Measure,
    bytes: Vec<u8>,
    /// Whether the folder has it under its visible name.
    is_in_place: bool,
}

/// Finds or makes the files of one shard. It has one of lengths or else one of sizes, and one of keys
/// if its values are small.
struct ShardIndexer<'a> {
    dataset: &'a StoredDataset,
    folder: &'a Location,
    field: &'a str,
    place: usize,
}

impl ShardIndexer<'_> {
    fn subject(&self, measure: Measure) -> Subject {
        Subject::shard(self.field, measure, self.dataset.shards()[self.place].identity)
    }

    /// The greatest length that a value may have if keys are to be stored, or `None` if the manifest
    /// shows that the values are large whatever their lengths.
    fn longest_keyed(&self) -> Option<u64> {
        let Some(field) = summary_of(self.dataset, self.field) else { return Some(MAX_KEYED_TEXT) };
        let is_nested = |item: &Field| matches!(item.kind, Kind::Array | Kind::List | Kind::Map);
        match (field.kind, field.shape.as_deref()) {
            (Kind::Array, Some([_, _, ..])) => None,
            (Kind::List, _) if field.fields.iter().any(is_nested) => None,
            (Kind::Array | Kind::List, _) => Some(MAX_KEYED_ITEMS),
            _ => Some(MAX_KEYED_TEXT),
        }
    }

    /// The sound files that the shard has, and whether a scan could add nothing to them.
    fn stored_files(&self) -> Result<(Vec<IndexFile>, bool)> {
        let (sizes, longest) = match self.load(Measure::Length)? {
            Some((file, longest)) => (Some(file), longest),
            None => (self.load(Measure::Size)?.map(|(file, _)| file), 0),
        };
        let needs_keys = self.longest_keyed() >= Some(longest);
        let keys = if needs_keys { self.load(Measure::Key)? } else { None };
        let is_complete = sizes.is_some() && keys.is_some() == needs_keys;
        Ok((sizes.into_iter().chain(keys.map(|(file, _)| file)).collect(), is_complete))
    }

    /// The stored file of `measure` and its greatest word, if it is sound.
    fn load(&self, measure: Measure) -> Result<Option<(IndexFile, u64)>> {
        let (subject, records) = (self.subject(measure), self.dataset.shards()[self.place].records);
        let visible = self.folder.join(&file_name(subject)).to_string();
        find(self.folder, subject, |file| {
            let bytes = read(&file, 0..file.size())?;
            let copy = LengthFile::of(OpenFile::new(&file.name, bytes.clone()), subject, records)?;
            let greatest = copy.holding(measure)?.check()?;
            Ok((IndexFile { measure, bytes, is_in_place: file.name == visible }, greatest))
        })
    }

    /// Makes all the files in one pass. `advance` gets the number of records done so far.
    fn scan(&self, mut advance: impl FnMut(u64) -> Result<()>) -> Result<Vec<IndexFile>> {
        let longest_keyed = self.longest_keyed();
        let mut sizes = Encoder::new(Measure::Length);
        let mut keys = longest_keyed.map(|_| Encoder::new(Measure::Key));
        let mut stage = LengthStage::new(self.field, Measure::Length, false);
        stage.measures.push(Measure::Size);
        stage.measures.extend(longest_keyed.map(|_| Measure::Key));
        stage.longest_keyed = longest_keyed.unwrap_or_default();
        let (width, mut lacks_sizes) = (stage.measures.len(), false);
        let scanner = Lengths::new(self.dataset, self.field);
        scanner.scan_shard(self.place, stage, |words, done| {
            let column = |at: usize| words.iter().skip(at).step_by(width).copied();
            let has_unknown = |at| column(at).any(|word| word == UNKNOWN);
            if sizes.measure == Measure::Length && has_unknown(0) {
                sizes = sizes.lengths_as_sizes();
            }
            sizes.add_chunk(column(1));
            lacks_sizes |= has_unknown(1);
            keys.take_if(|_| has_unknown(2));
            keys.iter_mut().for_each(|keys| keys.add_chunk(column(2)));
            advance(done)
        })?;
        if lacks_sizes && keys.is_none() {
            // Nothing can be planned by this field. A strict scan names the record that is to blame.
            let strict = LengthStage::new(self.field, Measure::Size, true);
            scanner.scan_shard(self.place, strict, |_, _| Ok(()))?;
        }
        let identity = self.dataset.shards()[self.place].identity;
        let finish = |encoder: Encoder| IndexFile {
            measure: encoder.measure,
            bytes: encoder.finish(self.field, identity),
            is_in_place: false,
        };
        Ok(std::iter::once(sizes).chain(keys).map(finish).collect())
    }
}

pub(super) fn indexable_folder<'a>(
    dataset: &'a StoredDataset,
    field: &str,
) -> Result<&'a Location> {
    let refuse = |problem: String| Error::argument(problem).in_file(&dataset.catalog.name);
    let Some(folder) = &dataset.catalog.folder else {
        return Err(refuse("only a dataset's folder can be indexed, not single shards".into()));
    };
    folder.check_writable()?;
    if dataset.encoding() != Encoding::Fields {
        return Err(refuse(format!("{} records have no fields", dataset.encoding())));
    }
    if dataset.len() > 0 && dataset.fields().is_some() && summary_of(dataset, field).is_none() {
        return Err(refuse(format!("there is no field {field:?}")));
    }
    Ok(folder)
}

/// Writes the file and reads it back, twice if need be.
fn store_checked(target: &Location, bytes: &[u8]) -> Result<()> {
    for _ in 0..2 {
        store(target, |write| write(bytes))?;
        if target.read(bytes.len() as u64 + 1)? == bytes {
            return Ok(());
        }
    }
    Err(stored_wrongly(target))
}
