//! The folders of Mosaic's Streaming.

use std::sync::Arc;

use serde::Deserialize;

use super::indexed::{self, Loader};
use super::plan::{Claim, Decoder};
use super::selection::Selection;
use crate::error::{Error, Result};
use crate::formats::foreign::Store;
use crate::formats::loaders::mds::{Columns, FileInfo, Shard};
use crate::input::{Sink, Source};
use crate::options::Options;
use crate::tree::{File, paths};

#[derive(Deserialize)]
struct Index {
    version: u64,
    shards: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    format: String,
    samples: u64,
    compression: Option<String>,
    raw_data: FileInfo,
    zip_data: Option<FileInfo>,
    #[serde(default)]
    column_names: Vec<String>,
    #[serde(default)]
    column_encodings: Vec<String>,
    #[serde(default)]
    column_sizes: Vec<Option<u64>>,
}

pub fn claim(selection: &mut Selection) -> Result<Option<Claim>> {
    let marks = &[["\"shards\"", "\"version\""], ["\"shards\"", "\"column_encodings\""]];
    indexed::claim(selection, &Loader { name: "a Streaming dataset", marks, is_shard, read_index })
}

pub fn is_shard(name: &str) -> bool {
    let endings = [".mds", ".mds.zstd", ".mds.gz", ".mds.bz2", ".mds.br", ".mds.snappy"];
    endings.iter().any(|ending| name.ends_with(ending))
}

fn read_index(file: &File, selection: &mut Selection) -> Result<Vec<indexed::Shard>> {
    let index: Index =
        file.read_json("the index of a Streaming dataset", &selection.options.cancel)?;
    let refusal = |what: String| {
        let folder = file.tree().locate(paths::split(file.path()).0);
        let recipe = Store::Streaming.recipe(&folder.to_string_lossy());
        Error::data(format!("{file}: {what} cannot be read; {recipe}"))
    };
    if index.version != 2 {
        return Err(refusal(format!("version {} of Streaming's index", index.version)));
    }
    let (mut shards, mut columns) = (Vec::new(), Arc::new(Columns::default()));
    for entry in index.shards {
        let Entry { column_names, column_encodings, column_sizes, samples, raw_data: raw, .. } =
            entry;
        if entry.format != "mds" {
            return Err(refusal(format!("Streaming's {} shards", entry.format.to_uppercase())));
        } else if let Some(hash) =
            entry.zip_data.iter().chain([&raw]).find_map(FileInfo::unknown_hash)
        {
            return Err(refusal(format!("shards with the hash {hash:?}")));
        }
        let own = Columns { column_names, column_encodings, column_sizes };
        if own != *columns {
            let encodings = own.column_names.iter().zip(&own.column_encodings);
            for (name, _) in encodings.filter(|(_, encoding)| *encoding == "pkl") {
                indexed::warn_of_pickles(selection, &format!("the column {name:?} holds"));
            }
            columns = Arc::new(own);
        }
        let form = |name: &str, zip| {
            let shard = Shard { columns: Arc::clone(&columns), samples, raw: raw.clone(), zip };
            (name.to_owned(), Some(Arc::new(shard) as Arc<dyn Decoder>))
        };
        let zip = entry.compression.zip(entry.zip_data);
        let compressed = zip.map(|zip| form(&zip.1.basename.clone(), Some(zip)));
        shards.push([form(&raw.basename, None)].into_iter().chain(compressed).collect());
    }
    Ok(shards)
}

impl Decoder for Shard {
    fn read(&self, source: Source, _: &Options, sink: &mut dyn Sink) -> Result<()> {
        Shard::read(self, source, sink)
    }

    fn format(&self) -> &'static str {
        "mds"
    }

    fn fingerprint(&self) -> serde_json::Value {
        serde_json::json!((&*self.columns, self.samples, &self.raw, &self.zip))
    }
}
