//! The folders that LitData's `optimize` writes.

use std::sync::Arc;

use serde::Deserialize;

use super::indexed::{self, Loader};
use super::plan::{Claim, Decoder};
use super::selection::Selection;
use crate::error::{Error, Result};
use crate::formats::foreign::Store;
use crate::formats::loaders::litdata::{Chunk, Config};
use crate::input::{Sink, Source};
use crate::options::Options;
use crate::tree::{File, paths};

#[derive(Deserialize)]
struct Index {
    chunks: Vec<Entry>,
    config: Option<Config>,
}

#[derive(Deserialize)]
struct Entry {
    filename: String,
    chunk_size: u64,
    chunk_bytes: u64,
    dim: Option<u64>,
}

pub fn claim(selection: &mut Selection) -> Result<Option<Claim>> {
    let marks = &[["\"chunks\"", "\"chunk_bytes\""], ["\"chunks\": []", "\"config\""]];
    indexed::claim(selection, &Loader { name: "a LitData dataset", marks, is_shard, read_index })
}

/// Whether the name is like `chunk-0-12.bin` or `chunk-0-12.zstd.bin`.
pub fn is_shard(name: &str) -> bool {
    let numbers =
        name.strip_prefix("chunk-").and_then(|rest| rest.split('.').next()?.split_once('-'));
    name.ends_with(".bin")
        && numbers.is_some_and(|(a, b)| [a, b].iter().all(|n| n.parse::<u64>().is_ok()))
}

fn read_index(file: &File, selection: &mut Selection) -> Result<Vec<indexed::Shard>> {
    let index: Index =
        file.read_json("the index of a LitData dataset", &selection.options.cancel)?;
    let config = Arc::new(index.config.unwrap_or_default());
    if config.item_loader.as_deref() == Some("ParquetLoader") || index.chunks.is_empty() {
        return Ok(index.chunks.into_iter().map(|entry| vec![(entry.filename, None)]).collect());
    }
    let samples = config.samples(index.chunks.iter().any(|entry| entry.dim.is_some()));
    let samples = Arc::new(samples.map_err(|problem| {
        let folder = file.tree().locate(paths::split(file.path()).0);
        let recipe = Store::LitData.recipe(&folder.to_string_lossy());
        Error::data(format!("{file}: {problem}; with the arguments that open it for you, {recipe}"))
    })?);
    let is_pickled = |name: &String| name == "pickle" || name.starts_with("graph");
    if config.data_format.iter().flatten().any(is_pickled) {
        indexed::warn_of_pickles(selection, "the samples hold");
    }
    let forms = |entry: Entry| {
        let chunk = Chunk {
            samples: Arc::clone(&samples),
            count: entry.chunk_size,
            bytes: entry.chunk_bytes,
        };
        let decoder: Arc<dyn Decoder> = Arc::new(Listed { chunk, config: Arc::clone(&config) });
        // LitData's reader leaves `chunk-0-0.bin` beside, or in place of, `chunk-0-0.zstd.bin`.
        let unpacked = entry.filename.rsplit_once(".zstd").map(|(stem, _)| format!("{stem}.bin"));
        let names = unpacked.into_iter().chain([entry.filename]);
        names.map(|name| (name, Some(Arc::clone(&decoder)))).collect()
    };
    Ok(index.chunks.into_iter().map(forms).collect())
}

#[derive(Debug)]
struct Listed {
    chunk: Chunk,
    config: Arc<Config>,
}

impl Decoder for Listed {
    fn read(&self, source: Source, options: &Options, sink: &mut dyn Sink) -> Result<()> {
        self.chunk.read(source, options, sink)
    }

    fn format(&self) -> &'static str {
        "litdata"
    }

    fn fingerprint(&self) -> serde_json::Value {
        serde_json::json!((&*self.config, self.chunk.count, self.chunk.bytes))
    }
}
