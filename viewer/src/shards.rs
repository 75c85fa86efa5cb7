//! The map of shards and chunks. The shards of all the sources are numbered as one list.

use std::ops::Range;

use recshard::{Dataset, Error, Protection, Result, ShardInfo};
use serde_json::{Value, json};

use crate::opened::Opened;

const PAGE_SHARDS: usize = 50;
/// A shard with more chunks is drawn with several of them in each block.
const MAX_BLOCKS: usize = 256;

pub struct Shard<'a> {
    /// Its place in the list of all the sources' shards.
    number: usize,
    /// The place of its source among the sources.
    source: usize,
    dataset: &'a Dataset,
    /// Its place among the shards of `dataset`.
    place: usize,
    info: &'a ShardInfo,
    /// Its records, by their numbers in `dataset`.
    records: Range<u64>,
}

pub fn all(opened: &Opened) -> Vec<Shard<'_>> {
    let mut shards = Vec::new();
    for (source, dataset) in opened.sources.iter().map(|source| &source.dataset).enumerate() {
        let (Ok(dataset), mut first) = (dataset, 0) else { continue };
        for (place, info) in dataset.shards().iter().enumerate() {
            let records = first..first + info.records;
            first = records.end;
            shards.push(Shard { number: shards.len(), source, dataset, place, info, records });
        }
    }
    shards
}

/// The number of the shard in which a `problem` of this `source` lies.
pub fn locate(shards: &[Shard], source: usize, problem: &Error) -> Option<usize> {
    let shards = &shards[shards.partition_point(|shard| shard.source < source)..];
    let shards = &shards[..shards.partition_point(|shard| shard.source == source)];
    let (file, first) = (problem.file()?, problem.records().map_or(0, |records| records.start));
    // Shards from different folders may have one name, so the search starts at the lost records.
    let (before, after) = shards.split_at(shards.partition_point(|s| s.records.end <= first));
    let is_named = |shard: &&Shard| file.rsplit(['/', '\\']).next() == Some(&shard.info.name);
    after.iter().chain(before.iter().rev()).find(is_named).map(|shard| shard.number)
}

/// The shards from the number `start` on, and what parity covers of each. This opens none of them.
pub fn page(opened: &Opened, start: usize) -> Result<Value> {
    let protection =
        |dataset: &Result<Dataset>| dataset.as_ref().map_or(Ok(None), Dataset::protection);
    let parity = opened.sources.iter().map(|source| protection(&source.dataset));
    let parity = parity.collect::<Result<Vec<_>>>()?;
    let covers = Vec::from_iter(parity.iter().map(|own| own.as_ref().map(Protection::covers)));
    let shards = all(opened).into_iter().skip(start).take(PAGE_SHARDS).map(|shard| {
        json!({
            "number": shard.number,
            "source": shard.dataset.name(),
            "name": shard.info.name,
            "records": shard.records,
            "bytes": shard.info.bytes,
            "parity": covers[shard.source].as_ref().map_or("nothing", |covers| covers(&shard.info.name)),
        })
    });
    Ok(json!({"page_size": PAGE_SHARDS, "shards": Vec::from_iter(shards), "parity": parity}))
}

/// The chunks of the shard with this `number`, from its index.
pub fn chunks(opened: &Opened, number: usize) -> Result<Vec<Value>> {
    let shards = all(opened);
    let Some(shard) = shards.get(number) else { return Ok(Vec::new()) };
    let chunks = shard.dataset.chunks(shard.place)?;
    let blocks = chunks.chunks(chunks.len().div_ceil(MAX_BLOCKS).max(1)).map(|block| {
        let (first, last) = (&block[0], &block[block.len() - 1]);
        json!({
            "chunks": block.len(),
            "bytes": first.offset..last.offset + last.bytes,
            "records": first.first_record..last.first_record + last.records,
            "layout": first.layout,
            "codec": first.codec,
        })
    });
    Ok(blocks.collect())
}
