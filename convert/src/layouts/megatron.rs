//! Megatron's pairs of a `.bin` and an `.idx`. Either file of a pair stands for both.

use std::collections::HashSet;
use std::sync::Arc;

use super::plan::{Claim, Decoder, Part};
use super::selection::Selection;
use super::{leftovers, numbered, splits};
use crate::error::{Error, Result};
use crate::formats::loaders::megatron;
use crate::input::{Sink, Source};
use crate::options::Options;
use crate::tree::{File, paths};

/// The path that both files of a pair start with.
fn prefix_of(path: &str) -> Option<&str> {
    path.strip_suffix(".bin").or_else(|| path.strip_suffix(".idx"))
}

/// Whether these are the paths of a pair.
pub fn is_pair(a: &str, b: &str) -> bool {
    a != b && prefix_of(a).is_some() && prefix_of(a) == prefix_of(b)
}

/// Whether this is named as Megatron's preprocessing names a `.bin`.
pub fn is_named_as_tokens(path: &str) -> bool {
    path.ends_with("_document.bin") || path.ends_with("_sentence.bin")
}

pub fn claim(selection: &mut Selection) -> Result<Option<Claim>> {
    let (tree, options) = (Arc::clone(&selection.tree), selection.options);
    let may_refuse = options.format.is_none() && !options.labels;
    let is_data = |path: &&str| {
        !paths::is_hidden(paths::split(path).1)
            && !leftovers::is_leftover_folder(paths::split(path).0)
    };
    let (mut pairs, mut seen, mut unpaired) = (Vec::new(), HashSet::new(), Vec::new());
    for prefix in selection.files.iter().map(File::path).filter(is_data).filter_map(prefix_of) {
        if !seen.insert(prefix) {
            continue;
        }
        let [tokens, index] =
            ["bin", "idx"].map(|extension| tree.find(&format!("{prefix}.{extension}")));
        let Some(index) = index else {
            unpaired.extend(tokens);
            continue;
        };
        match (index.head(&options.cancel)?.starts_with(megatron::MAGIC), tokens) {
            (true, Some(tokens)) => pairs.push((tokens, index)),
            (true, None) => return Err(missing(&index, "bin")),
            (false, Some(_)) if may_refuse => {
                return Err(Error::data(format!(
                    "{index}: it does not start as Megatron's index does, so it is damaged or of \
                     another kind; get a fresh copy, or see --from and --blobs"
                )));
            }
            (false, _) => {}
        }
    }
    let is_tokens =
        |file: &&File| !pairs.is_empty() || (may_refuse && is_named_as_tokens(file.path()));
    if let Some(tokens) = unpaired.iter().find(is_tokens) {
        return Err(missing(tokens, "idx"));
    } else if pairs.is_empty() {
        return Ok(None);
    }
    let kind_of = |file: &File| leftovers::kind_of_unlisted(file.path(), "other file");
    let paired = HashSet::<&str>::from_iter(
        pairs.iter().flat_map(|(tokens, index)| [tokens.path(), index.path()]),
    );
    selection.files.retain(|file| !paired.contains(file.path()));
    selection.leave_out_loudly(|file| Some(kind_of(file)).filter(|&kind| kind == "other file"));
    selection.leave_out(|file| Some(kind_of(file)));
    selection.files = pairs.iter().map(|(tokens, _)| tokens.clone()).collect();
    numbered::check(selection)?;
    let splits = splits::of_paths(selection.take_files().iter().map(File::path), false);
    let part = |((tokens, index), split)| Part {
        split,
        decoder: Some(Arc::new(Indexed(index))),
        ..Part::new(tokens)
    };
    Ok(Some(Claim::Parts("a Megatron dataset", pairs.into_iter().zip(splits).map(part).collect())))
}

fn missing(file: &File, extension: &str) -> Error {
    let stem = prefix_of(file.name()).unwrap_or_default();
    Error::data(format!(
        "{file}: Megatron's files come in pairs, and {stem}.{extension} is missing; put it beside this \
         one, or see --include"
    ))
}

/// Reads a `.bin` by this `.idx`.
#[derive(Debug)]
struct Indexed(File);

impl Decoder for Indexed {
    fn read(&self, source: Source, options: &Options, sink: &mut dyn Sink) -> Result<()> {
        megatron::read(source, self.0.open(&options.cancel, &|_| {})?, sink)
    }

    fn format(&self) -> &'static str {
        "megatron"
    }

    fn fingerprint(&self) -> serde_json::Value {
        serde_json::json!((self.0.size(), self.0.version()))
    }
}
