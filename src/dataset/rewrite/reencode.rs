//! Writes shards again without the deleted records. Each keeps its codec, its layout, its notes and the
//! borders of its chunks. A shard that loses all its records stays as an empty one, so that the others
//! keep their places and their `-of-N`.

use std::slice;

use super::meter::Meter;
use super::plan::{Plan, dictionary_of, records_of};
use crate::dataset::read::StoredDataset;
use crate::error::Result;
use crate::format::MAX_CHUNK_SIZE;
use crate::format::chunk::Kind;
use crate::format::codec::{Codec, Compression};
use crate::format::fields::Field;
use crate::format::fields::schema::Summary;
use crate::format::manifest::ShardInfo;
use crate::format::section::Section;
use crate::shard::read::Shard;
use crate::shard::write::chunk_encode::PendingChunk;
use crate::shard::write::chunker::{ChunkSink, Chunker, ExpectedShardSize};
use crate::shard::write::options::WriteOptions;
use crate::shard::write::shard_writer::FileWriter;
use crate::storage::location::Location;
use crate::storage::sink::ShardSink;

/// Writes each shard of the `plan` to its one of `files`. Returns the new shards, which have no names
/// yet, and the summary of their fields.
pub(super) fn reencode(
    dataset: &StoredDataset,
    plan: &Plan,
    files: &[Location],
    meter: &mut Meter,
) -> Result<(Vec<ShardInfo>, Option<Vec<Field>>)> {
    let mut summary = dataset.fields().map(|_| Summary::new());
    let mut written = Vec::new();
    for run in runs(dataset, plan)? {
        let first = dataset.catalog.shard(run[0])?;
        let records: u64 = run.iter().map(|&place| dataset.shards()[place].records).sum();
        let size = ExpectedShardSize::Records(records / run.len() as u64);
        let files = files[written.len()..].iter();
        let sink = ShardSeries { files, sections: Vec::new(), open: None, written: Vec::new() };
        let mut chunker = Chunker::new(&settings_of(dataset, &first)?, size, sink);
        if !is_tainted(plan, &first) {
            chunker.resume(first.dictionary.as_ref().map(|dictionary| &dictionary.bytes[..]))?;
        }
        for place in run {
            let mut deleted = plan.numbers_in(dataset, place);
            let (shard, mut records) = (dataset.catalog.shard(place)?, records_of(dataset, place));
            let mut unreported = shard.info.bytes;
            for chunk in &shard.chunks {
                for number in chunk.header.records() {
                    let record = records.next_record()?.expect("the shard has its chunks' records");
                    if deleted.first() == Some(&(shard.base + number)) {
                        deleted = &deleted[1..];
                        continue;
                    }
                    summary.iter_mut().try_for_each(|summary| summary.check_and_observe(record))?;
                    chunker.write(record)?;
                }
                chunker.end_chunk()?;
                unreported -= chunk.header.len();
                meter.advance(chunk.header.len())?;
            }
            chunker.end_shard()?;
            meter.advance(unreported)?;
        }
        chunker.drain(true)?;
        written.append(&mut chunker.sink.written);
    }
    Ok((written, summary.and_then(Summary::finish)))
}

fn is_tainted(plan: &Plan, shard: &Shard) -> bool {
    dictionary_of(shard).is_some_and(|digest| plan.tainted.contains(&digest))
}

/// The places of the plan's shards, in runs that one chunker writes. Those that have shared a tainted
/// dictionary share a new one.
fn runs(dataset: &StoredDataset, plan: &Plan) -> Result<Vec<Vec<usize>>> {
    let (mut runs, mut shared) = (Vec::<Vec<usize>>::new(), None);
    for &place in &plan.places {
        let shard = dataset.catalog.shard(place)?;
        let own = is_tainted(plan, &shard).then(|| (dictionary_of(&shard), shard.metadata.clone()));
        match runs.last_mut() {
            Some(run) if own.is_some() && own == shared => run.push(place),
            _ => runs.push(vec![place]),
        }
        shared = own;
    }
    Ok(runs)
}

/// The settings that write a shard like `shard`, if the caller ends the chunks. A zstd level is not
/// stored, so that is the default.
fn settings_of(dataset: &StoredDataset, shard: &Shard) -> Result<WriteOptions> {
    // A solid chunk that did not shrink is stored as it is, whatever its writer's codec.
    let mut codecs = shard.chunks.iter().map(|chunk| chunk.header.codec);
    let compression = match codecs.find(|&codec| codec != Codec::NONE) {
        None if shard.dictionary.is_some() => Compression::default(),
        codec => codec.unwrap_or(Codec::NONE).name().parse()?,
    };
    let reading = &dataset.catalog.options;
    Ok(WriteOptions {
        compression,
        solid: shard.chunks.iter().any(|chunk| chunk.header.is_solid()),
        chunk_size: MAX_CHUNK_SIZE,
        metadata: shard.metadata.clone().expect("a shard that was opened strictly has metadata"),
        ..WriteOptions::new().threads(reading.threads).cancel(&reading.cancel)
    })
}

/// Writes the chunks of one shard after another, each into the next of `files`.
struct ShardSeries<'a> {
    files: slice::Iter<'a, Location>,
    sections: Vec<Section>,
    open: Option<FileWriter<Box<dyn ShardSink>>>,
    written: Vec<ShardInfo>,
}

impl ChunkSink for ShardSeries<'_> {
    fn begin(&mut self, sections: Vec<Section>) -> Result<()> {
        self.sections = sections;
        Ok(())
    }

    fn accept(&mut self, mut pending: PendingChunk) -> Result<Option<PendingChunk>> {
        let file = &self.files.as_slice()[0];
        self.write(file, &mut pending).map_err(|error| error.in_file(file))?;
        Ok(Some(pending))
    }
}

impl ShardSeries<'_> {
    fn write(&mut self, file: &Location, pending: &mut PendingChunk) -> Result<()> {
        let has_records = !pending.ends.is_empty();
        let shard = match &mut self.open {
            Some(shard) => shard,
            none => {
                let shard = none.insert(FileWriter::new(file.create(true)?));
                let is_needed = |s: &&Section| has_records || s.header.kind != Kind::DICTIONARY;
                shard.begin(self.sections.iter().filter(is_needed).cloned().collect());
                shard
            }
        };
        if has_records {
            shard.push(pending)?;
        }
        if pending.ends_shard {
            self.written.push(shard.finish()?);
            shard.out.close()?;
            self.open = None;
            self.files.next();
        }
        Ok(())
    }
}
