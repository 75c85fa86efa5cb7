//! Checks every byte of a dataset and of its parity, lists all that is wrong, and judges whether
//! the parity can undo the damage.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::open_damaged::DamagedDataset;
use super::reports::{Protection, Report};
use crate::dataset::read::StoredDataset;
use crate::dataset::read::catalog::Catalog;
use crate::dataset::read::discover::shards_in;
use crate::dataset::read::open::{OpenOptions, copy_to_file};
use crate::dataset::side_files::SideFiles;
use crate::dataset::view_folder::ViewFolder;
use crate::error::{Error, Result};
use crate::format::manifest::{Manifest, ShardInfo};
use crate::format::names::{MANIFEST, Naming};
use crate::format::parity::{UNFINISHED, list_name};
use crate::parity::folder::{List, Parity};
use crate::parity::set::Set;
use crate::parity::shard_files::FOREIGN;
use crate::pipeline::executor::Pipeline;
use crate::pipeline::plans::Route;
use crate::pipeline::records::KeepRecords;
use crate::pipeline::source::Input;
use crate::shard::read::CheckLevel;
use crate::storage::location::OpenFile;

const PROTECT_AGAIN: &str = "run `recshard protect` again";
const FOREIGN_MANIFEST: &str = "it may belong to a newer version, so parity does not replace it; \
                                finish copying that version, or move the manifest away and run \
                                `recshard restore`";

impl OpenOptions {
    /// Checks every byte of the manifest, the shards and any parity. `path` is as for [`open`](Self::open).
    /// `progress` gets the bytes done and the bytes in all.
    ///
    /// Damage goes into the report. An error means that there was nothing to check, that a side file
    /// could not be read, or that the check was cancelled.
    ///
    /// The options `threads`, `mmap`, `store` and `cancel` apply. `skip_damaged` and `max_lost` do
    /// not, since the report lists all damage. Nor does `cache`, which could hide some.
    pub fn validate(
        &self,
        path: impl AsRef<Path>,
        progress: impl FnMut(u64, u64),
    ) -> Result<Report> {
        self.validate_shards(&[path], progress)
    }

    /// Like [`validate`](Self::validate), with `paths` as for [`open_shards`](Self::open_shards).
    pub fn validate_shards(
        &self,
        paths: &[impl AsRef<Path>],
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Report> {
        self.validate_stored(paths, &mut progress).or_else(|error| {
            let locations =
                paths.iter().map(|path| self.locate(path)).collect::<Result<Vec<_>>>()?;
            ViewFolder::behind(error, &locations)?.validate(self, &mut progress)
        })
    }

    pub(crate) fn validate_stored(
        &self,
        paths: &[impl AsRef<Path>],
        progress: impl FnMut(u64, u64),
    ) -> Result<Report> {
        let DamagedDataset { dataset, manifest_fault, is_unfinished } =
            DamagedDataset::open(paths, &self.as_stored())?;
        let problems = Vec::from_iter(manifest_fault);
        let mut report = Report { problems, open_ended: is_unfinished, ..Report::default() };
        if let Some(folder) = &dataset.catalog.folder {
            let listed: HashSet<_> = dataset.shards().iter().map(|s| &s.name).collect();
            let present = shards_in(folder).unwrap_or_default().into_iter();
            report.unlisted =
                present.filter(|f| !listed.contains(&f.name())).map(|f| f.to_string()).collect();
            report.index_problems =
                SideFiles::list(folder)?.index_problems(&dataset.catalog.manifest, &self.cancel)?;
        }
        let damaged = dataset.validate_some(0..dataset.shards().len(), &mut report, progress)?;
        if let Some(folder) = &dataset.catalog.folder {
            report.restorable =
                dataset.judge_parity(&Parity::find(folder)?, &damaged, &mut report)?;
        }
        if report.restorable {
            report.problems = report.problems.into_iter().map(Error::restorable).collect();
        }
        Ok(report)
    }

    /// Like [`validate`](Self::validate), for one shard from a pipe, by way of a temporary file.
    pub fn validate_stream(&self, name: &str, stream: impl Read) -> Result<Report> {
        let dataset = self.tolerant().open_one(name, copy_to_file(name, stream)?)?;
        let mut report = Report::default();
        dataset.validate_some(0..1, &mut report, |_, _| {}).map(|_| report)
    }

    /// Whether every byte of `file` is sound, and it is the shard that is `listed`. `advance` gets the
    /// bytes done so far.
    pub(crate) fn is_exactly(
        &self,
        file: OpenFile,
        listed: &ShardInfo,
        mut advance: impl FnMut(u64),
    ) -> Result<bool> {
        let files = [(listed.name.clone(), Ok(file))].into_iter();
        let dataset = StoredDataset::of(Catalog::of_files(listed.name.clone(), files, self)?);
        let mut report = Report::default();
        dataset.validate_some(0..1, &mut report, |done, _| advance(done))?;
        match report.problems.iter().find(|problem| !problem.is_corrupt()) {
            Some(failure) => Err(failure.clone()),
            None => Ok(report.is_ok() && dataset.shards()[0] == *listed),
        }
    }
}

impl StoredDataset {
    /// Checks the shards at `places`, and returns the places of those with a problem.
    pub(super) fn validate_some(
        &self,
        places: Range<usize>,
        report: &mut Report,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Vec<usize>> {
        let cancel = &self.catalog.options.cancel;
        let total = self.shards()[places.clone()].iter().map(|shard| shard.bytes).sum();
        let (mut done, mut damaged) = (0, Vec::new());
        report.records = self.len();
        for place in places.clone() {
            let (bytes, problems, mut within) =
                (self.shards()[place].bytes, report.problems.len(), 0);
            let outcome = self.validate_shard(place..places.end, report, |stored| {
                within = bytes.min(within + stored);
                progress(done + within, total);
                cancel.check()
            });
            cancel.check()?;
            report.problems.extend(outcome.err());
            if report.problems.len() > problems {
                damaged.push(place);
            }
            done += bytes;
            progress(done, total);
        }
        Ok(damaged)
    }

    /// Checks the first of `places`.
    fn validate_shard(
        &self,
        places: Range<usize>,
        report: &mut Report,
        mut advance: impl FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        let (place, shard) = (places.start, self.catalog.first_of(places)?);
        let input = Input { checks: CheckLevel::Body, ..self.input() }.with_skip_damaged(true);
        let route = Route::Ranges([self.catalog.ranges.range(place)].into());
        let (mut scan, mut checked) = (Pipeline::new(input, route, KeepRecords)?, 0);
        let failure = loop {
            let next = scan.next_output();
            while checked < shard.chunks.len()
                && shard.ranges.range(checked).end <= scan.progress.taken
            {
                advance(shard.chunks[checked].header.len())?;
                checked += 1;
            }
            if !matches!(next, Ok(Some(_))) {
                break next.err();
            }
        };
        let mut faults = [&shard.faults[..], &scan.progress.faults].concat();
        let mut gaps = scan.gaps().to_vec();
        gaps.extend(shard.open_end.clone());
        // A gap that a fault caused is reported once, as that fault with the gap's records.
        let mut unmatched: HashMap<String, VecDeque<usize>> = HashMap::new();
        for (at, fault) in faults.iter().enumerate().filter(|(_, f)| f.records().is_none()) {
            unmatched.entry(fault.message().into()).or_default().push_back(at);
        }
        for gap in gaps {
            report.lost_records += gap.lost();
            report.open_ended |= gap.open_ended;
            match unmatched.get_mut(&gap.cause).and_then(VecDeque::pop_front) {
                Some(at) => faults[at] = faults[at].clone().losing(&gap),
                None => faults.push(gap.into()),
            }
        }
        report.problems.append(&mut faults);
        failure.map_or(Ok(()), Err)
    }

    /// Adds the faults of the parity to `report`, and returns whether `restore` would leave no problem.
    /// `damaged` are the places of the shards in which the report has problems.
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
            let (left_out, all) = (unprotected.len(), self.shards().len());
            warn(format!("parity leaves out {left_out} of {all} shards"));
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
            let list = expected.as_ref().or(parity.list.as_ref());
            let naming = list.map_or(Naming::Visible, |list| list.naming);
            faults.push(fault.in_file(parity.files.folder.join(&list_name(naming))));
        }
        Ok(faults)
    }

    fn can_rebuild(&self, parity: &Parity, places: &[usize]) -> Result<bool> {
        let identities = self.catalog.manifest.identities();
        let covers =
            places.iter().map(|&place| parity.cover(place, &self.shards()[place], &identities));
        let Some(covers) = covers.collect::<Option<Vec<_>>>() else { return Ok(false) };
        let (threads, cancel) = (self.catalog.threads(), &self.catalog.options.cancel);
        for of_set in covers.chunk_by(|a, b| Arc::ptr_eq(a.0, b.0)) {
            let shards = Vec::from_iter(of_set.iter().map(|&(_, shard)| shard));
            if !of_set[0].0.can_rebuild(&shards, threads, cancel)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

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
