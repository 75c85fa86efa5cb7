//! Reads a damaged shard by every path, and compares each result with the records that were written.

use std::fs;
use std::path::PathBuf;

use recshard::{Dataset, ErrorKind, OpenOptions, Result, StreamReader, WriteOptions};
use tempfile::TempDir;

use crate::common::*;

/// A dataset of one shard, whose file can be replaced by damaged versions.
pub struct Victim {
    folder: TempDir,
    pub file: PathBuf,
    pub shard: Vec<u8>,
    pub records: Rows,
}

impl Victim {
    pub fn new(options: &WriteOptions, records: Rows) -> Self {
        // Memory spares the sweeps thousands of disk syncs.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let dataset = write(options, &folder.path().join("set"), &records);
        let file = folder.path().join("set").join(&dataset.shards()[0].name);
        Self { shard: fs::read(&file).unwrap(), folder, file, records }
    }

    /// The records that `damaged` loses. No path may give a wrong record or end early in silence,
    /// all that read around damage must agree, and validation must object.
    #[track_caller]
    pub fn lost(&self, damaged: &[u8]) -> Vec<usize> {
        let lost = self.lost_with_manifest(damaged);
        self.assert_exact_or_error(StreamReader::new("pipe", damaged));
        let options = OpenOptions::new().threads(1);
        self.assert_exact_or_error(options.open_source("bare", damaged.to_vec()).map(|d| d.iter()));
        // With no manifest, the end of a cut shard is unknown.
        match options.skip_damaged(true).open_source("bare", damaged.to_vec()) {
            Ok(bare) => assert_eq!(self.skipped_by(&bare), lost, "without the manifest"),
            Err(error) => {
                assert!(error.kind() == ErrorKind::Corrupt && lost.len() == self.records.len())
            }
        }
        lost
    }

    /// For damage that only the manifest can tell from another, whole shard.
    #[track_caller]
    pub fn lost_with_manifest(&self, damaged: &[u8]) -> Vec<usize> {
        fs::write(&self.file, damaged).unwrap();
        let (set, options) = (self.folder.path().join("set"), OpenOptions::new().threads(1));
        let lost = self.skipped_by(&options.clone().skip_damaged(true).open(&set).unwrap());

        // The two kinds of map take turns, since the sweeps are slow.
        let lends = damaged.iter().map(|&byte| usize::from(byte)).sum::<usize>() % 3 == 1;
        let maps = if lends { mapped() } else { OpenOptions::new().mmap_and_copy(true) };
        for strict in [options.clone(), maps.threads(1)] {
            let strict = strict.open(&set).unwrap();
            self.assert_exact_or_error(Ok(strict.iter()));
            let refused = self.refused_by(&strict);
            assert!(lost.iter().all(|number| refused.binary_search(number).is_ok()));
        }

        let report = options.validate(&set, |_, _| {}).unwrap();
        assert!(!report.is_ok() && report.problems.iter().all(|p| p.kind() == ErrorKind::Corrupt));
        assert_eq!(report.lost_records, lost.len() as u64);

        let output = self.folder.path().join("repaired");
        let repaired = options.repair(&[set], &output, |_, _| Result::<()>::Ok(())).unwrap();
        assert_eq!(
            repaired
                .gaps
                .iter()
                .flat_map(|gap| gap.records.clone())
                .map(|n| n as usize)
                .collect::<Vec<_>>(),
            lost
        );
        let kept = self
            .records
            .iter()
            .enumerate()
            .filter(|(number, _)| lost.binary_search(number).is_err());
        assert!(
            options
                .open(&output)
                .unwrap()
                .iter()
                .map(Result::unwrap)
                .eq(kept.map(|(_, r)| r.clone()))
        );
        fs::remove_dir_all(output).unwrap();
        lost
    }

    #[track_caller]
    fn assert_exact_or_error(&self, reader: Result<impl Iterator<Item = Result<Vec<u8>>>>) {
        let mut count = 0;
        let outcome = reader.and_then(|mut reader| {
            reader.try_for_each(|record| {
                assert_eq!(Some(&record?), self.records.get(count), "wrong record {count}");
                count += 1;
                Ok(())
            })
        });
        match outcome {
            Ok(()) => assert_eq!(count, self.records.len(), "a silent end"),
            Err(error) => {
                assert!(error.kind() == ErrorKind::Corrupt && error.file().is_some(), "{error}")
            }
        }
    }

    /// The records that gets refuse. The others must be right, in a batch too.
    #[track_caller]
    fn refused_by(&self, dataset: &Dataset) -> Vec<usize> {
        let is_refused = |&number: &usize| match dataset.get(number as u64) {
            Ok(record) => {
                assert_eq!(record, self.records[number], "wrong record {number}");
                false
            }
            Err(_) => true,
        };
        let (refused, given): (Vec<_>, Vec<_>) = (0..self.records.len()).partition(is_refused);
        let batch = |numbers: &[usize]| {
            dataset.get_batch(&numbers.iter().map(|&n| n as u64).collect::<Vec<_>>())
        };
        assert!(batch(&given).unwrap().iter().eq(given.iter().map(|&n| &self.records[n][..])));
        assert!(refused.iter().take(2).all(|&number| batch(&[number]).is_err()));
        refused
    }

    #[track_caller]
    fn skipped_by(&self, dataset: &Dataset) -> Vec<usize> {
        let (mut records, mut seen) = (dataset.iter(), 0);
        while let Some(record) = records.next_record().unwrap().map(<[u8]>::to_vec) {
            assert_eq!(record, self.records[records.next_number() as usize - 1]);
            seen += 1;
        }
        let span = |gap: &recshard::Gap| {
            gap.records.start as usize..if gap.open_ended {
                self.records.len()
            } else {
                gap.records.end as usize
            }
        };
        let lost: Vec<usize> = records.gaps().iter().flat_map(span).collect();
        assert_eq!(seen + lost.len(), self.records.len(), "{:?}", records.gaps());
        assert_eq!(self.refused_by(dataset), lost);
        lost
    }
}
