//! What each kind of view must provide. A `View` is a slice of one of these.

use std::any::Any;
use std::ops::Range;

use super::View;
use crate::dataset::read::Dataset;
use crate::dataset::read::policy::ReadPolicy;
use crate::error::{Error, Gap, Result};
use crate::format::encoding::Encoding;
use crate::format::fields::Field;
use crate::format::hash::Digest;
use crate::shard::read::batch::Batch;

/// A name tells how its view was made in about this many bytes, and leaves out the rest.
const MAX_NAME_NESTING: usize = 80;

/// Numbered records. Every number that a method gets is below the length.
pub(crate) trait Source: Any + Send + Sync {
    /// How it is built of other views.
    fn structure(&self) -> Structure;

    /// Fills an empty `batch` with a span for each of `numbers`, and linked gaps for lost records.
    fn gather(&self, numbers: &[u64], threads: usize, batch: &mut Batch) -> Result<()>;

    /// The view and the index that the record `number` is read from, if it passes unchanged.
    fn forward(&self, _number: u64) -> Option<(&View, u64)> {
        None
    }

    /// The view and the index that most of the record `number` is read from, changed or not.
    fn stored_in(&self, number: u64) -> Option<(&View, u64)> {
        self.forward(number)
    }

    /// Like `forward` for `numbers` within one shard range, if they stay consecutive.
    fn forward_range(&self, _numbers: Range<u64>) -> Option<(&View, Range<u64>)> {
        None
    }

    /// A view of the same records that has at least the fields `names`, if one costs less to read.
    fn reduced_to(&self, _names: &[String]) -> Result<Option<View>> {
        Ok(None)
    }

    /// What reading the record `number` takes. This must be cheap, and open no shard.
    fn cost(&self, number: u64) -> Cost;

    /// Whether the record `number` can be read alone, with no whole chunk and no request.
    fn is_cheap(&self, number: u64) -> bool;

    /// The records that are stored together in one file, in order. The ranges cover all the
    /// records, and none is empty. This opens no shard.
    fn shard_ranges(&self) -> Vec<Range<u64>>;

    /// Cuts `ranges` where chunks end, keeping their order. Each lies within one shard range.
    fn chunk_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Range<u64>>>;

    /// Names the stored record that the record `number` comes from, and its file, in `error`.
    fn blame(&self, error: Error, number: u64) -> Error;
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    /// About how many bytes are read into memory.
    pub size: u64,
    /// Whether the record shares no chunk with its neighbours.
    pub is_alone: bool,
    /// Whether its chunk is known to be solid, and so must be read whole.
    pub is_solid: bool,
}

/// What a source and all the views below it are like.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Structure {
    /// How many views lie between it and the furthest dataset, itself included.
    pub depth: usize,
    /// Whether a zip gives its records their fields. A pack makes records of its own, so it has none.
    pub has_zip: bool,
    /// Whether one of them is a selection in no order, so that neighbours share no chunks.
    pub is_scattered: bool,
}

impl Structure {
    pub(crate) fn over<'a>(parents: impl IntoIterator<Item = &'a View>) -> Self {
        parents.into_iter().map(View::structure).fold(Self::default(), |all, parent| Self {
            depth: all.depth.max(parent.depth + 1),
            has_zip: all.has_zip || parent.has_zip,
            is_scattered: all.is_scattered || parent.is_scattered,
        })
    }
}

/// What is known of a source without reading it.
#[derive(Clone, Debug)]
pub(crate) struct Summary {
    /// Stands for it in messages.
    pub name: String,
    pub len: u64,
    pub encoding: Encoding,
    pub fields: Option<Vec<Field>>,
    /// A hash of what it was made from, and how.
    pub identity: Digest,
    /// The mean size of a record.
    pub record_size: u64,
    pub policy: ReadPolicy,
    /// The shards of unknown length that are cut or missing.
    pub open_ends: Vec<Gap>,
    pub first_dataset: Dataset,
}

impl Summary {
    /// For a source of the kind `kind` that is made of `parts` with these `arguments`. It starts
    /// with the length, the fields and the record size of the first part, which must exist.
    /// Saved states hold the identity, so the spelling of `kind` and `arguments` must never change.
    pub(crate) fn derived(kind: &str, parts: &[View], arguments: &str) -> Self {
        let identities = String::from_iter(parts.iter().map(|part| part.identity().to_string()));
        let recipe = format!("{kind} {identities} {arguments}");
        let inner = Self::inner(parts);
        let first = match parts[0].name() {
            name if name.len() > inner.name.len() + MAX_NAME_NESTING => {
                &format!("… {} …", inner.name)
            }
            name => name,
        };
        Self {
            name: format!("{kind}({first}{})", if parts.len() > 1 { ", …" } else { "" }),
            fields: parts[0].summary().fields.clone(),
            identity: Digest::of(recipe.as_bytes()),
            ..inner
        }
    }

    /// Like [`derived`](Self::derived), for a source that only other views see. It has no identity
    /// and no fields, and the name of its first dataset.
    pub(crate) fn inner(parts: &[View]) -> Self {
        let first = parts[0].summary();
        let mut summary = Self {
            name: first.first_dataset.catalog.name.clone(),
            len: parts[0].len(),
            encoding: first.encoding,
            fields: None,
            identity: Digest::default(),
            record_size: first.record_size,
            policy: first.policy,
            open_ends: Vec::new(),
            first_dataset: first.first_dataset.clone(),
        };
        for part in parts.iter().map(View::summary) {
            summary.policy = summary.policy.merge(part.policy);
            for gap in &part.open_ends {
                if !summary.open_ends.contains(gap) {
                    summary.open_ends.push(gap.clone());
                }
            }
        }
        summary
    }
}
