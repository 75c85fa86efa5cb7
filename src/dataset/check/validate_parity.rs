//! Checks a dataset's parity, and judges whether it can undo the damage that was found.

use std::collections::HashSet;
use std::sync::Arc;

use super::protection::Protection;
use super::validate::Report;
use crate::dataset::read::StoredDataset;
use crate::error::{Error, Result};
use crate::format::manifest::{Manifest, ShardInfo};
use crate::format::names::MANIFEST;
use crate::format::parity::{UNFINISHED, list_name};
use crate::format::side_names::Naming;
use crate::parity::discover::{List, Parity};
use crate::parity::set::Set;
use crate::parity::shard_files::FOREIGN;

const PROTECT_AGAIN: &str = "run `recshard protect` again";
const FOREIGN_MANIFEST: &str = "it may belong to a newer version, so parity does not replace it; \
                                finish copying that version, or move the manifest away and run \
                                `recshard restore`";

/// The fault of a sound manifest that is not that of the folder's shards and parity, if it is one.
pub(super) fn foreign_manifest(parity: &Parity, stored: &Manifest) -> Result<Option<Error>> {
    if !parity.sets_of(stored).is_empty() || parity.files.names.is_none() {
        return Ok(None);
    }
    let Ok((_, copy)) = parity.manifest_copy()? else { return Ok(None) };
    let listed = HashSet::<_>::from_iter(stored.identities());
    let is_unlisted =
        |shard: &&ShardInfo| !listed.contains(&shard.identity) && parity.has(&shard.name);
    Ok(copy.shards.iter().find(is_unlisted).map(|_| {
        let fault = Error::corrupt("this is not the manifest of the folder's shards and parity");
        fault.in_file(parity.files.folder.join(MANIFEST)).with_remedy(FOREIGN_MANIFEST)
    }))
}

impl StoredDataset {
    /// Completes `report`. `damaged` are the places of the shards in which it has found problems.
    pub(super) fn validate_parity(
        &self,
        parity: &Parity,
        damaged: &[usize],
        report: &mut Report,
    ) -> Result<()> {
        report.restorable = self.judge_parity(parity, damaged, report)?;
        if report.restorable {
            report.problems = report.problems.drain(..).map(Error::restorable).collect();
        }
        Ok(())
    }

    fn judge_parity(
        &self,
        parity: &Parity,
        damaged: &[usize],
        report: &mut Report,
    ) -> Result<bool> {
        let (folder, manifest) = (&parity.files.folder, &self.catalog.manifest);
        if !damaged.is_empty()
            && let Some(fault) = foreign_manifest(parity, manifest)?
        {
            report.problems.insert(0, fault);
            return Ok(false);
        }
        let sets = parity.sets_of(manifest);
        let faults = self.parity_faults(parity, &sets)?;
        let has_parity = !sets.is_empty() || faults.iter().any(Error::is_corrupt);
        let mut warn = |message: String| {
            let warning = Error::corrupt(message).in_file(folder);
            report.parity_warnings.push(warning.with_remedy(PROTECT_AGAIN));
        };
        if parity.has(UNFINISHED) {
            warn("a run that was writing parity has not finished".into());
        }
        if sets.len() < parity.sets.len() {
            warn("some parity was made for other shards, and is not used".into());
        }
        if let Some(Protection { unprotected, .. }) = Protection::of(&sets, self.shards())
            && !unprotected.is_empty()
        {
            warn(format!(
                "parity leaves out {} of {} shards",
                unprotected.len(),
                self.shards().len()
            ));
        }
        for fault in faults {
            let is_damage = fault.is_corrupt() && !parity.has(UNFINISHED);
            if is_damage { &mut report.problems } else { &mut report.parity_warnings }.push(fault);
        }
        let is_all_damage = report.problems.iter().all(Error::is_corrupt);
        Ok(has_parity
            && is_all_damage
            && !self.mark_foreign_shards(parity, damaged, report)?
            && self.can_rebuild(parity, damaged)?)
    }

    /// Gives the problems of foreign shards their remedy, and returns whether there are any.
    fn mark_foreign_shards(
        &self,
        parity: &Parity,
        damaged: &[usize],
        report: &mut Report,
    ) -> Result<bool> {
        let (identities, mut foreign) = (self.catalog.manifest.identities(), HashSet::new());
        for shard in damaged.iter().map(|&place| &self.shards()[place]) {
            if parity.files.is_foreign(shard, &identities)? {
                foreign.insert(parity.files.folder.join(&shard.name).to_string());
            }
        }
        for problem in &mut report.problems {
            if problem.file().is_some_and(|file| foreign.contains(file)) {
                *problem = problem.clone().with_remedy(FOREIGN);
            }
        }
        Ok(!foreign.is_empty())
    }

    fn parity_faults(&self, parity: &Parity, sets: &[Arc<Set>]) -> Result<Vec<Error>> {
        let mut faults = Vec::from_iter(parity.unreadable.iter().map(|(fault, _)| fault.clone()));
        for set in sets {
            let damaged =
                set.damaged_parts(None, self.catalog.threads(), &self.catalog.options.cancel)?;
            faults.extend(damaged.into_iter().map(|(_, fault)| fault));
        }
        let expected = List::of(sets);
        if parity.unreadable.is_empty()
            && sets.len() == parity.sets.len()
            && parity.list != expected
        {
            let fault = Error::corrupt("the list of parity is missing or damaged");
            let naming = expected
                .as_ref()
                .or(parity.list.as_ref())
                .map_or(Naming::Visible, |list| list.naming);
            faults.push(fault.in_file(parity.files.folder.join(&list_name(naming))));
        }
        Ok(faults)
    }

    fn can_rebuild(&self, parity: &Parity, places: &[usize]) -> Result<bool> {
        let identities = self.catalog.manifest.identities();
        let covers =
            places.iter().map(|&place| parity.cover(place, &self.shards()[place], &identities));
        let Some(covers) = covers.collect::<Option<Vec<_>>>() else { return Ok(false) };
        for of_set in covers.chunk_by(|a, b| Arc::ptr_eq(a.0, b.0)) {
            let shards = Vec::from_iter(of_set.iter().map(|&(_, shard)| shard));
            if !of_set[0].0.can_rebuild(
                &shards,
                self.catalog.threads(),
                &self.catalog.options.cancel,
            )? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
