//! Chooses the shards that a delete must rewrite, and learns what it needs of the deleted records.
//!
//! A writer trains a dictionary on the first records that it stores, after any shuffle, and puts it
//! into all its shards. An append, a job's part and a resumed run are each one such writer. So the
//! training records of a dictionary are the first ones of the shards that have it. A delete keeps that
//! true: either all those shards get a new dictionary, or the rewritten ones keep theirs.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use memchr::memmem;

use crate::dataset::read::StoredDataset;
use crate::error::{Error, ErrorKind, Result};
use crate::format::encoding::Encoding;
use crate::format::fields::schema::Summary;
use crate::format::fields::{self, Field, Value};
use crate::format::hash::Digest;
use crate::pipeline::records::Records;
use crate::pipeline::source::{Request, Source};
use crate::shard::read::Shard;
use crate::shard::read::batch::Batch;
use crate::shard::write::chunker::RECORD_OVERHEAD;
use crate::shard::write::dictionary_training::{MAX_RECORD, TRAINING_SIZE};

/// About how many bytes of deleted records are read at once.
const READ_SIZE: u64 = 16 << 20;
/// A shorter value is in a note by chance.
const MIN_QUOTED_SIZE: usize = 8;

#[derive(Default)]
pub(super) struct Plan {
    /// The numbers of the records to delete, ascending.
    pub numbers: Vec<u64>,
    /// The places of the shards to rewrite.
    pub places: BTreeSet<usize>,
    /// The dictionaries that may have been trained on a deleted record.
    pub tainted: HashSet<Digest>,
    /// The digest of each deleted record, and the summary of their fields.
    pub digests: HashSet<Digest>,
    pub gone_fields: Option<Vec<Field>>,
    /// The names of the notes that quote a value of a deleted record.
    pub quoting_notes: BTreeSet<String>,
}

/// The records of the shard at `place`.
pub(super) fn records_of(dataset: &StoredDataset, place: usize) -> Records {
    Records::in_shard(dataset.input(), dataset.catalog.ranges.range(place))
}

pub(super) fn dictionary_of(shard: &Shard) -> Option<Digest> {
    shard.dictionary.as_ref().map(|dictionary| Digest(dictionary.hash))
}

impl Plan {
    pub(super) fn new(dataset: &StoredDataset, mut numbers: Vec<u64>) -> Result<Self> {
        numbers.sort_unstable();
        numbers.dedup();
        if let Some(beyond) = numbers.last().filter(|&&last| last >= dataset.len()) {
            let message = format!("there is no record {beyond}: the dataset has {}", dataset.len());
            return Err(Error::new(ErrorKind::OutOfRange, message).in_file(&dataset.catalog.name));
        }
        let places = numbers.iter().map(|&number| dataset.catalog.ranges.find(number)).collect();
        let mut plan = Self { numbers, places, ..Self::default() };
        plan.read_deleted(dataset)?;
        plan.follow_dictionaries(dataset)?;
        Ok(plan)
    }

    /// The places of the shards that stay as they are.
    pub(super) fn untouched(&self, dataset: &StoredDataset) -> impl Iterator<Item = usize> {
        (0..dataset.shards().len()).filter(|place| !self.places.contains(place))
    }

    /// The numbers of the records to delete from the shard at `place`.
    pub(super) fn numbers_in(&self, dataset: &StoredDataset, place: usize) -> &[u64] {
        let range = dataset.catalog.ranges.range(place);
        let before = |bound| self.numbers.partition_point(|&number| number < bound);
        &self.numbers[before(range.start)..before(range.end)]
    }

    fn read_deleted(&mut self, dataset: &StoredDataset) -> Result<()> {
        let (catalog, mut summary) = (&dataset.catalog, Summary::new());
        let count = (READ_SIZE / catalog.record_size.max(256)).max(1) as usize;
        for numbers in self.numbers.chunks(count) {
            catalog.options.cancel.check()?;
            let mut batch = Batch::default();
            dataset.read(&Request::new(numbers, catalog.threads()), &mut batch)?;
            for (record, &number) in batch.into_intact()?.iter().zip(numbers) {
                self.digests.insert(Digest::of(record));
                if dataset.encoding() == Encoding::Fields {
                    summary.check_and_observe(record)?;
                    if let Some(metadata) = &catalog.shard_of(number)?.metadata {
                        self.quoting_notes.extend(notes_quoting(record, &metadata.user)?);
                    }
                }
            }
        }
        self.gone_fields = summary.finish();
        Ok(())
    }

    /// Finds the dictionaries that must go, and adds all the shards that have one.
    fn follow_dictionaries(&mut self, dataset: &StoredDataset) -> Result<()> {
        let catalog = &dataset.catalog;
        let mut suspects = HashMap::new();
        for &place in &self.places {
            suspects.extend(dictionary_of(&*catalog.shard(place)?).map(|digest| (digest, 0)));
        }
        let (count, mut holders) = (dataset.shards().len(), Vec::new());
        for (place, listed) in dataset.shards().iter().enumerate() {
            // A dictionary is cleared of suspicion once its training records are passed.
            if suspects.is_empty() {
                break;
            }
            catalog.options.cancel.check()?;
            let Some(digest) = dictionary_of(&*catalog.first_of(place..count)?) else { continue };
            let Some(size_before) = suspects.get_mut(&digest) else { continue };
            holders.push((place, digest));
            if self.has_training_record(dataset, place, *size_before)? {
                self.tainted.insert(digest);
            }
            *size_before += listed.record_bytes + listed.records * RECORD_OVERHEAD as u64;
            if *size_before >= TRAINING_SIZE as u64 && !self.tainted.contains(&digest) {
                suspects.remove(&digest);
            }
        }
        holders.retain(|(_, digest)| self.tainted.contains(digest));
        self.places.extend(holders.into_iter().map(|(place, _)| place));
        Ok(())
    }

    /// Whether a deleted record of the shard at `place` may have been trained on, if the writer had taken
    /// this `size` of records before that shard.
    fn has_training_record(
        &self,
        dataset: &StoredDataset,
        place: usize,
        mut size: u64,
    ) -> Result<bool> {
        let (mut deleted, mut records) =
            (self.numbers_in(dataset, place), records_of(dataset, place));
        while !deleted.is_empty() && size < TRAINING_SIZE as u64 {
            let number = records.next_number();
            let Some(record) = records.next_record()? else { break };
            size += (record.len() + RECORD_OVERHEAD) as u64;
            if deleted[0] == number {
                if record.len() <= MAX_RECORD && size <= TRAINING_SIZE as u64 {
                    return Ok(true);
                }
                deleted = &deleted[1..];
            }
        }
        Ok(false)
    }
}

/// The names of those `notes` that contain some text or bytes of `record`.
fn notes_quoting(record: &[u8], notes: &BTreeMap<String, Vec<u8>>) -> Result<Vec<String>> {
    let values = fields::parse(record)?.iter().filter_map(|(_, value)| match value {
        Value::Text(text) => Some(text.as_bytes()),
        Value::Bytes(bytes) => Some(bytes),
        _ => None,
    });
    let values = values.filter(|value| value.len() >= MIN_QUOTED_SIZE);
    let quotes = |note: &[u8]| values.clone().any(|value| memmem::find(note, value).is_some());
    Ok(notes.iter().filter(|(_, note)| quotes(note)).map(|(name, _)| name.clone()).collect())
}
