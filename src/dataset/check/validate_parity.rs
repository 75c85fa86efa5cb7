//! Checks a dataset's parity, and judges whether it can undo the damage that was found.

use std::sync::Arc;

use super::protection::Protection;
use super::validate::Report;
use crate::dataset::read::Dataset;
use crate::error::{Error, ErrorKind, Result};
use crate::format::manifest::Manifest;
use crate::format::names::MANIFEST;
use crate::format::parity::{LIST, UNFINISHED};
use crate::parity::discover::{ManifestCopy, Parity};
use crate::parity::set::Set;
use crate::parity::update::list_of;

const PROTECT_AGAIN: &str = "run `recshard protect` again";

/// The manifest that the folder's shards and parity belong to, if `stored` is another dataset's.
pub(super) fn true_manifest(parity: &Parity, stored: &Manifest) -> Result<Option<ManifestCopy>> {
    if !parity.sets_of(stored).is_empty() {
        return Ok(None);
    }
    let Ok((bytes, copy)) = parity.manifest_copy()? else { return Ok(None) };
    let is_unrelated = stored.shards.first() != copy.shards.first();
    let is_there = copy.shards.iter().any(|shard| parity.has(&shard.name));
    Ok((is_unrelated && is_there).then_some((bytes, copy)))
}

impl Dataset {
    /// Completes `report`. `damaged` are the places of the shards in which it has found problems.
    pub(super) fn validate_parity(&self, damaged: &[usize], report: &mut Report) -> Result<()> {
        match self.judge_parity(damaged, report) {
            Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
            Err(failure) => report.problems.push(failure),
            Ok(is_enough) => {
                report.restorable = is_enough && report.problems.iter().all(Error::is_corrupt);
            }
        }
        if report.restorable {
            report.problems = report.problems.drain(..).map(Error::restorable).collect();
        }
        Ok(())
    }

    fn judge_parity(&self, damaged: &[usize], report: &mut Report) -> Result<bool> {
        let Some(folder) = &self.catalog.folder else { return Ok(false) };
        let (parity, manifest) = (Parity::find(folder)?, &self.catalog.manifest);
        if !damaged.is_empty() && true_manifest(&parity, manifest)?.is_some() {
            let foreign =
                Error::corrupt("this is not the manifest of the folder's shards and parity");
            report.problems.insert(0, foreign.in_file(folder.join(MANIFEST)));
            return Ok(true);
        }
        let sets = parity.sets_of(manifest);
        let faults = self.parity_faults(&parity, &sets)?;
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
        Ok(has_parity && self.can_rebuild(&parity, damaged)?)
    }

    fn parity_faults(&self, parity: &Parity, sets: &[Arc<Set>]) -> Result<Vec<Error>> {
        let mut faults = Vec::from_iter(parity.unreadable.iter().map(|(fault, _)| fault.clone()));
        for set in sets {
            let damaged =
                set.damaged_parts(self.catalog.threads(), &self.catalog.options.cancel)?;
            faults.extend(damaged.into_iter().map(|(_, fault)| fault));
        }
        let expected = Some(list_of(sets)).filter(|list| !list.is_empty());
        if parity.unreadable.is_empty()
            && sets.len() == parity.sets.len()
            && parity.list != expected
        {
            let fault = Error::corrupt("the list of parity is missing or damaged");
            faults.push(fault.in_file(parity.files.folder.join(LIST)));
        }
        Ok(faults)
    }

    fn can_rebuild(&self, parity: &Parity, places: &[usize]) -> Result<bool> {
        let covers = places.iter().map(|&place| parity.cover(place, &self.shards()[place]));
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
