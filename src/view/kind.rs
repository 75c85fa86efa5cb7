//! What each kind of view must provide. A [`Dataset`] is a slice of one of these.

use std::any::Any;
use std::ops::Range;

use super::Dataset;
use crate::dataset::read::StoredDataset;
use crate::error::{Gap, Result};
use crate::format::encoding::Encoding;
use crate::format::fields::Field;
use crate::format::hash::Digest;
use crate::pipeline::source::{Locality, ReadPolicy, Source};

/// A name tells how its view was made in about this many bytes, and leaves out the rest.
const MAX_NAME_NESTING: usize = 80;

/// A source of records that also tells how they come from those of its parents.
pub(super) trait View: Source + Any {
    fn structure(&self) -> Structure;

    /// The parent and the index that the record `number` is read from, if it passes unchanged.
    fn forward(&self, _number: u64) -> Option<(&Dataset, u64)> {
        None
    }

    /// The parent and the index that most of the record `number` is read from, changed or not.
    fn stored_in(&self, number: u64) -> Option<(&Dataset, u64)> {
        self.forward(number)
    }

    /// Like `forward` for `numbers` within one shard range, if they stay consecutive.
    fn forward_range(&self, _numbers: Range<u64>) -> Option<(&Dataset, Range<u64>)> {
        None
    }

    /// A view of the same records that has at least the fields `names`, if one costs less to read.
    fn reduced_to(&self, _names: &[String]) -> Result<Option<Dataset>> {
        Ok(None)
    }
}

/// What a view and all the views below it are like.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Structure {
    /// How many views lie between it and the furthest dataset, itself included.
    pub depth: usize,
    /// Whether a zip gives its records their fields. A pack makes records of its own, so it has none.
    pub has_zip: bool,
    pub locality: Locality,
}

impl Structure {
    /// The structure of a view of `parents`. `locality` says how its records lie in those parents.
    pub(super) fn over<'a>(
        parents: impl IntoIterator<Item = &'a Dataset>,
        locality: Locality,
    ) -> Self {
        let own = Self { locality, ..Self::default() };
        parents.into_iter().map(Dataset::structure).fold(own, |all, parent| Self {
            depth: all.depth.max(parent.depth + 1),
            has_zip: all.has_zip || parent.has_zip,
            locality: all.locality.max(parent.locality),
        })
    }
}

/// What is known of a view without reading it.
#[derive(Clone)]
pub(super) struct Summary {
    /// What messages call the view.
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
    pub first_dataset: StoredDataset,
}

impl Summary {
    /// For a view of the kind `kind` that is made of `parts` with these `arguments`. It starts
    /// with the length, the fields and the record size of the first part, which must exist.
    /// Saved states hold the identity, so the spelling of `kind` and `arguments` must never change.
    pub(super) fn derived(kind: &str, parts: &[Dataset], arguments: &str) -> Self {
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

    /// Like [`derived`](Self::derived), for a view that only other views see. It has no identity
    /// and no fields, and the name of its first dataset.
    pub(super) fn inner(parts: &[Dataset]) -> Self {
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
        for part in parts.iter().map(Dataset::summary) {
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
