//! Stores the results of one part of a map.

use std::collections::BTreeSet;
use std::ops::Range;

use super::MapPlan;
use super::blocks::Block;
use crate::dataset::job::resumable::FinishedPart;
use crate::dataset::write::writer::Writer;
use crate::error::Result;
use crate::format::codec::Compression;
use crate::format::encoding::Encoding;
use crate::format::fields::features::Features;
use crate::format::fields::{self, Value, raw_entries};
use crate::shard::read::batch::Batch;
use crate::shard::write::chunker::check_size;
use crate::shard::write::options::WriteOptions;

/// Results of at least this size get shards of their own. Smaller ones are merged with their neighbours.
const OWN_SHARD_SIZE: usize = 16 << 20;

/// Takes the results of one part, and tells which of the source's class names and media types still hold.
pub struct PartWriter {
    plan: MapPlan,
    number: u32,
    range: Range<u64>,
    threads: usize,
    encoding: Option<Encoding>,
    /// The first results, until it is known whether they are enough for a shard.
    waiting: Batch,
    waiting_size: usize,
    writer: Option<Writer>,
    written: u64,
    /// The features in the writer's shards, if those can be published.
    features: Option<Features>,
    watched: Vec<WatchedField>,
    new_fields: Vec<u8>,
}

/// A field that the source's features describe or refer to.
struct WatchedField {
    name: String,
    has_classes: bool,
    was_kept: bool,
    was_changed: bool,
}

impl PartWriter {
    /// For the part `number`, which has the source's records in `range`.
    pub fn new(plan: MapPlan, number: u32, range: Range<u64>, threads: usize) -> Self {
        let path_fields = plan.features.0.values().filter_map(|one| one.path_field.as_ref());
        let leaves = plan.features.leaves();
        let watch = |name: &String| WatchedField {
            name: name.clone(),
            has_classes: leaves
                .iter()
                .any(|(path, one)| path[0] == name && !one.classes.is_empty()),
            was_kept: false,
            was_changed: false,
        };
        let watched = plan.features.0.keys().chain(path_fields).map(watch).collect();
        Self {
            encoding: plan.options.fixed_encoding(),
            plan,
            number,
            range,
            threads,
            waiting: Batch::default(),
            waiting_size: 0,
            writer: None,
            written: 0,
            features: None,
            watched,
            new_fields: Vec::new(),
        }
    }

    /// What the results hold, once the options or the first result have decided it.
    pub fn encoding(&self) -> Option<Encoding> {
        self.encoding
    }

    /// Whether [`write`](Self::write) would only copy a record of `size` bytes, and not wait.
    pub fn is_ready(&self, size: usize) -> bool {
        match &self.writer {
            Some(writer) => writer.is_ready(size),
            None => self.waiting_size + size < OWN_SHARD_SIZE,
        }
    }

    /// Adds a result. `origin` is the place in the block of the record that it was made of, if that
    /// is known. For new columns it must be known.
    pub fn write(
        &mut self,
        record: &[u8],
        encoding: Encoding,
        block: &Block,
        origin: Option<usize>,
    ) -> Result<()> {
        check_size(record)?;
        self.encoding.get_or_insert(encoding);
        if let Some(place) = origin.filter(|_| self.plan.options.adds_columns) {
            self.pad_until(block.indices[place])?;
            return self.add_new_fields(record, &block.records[place]);
        } else if encoding == Encoding::Fields {
            for field in self.watched.iter_mut().filter(|field| !field.was_changed) {
                field.observe(record, &block.records, origin);
            }
        }
        self.add(record)
    }

    /// Gives the lost records before `index` no new fields, so that the later ones keep their places.
    fn pad_until(&mut self, index: u64) -> Result<()> {
        (self.range.start + self.written..index).try_for_each(|_| self.add(&[]))
    }

    /// Adds `record` without the fields that `original` has just so.
    fn add_new_fields(&mut self, record: &[u8], original: &[u8]) -> Result<()> {
        let mut new_fields = std::mem::take(&mut self.new_fields);
        new_fields.clear();
        let mut old = raw_entries(original).flatten().peekable();
        for (name, entry) in raw_entries(record).flatten() {
            while old.next_if(|&(other, _)| other < name).is_some() {}
            if old.peek() != Some(&(name, entry)) {
                new_fields.extend_from_slice(entry);
            }
        }
        let added = self.add(&new_fields);
        self.new_fields = new_fields;
        added
    }

    fn add(&mut self, record: &[u8]) -> Result<()> {
        self.written += 1;
        if let Some(writer) = &mut self.writer {
            return writer.write(record);
        }
        self.waiting.add_record([record])?;
        self.waiting_size += record.len() + 8;
        if self.waiting_size >= OWN_SHARD_SIZE {
            self.writer = Some(self.start(!self.plan.options.needs_all_records())?);
        }
        Ok(())
    }

    /// Starts the shards with the results that wait. Unless they are `is_final`, they are not compressed.
    fn start(&mut self, is_final: bool) -> Result<Writer> {
        let (job, encoding) = (&self.plan.job, self.encoding.unwrap_or_default());
        let mut writer = if is_final {
            let features = self.plan.features_after(&self.kept(), &self.changed());
            let options = self.plan.for_shards(encoding, &features)?.threads(self.threads);
            self.features = Some(features);
            job.reserve(self.number)?.start(&options)?
        } else {
            let options = WriteOptions::new().compression(Compression::None).encoding(encoding);
            job.reserve_unsynced(self.number)?.start(&options.threads(1))?
        };
        std::mem::take(&mut self.waiting).iter().try_for_each(|record| writer.write(record))?;
        Ok(writer)
    }

    fn kept(&self) -> BTreeSet<String> {
        self.watched.iter().filter(|one| one.was_kept).map(|one| one.name.clone()).collect()
    }

    fn changed(&self) -> BTreeSet<String> {
        self.watched.iter().filter(|one| one.was_changed).map(|one| one.name.clone()).collect()
    }

    /// Seals the shards and notes the part as finished. `lost` records were skipped as damaged.
    pub fn finish(mut self, lost: u64) -> Result<FinishedPart> {
        if self.plan.options.adds_columns {
            self.pad_until(self.range.end)?;
        }
        let receipt = self.writer.take().map_or_else(|| self.start(false), Ok)?.finish_part()?;
        let (kept, changed) = (self.kept(), self.changed());
        let part = FinishedPart { receipt, features: self.features, kept, changed, lost };
        self.plan.job.keep_part(&part).map(|()| part)
    }
}

impl WatchedField {
    /// A label is unchanged only if its own record had it. Media of any record of the block is still
    /// media of that type. A value that is absent or null contradicts no feature.
    fn observe(&mut self, record: &[u8], block: &Batch, origin: Option<usize>) {
        let Some(entry) = entry_of(record, &self.name) else { return };
        let has_it = |original: &[u8]| entry_of(original, &self.name) == Some(entry);
        if origin.is_some_and(|place| has_it(&block[place]))
            || (!self.has_classes && block.iter().any(has_it))
        {
            self.was_kept = true;
        } else if !matches!(fields::get(entry, &self.name), Ok(Some(Value::Null))) {
            self.was_changed = true;
        }
    }
}

/// The stored bytes of the field `name`, which are equal only for equal values.
fn entry_of<'a>(record: &'a [u8], name: &str) -> Option<&'a [u8]> {
    raw_entries(record).flatten().find(|&(own, _)| own == name.as_bytes()).map(|(_, entry)| entry)
}
