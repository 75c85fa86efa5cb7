//! What `inspect` finds out. The field names are the keys of its JSON.

use std::collections::{BTreeMap, BTreeSet};

use recshard::fields::{self, Field, Value};
use recshard::internal::Features;
use recshard::{ChunkInfo, Dataset, Digest, Encoding, Protection, ShardInfo, ViewStep};
use serde::Serialize;

use super::args::Args;
use super::media::{self, Media};
use crate::commands::dataset::no_such_record;
use crate::error::Result;
use crate::{console, text};

const PREVIEW_SIZE: usize = 1024;
/// How many records are sampled to describe the fields if no manifest describes them.
const FIELDS_SAMPLE: u64 = 1000;

#[derive(Serialize)]
pub struct Facts {
    pub records: u64,
    pub bytes: u64,
    pub record_bytes: u64,
    pub encoding: &'static str,
    pub codecs: BTreeSet<&'static str>,
    pub layouts: BTreeSet<&'static str>,
    /// That of a view would take a scan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// How a saved view was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub view: Option<Vec<ViewStep>>,
    pub metadata: BTreeMap<String, String>,
    /// The note of this name, which `metadata` has as text.
    #[serde(skip_serializing_if = "Features::is_empty")]
    pub features: Features,
    /// The media that a sample of the records holds.
    #[serde(skip_serializing_if = "Media::is_empty")]
    pub media: Media,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<Field>>,
    /// How many records `fields` describes, if not all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields_sample: Option<u64>,
    pub shards: Vec<Shard>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parity: Option<Protection>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub histogram: Option<Vec<Bucket>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<Preview>,
}

#[derive(Serialize)]
pub struct Shard {
    pub name: String,
    pub records: u64,
    pub bytes: u64,
    pub record_bytes: u64,
    pub digest: Digest,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chunks: Option<Vec<Chunk>>,
}

#[derive(Serialize)]
pub struct Chunk {
    pub offset: u64,
    pub first_record: u64,
    pub records: u64,
    pub bytes: u64,
    pub record_bytes: u64,
    pub codec: &'static str,
    pub dictionary: bool,
    pub layout: &'static str,
}

/// The records of `min` to `max` bytes.
#[derive(Serialize)]
pub struct Bucket {
    pub min: u64,
    pub max: u64,
    pub records: u64,
}

#[derive(Serialize)]
pub struct Preview {
    pub number: u64,
    pub bytes: usize,
    pub preview: String,
    #[serde(skip)]
    pub is_cut: bool,
}

impl Facts {
    /// Opens every shard, so that one that is missing or swapped does not pass for present.
    pub fn gather(dataset: &Dataset, view: Option<Vec<ViewStep>>, args: &Args) -> Result<Self> {
        let (mut codecs, mut layouts, mut shards) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for source in if view.is_some() { dataset.sources()? } else { vec![dataset.clone()] } {
            for (index, info) in source.shards().iter().enumerate() {
                let chunks: Vec<_> = source.chunks(index)?.iter().map(Chunk::new).collect();
                codecs.extend(chunks.iter().map(|chunk| chunk.codec));
                layouts.extend(chunks.iter().map(|chunk| chunk.layout));
                let mut shard = Shard::new(info, args.chunks.then_some(chunks));
                if view.is_some() && !source.name().ends_with(".recs") {
                    shard.name = format!("{}/{}", source.name(), shard.name);
                }
                shards.push(shard);
            }
        }
        let metadata = dataset.metadata()?;
        let features = Features::of_notes(&metadata);
        let metadata = metadata.into_iter().map(|(key, value)| {
            (key, String::from_utf8(value).unwrap_or_else(|binary| text::escape(binary.as_bytes())))
        });
        let sampled = dataset.len().min(FIELDS_SAMPLE);
        // The counts in the summary of a view are those of its sources.
        let (fields, fields_sample) = match dataset.fields().filter(|_| !dataset.is_view()) {
            None if dataset.encoding() == Encoding::Fields => {
                (dataset.survey_fields(..sampled)?, Some(sampled).filter(|&n| n < dataset.len()))
            }
            fields => (fields.map(<[Field]>::to_vec), None),
        };
        Ok(Self {
            media: media::find(dataset, fields.as_deref())?,
            fields,
            fields_sample,
            records: dataset.len(),
            bytes: shards.iter().map(|shard| shard.bytes).sum(),
            record_bytes: dataset.record_bytes(),
            encoding: dataset.encoding().name(),
            codecs,
            layouts,
            digest: (!dataset.is_view()).then(|| dataset.digest()),
            view,
            metadata: metadata.collect(),
            features,
            shards,
            parity: dataset.protection()?,
            record: args.record.map(|number| preview(dataset, number)).transpose()?,
            histogram: args.histogram.then(|| histogram(dataset)).transpose()?,
        })
    }
}

impl Shard {
    fn new(info: &ShardInfo, chunks: Option<Vec<Chunk>>) -> Self {
        let &ShardInfo { records, bytes, record_bytes, digest, .. } = info;
        Self { name: info.name.clone(), records, bytes, record_bytes, digest, chunks }
    }
}

impl Chunk {
    fn new(info: &ChunkInfo) -> Self {
        let &ChunkInfo {
            offset,
            first_record,
            records,
            bytes,
            record_bytes,
            codec,
            dictionary,
            layout,
            ..
        } = info;
        Self { offset, first_record, records, bytes, record_bytes, codec, dictionary, layout }
    }
}

fn preview(dataset: &Dataset, number: u64) -> Result<Preview> {
    if number >= dataset.len() {
        return Err(no_such_record(number, dataset.len()));
    }
    let mut record = dataset.get(number)?;
    let bytes = record.len();
    if dataset.encoding() == Encoding::Fields
        && let Ok(fields) = fields::parse(&record)
    {
        let mut json = Vec::new();
        recshard_convert::internal::write_json(Value::Map(fields), &mut json)
            .expect("memory takes any JSON");
        record = json;
    }
    let preview = text::escape(&record[..record.len().min(PREVIEW_SIZE)]);
    Ok(Preview { number, bytes, preview, is_cut: record.len() > PREVIEW_SIZE })
}

/// Counts the records by size, with a bucket for each power of two that is in use.
fn histogram(dataset: &Dataset) -> Result<Vec<Bucket>> {
    let bar = console::progress("Reading", Some(dataset.record_bytes()));
    let mut by_bits = [0; usize::BITS as usize + 1];
    let (mut records, mut unreported) = (dataset.iter(), 0);
    while let Some(record) = records.next_record()? {
        by_bits[(usize::BITS - record.len().leading_zeros()) as usize] += 1;
        unreported += record.len() as u64;
        if unreported >= 1 << 20 {
            bar.inc(std::mem::take(&mut unreported));
        }
    }
    let used = by_bits.into_iter().enumerate().filter(|&(_, records)| records > 0);
    let bucket = |(bits, records): (usize, u64)| Bucket {
        min: (1u64 << bits) / 2,
        max: (1u64 << bits) - 1,
        records,
    };
    Ok(used.map(bucket).collect())
}
