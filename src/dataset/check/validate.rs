//! Checks every byte of a dataset, and lists all that is wrong.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use super::open_damaged::DamagedDataset;
use crate::dataset::read::StoredDataset;
use crate::dataset::read::catalog::Catalog;
use crate::dataset::read::discover::shards_in;
use crate::dataset::read::open::{OpenOptions, copy_to_file};
use crate::error::{Error, Result};
use crate::format::manifest::ShardInfo;
use crate::parity::discover::Parity;
use crate::pipeline::executor::Pipeline;
use crate::pipeline::plans::Route;
use crate::pipeline::records::KeepRecords;
use crate::pipeline::source::Input;
use crate::shard::read::CheckLevel;
use crate::storage::location::OpenFile;

/// The findings of [`OpenOptions::validate`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// How many records there should be, lost ones included.
    pub records: u64,
    /// How many of them cannot be read.
    pub lost_records: u64,
    /// Whether an unknown number more are lost, from a cut or missing shard with no manifest.
    pub open_ended: bool,
    /// All damage, and any failure to read a shard, which leaves its records unjudged.
    pub problems: Vec<Error>,
    /// Shard files in the folder that are not part of the dataset. They are not checked.
    pub unlisted: Vec<String>,
    /// Side files of lengths that are stale or damaged. Readers scan instead, so no data is lost.
    pub index_problems: Vec<Error>,
    /// Parity that is stale or unfinished, or that leaves shards out. No data is lost. Parity that
    /// is damaged counts among the `problems`.
    pub parity_warnings: Vec<Error>,
    /// Whether the dataset has parity, and [`OpenOptions::restore`] would leave it with no problem.
    pub restorable: bool,
}

impl Report {
    /// Whether every byte is as it was written.
    pub fn is_ok(&self) -> bool {
        self.problems.is_empty()
    }
}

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
        }
        report.index_problems = dataset.index_problems()?;
        let damaged = dataset.validate_some(0..dataset.shards().len(), &mut report, progress)?;
        if let Some(folder) = &dataset.catalog.folder {
            dataset.validate_parity(&Parity::find(folder)?, &damaged, &mut report)?;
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
    pub(super) fn is_exactly(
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
}
