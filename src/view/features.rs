//! The class names and media types of a view, which come from the notes of its stored datasets.

use std::collections::BTreeMap;

use super::Dataset;
use crate::dataset::read::StoredDataset;
use crate::error::Result;
use crate::format::encoding::Encoding;
use crate::format::fields::features::Features;
use crate::support::pool::map_in_parallel;

impl Dataset {
    /// The features of its fields. The first call opens a shard of each stored dataset.
    pub(super) fn features(&self) -> Result<&Features> {
        let summary = self.summary();
        summary.features.get_or_try_init(|| {
            let mut features = match self.view().filter(|_| summary.len > 0) {
                Some(view) => view.features()?,
                None => stored_features(&summary.first_dataset)?,
            };
            if let Some(fields) = self.fields().filter(|_| self.view().is_some()) {
                features.0.retain(|name, _| fields.iter().any(|field| field.name == *name));
            }
            Ok(Box::new(features))
        })
    }

    /// The notes of the first stored dataset, with the features of this view in place of its own.
    pub(super) fn notes(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        let mut notes = self.summary().first_dataset.metadata()?;
        if self.view().is_some() && self.encoding() == Encoding::Fields {
            let features = self.features()?;
            if *features != Features::of_notes(&notes) {
                notes.remove(Features::KEY);
                if !features.is_empty() {
                    notes.insert(Features::KEY.into(), features.to_json().into());
                }
            }
        }
        Ok(notes)
    }
}

/// Damaged shards are passed over, since reading their records reports or skips them.
fn stored_features(stored: &StoredDataset) -> Result<Features> {
    for place in 0..stored.shards().len() {
        match stored.catalog.shard(place) {
            Ok(shard) => {
                if let Some(metadata) = &shard.metadata {
                    return Ok(Features::of_notes(&metadata.user));
                }
            }
            Err(error) if error.is_corrupt() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(Features::default())
}

/// The features of all the `parts`. Where their class names disagree, the earlier ones count.
pub(super) fn features_of(parts: &[Dataset]) -> Result<Features> {
    let mut all = Features::default();
    for part in parts.iter().filter(|part| !part.is_empty()) {
        merge(&mut all, part.features()?);
    }
    Ok(all)
}

/// Fails if a label would stand for one class in one of the `parts`, and for another in the next.
pub(super) fn check_classes(parts: &[Dataset]) -> Result<()> {
    let parts = Vec::from_iter(parts.iter().filter(|part| !part.is_empty()));
    if parts.iter().all(|part| part.encoding() != Encoding::Fields || part.shares_base(parts[0])) {
        return Ok(());
    }
    let remote = Vec::from_iter(parts.iter().filter(|part| part.is_remote()));
    let threads = remote.first().map_or(1, |part| part.summary().policy.threads);
    map_in_parallel(&remote, threads, |part| part.features().map(drop))
        .into_iter()
        .collect::<Result<()>>()?;
    let mut all = Features::default();
    for part in parts {
        if let Some(problem) = merge(&mut all, part.features()?) {
            let remedy = "convert them with the same classes, or leave the field out with \
                          select_columns";
            return Err(part.argument_error(problem).with_remedy(remedy));
        }
    }
    Ok(())
}

/// Adds `later` to `all`, and describes a field whose class names disagree, if there is one.
/// Of two lists of classes, one may extend the other.
fn merge(all: &mut Features, later: &Features) -> Option<String> {
    let mut disagreement = None;
    for (name, feature) in &later.0 {
        let mut known = Features(BTreeMap::from_iter(all.0.remove_entry(name)));
        let mut added = Features(BTreeMap::from([(name.clone(), feature.clone())]));
        if let Err(problem) = known.join(&added) {
            match added.join(&known) {
                Ok(()) => known = added,
                Err(_) => disagreement = disagreement.or(Some(problem)),
            }
        }
        all.0.append(&mut known.0);
    }
    disagreement
}
