//! What each kind of view must provide. A [`Dataset`] is a slice of a view or of what is stored.
//!
//! To add a kind, implement [`View`] in a new file, and make it by a method in `mod.rs`. Give it a
//! `Step` in `description.rs` so that it can be pickled, an `Operation` in `saved.rs` so that it
//! can be saved, and a row under "Views" in `SPEC.md`, since orders follow its chunks. Each binding
//! then needs one method.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::Dataset;
use super::description::{Recipe, Step};
use super::find::{Candidates, Search};
use crate::dataset::read::StoredDataset;
use crate::error::{Error, Gap, Result};
use crate::format::fields::Field;
use crate::format::fields::cells::Cells;
use crate::format::fields::features::Features;
use crate::format::hash::Digest;
use crate::pipeline::source::{Cost, Locality, ReadPolicy, Request, Source};
use crate::shard::read::batch::Batch;

/// A name tells how its view was made in about this many bytes, and leaves out the rest.
const MAX_NAME_NESTING: usize = 80;

/// Records that come from those of other datasets, its parents. The methods without a comment are
/// those of [`Source`].
pub(super) trait View: Any + Send + Sync {
    fn structure(&self) -> Structure;

    /// The parent and the index that most of the record `number` is read from.
    fn stored_in(&self, number: u64) -> (&Dataset, u64);

    /// All the records of its parents that the record `number` is made of, in their order. A view
    /// that joins several must give its own.
    fn made_of(&self, number: u64) -> Result<Vec<(&Dataset, u64)>> {
        Ok(vec![self.stored_in(number)])
    }

    /// The features of its parents, of which a view with several must give its own. It has records.
    fn features(&self) -> Result<Features> {
        self.stored_in(0).0.features().cloned()
    }

    /// Whether each record is the one that `stored_in` names, unchanged.
    fn keeps_records(&self) -> bool {
        false
    }

    fn read(&self, request: &Request, batch: &mut Batch) -> Result<()>;

    fn read_cells(&self, _request: &Request, _names: &[String]) -> Result<Option<Vec<Cells>>> {
        Ok(None)
    }

    fn shard_ranges(&self) -> Vec<Range<u64>>;

    fn chunk_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Range<u64>>>;

    fn cost(&self, number: u64) -> Cost {
        let (parent, index) = self.stored_in(number);
        parent.cost(index)
    }

    fn is_cheap(&self, number: u64) -> bool {
        let (parent, index) = self.stored_in(number);
        parent.is_cheap(index)
    }

    fn with_record_context(&self, error: Error, number: u64) -> Error {
        let (parent, index) = self.stored_in(number);
        parent.with_record_context(error, index)
    }

    /// A view of the same records that has at least the fields `names`, if one costs less to read.
    fn reduced_to(&self, _names: &[String]) -> Result<Option<Dataset>> {
        Ok(None)
    }

    /// The numbers of the records that may have a wanted value. A view that gives none of its own is
    /// scanned, whatever indexes its parents have.
    fn candidates(&self, _search: &mut Search) -> Result<Candidates> {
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
    /// About how many bytes its chunks have if a view makes chunks of its own, and otherwise 0.
    pub chunk_size: u64,
}

impl Structure {
    /// The structure of a view of `parents`. `locality` says how its records lie in those parents.
    pub(super) fn over(parents: &[Dataset], locality: Locality) -> Self {
        let own = Self { locality, ..Self::default() };
        parents.iter().map(Dataset::structure).fold(own, |all, parent| Self {
            depth: all.depth.max(parent.depth + 1),
            has_zip: all.has_zip || parent.has_zip,
            locality: all.locality.max(parent.locality),
            chunk_size: all.chunk_size.max(parent.chunk_size),
        })
    }
}

/// What is known of a view without reading it.
pub(super) struct Summary {
    /// What messages call the view.
    pub name: String,
    pub len: u64,
    pub fields: Option<Vec<Field>>,
    /// Found when they are first needed, since that opens shards.
    pub features: OnceBox<Features>,
    /// A hash of what it was made from, and how.
    pub identity: Digest,
    /// The mean size of a record.
    pub record_size: u64,
    pub policy: ReadPolicy,
    /// The shards of unknown length that are cut or missing.
    pub open_ends: Vec<Gap>,
    pub first_dataset: StoredDataset,
    /// `None` if it cannot be described.
    pub recipe: Option<Arc<Recipe>>,
}

impl Summary {
    pub(super) fn of_stored(stored: StoredDataset) -> Self {
        Self {
            name: stored.catalog.name.clone(),
            len: stored.len(),
            fields: stored.fields().map(<[_]>::to_vec),
            features: OnceBox::new(),
            identity: stored.catalog.manifest.identity(),
            record_size: stored.catalog.record_size,
            policy: stored.catalog.policy(),
            open_ends: stored.catalog.open_ends.clone(),
            first_dataset: stored,
            recipe: None,
        }
    }

    /// For the view that `step` makes of `parts`. It starts with the length, the fields and the
    /// record size of the first part, which must exist.
    pub(super) fn derived(step: Step, parts: &[Dataset]) -> Self {
        let identities = String::from_iter(parts.iter().map(|part| part.identity().to_string()));
        let (kind, arguments) = step.spelling();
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
            identity: Digest::of(format!("{kind} {identities} {arguments}").as_bytes()),
            recipe: Recipe::new(step, parts),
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
            fields: None,
            features: OnceBox::new(),
            identity: Digest::default(),
            record_size: first.record_size,
            policy: first.policy,
            open_ends: Vec::new(),
            first_dataset: first.first_dataset.clone(),
            recipe: None,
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
