//! A writer's starting point on a disk in memory, and what must hold afterwards.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::memory_disk::MemoryDisk;
use crate::dataset::publish::local::LocalDestination;
use crate::format::manifest::Manifest;
use crate::format::names::{APPEND_PREFIX, MANIFEST};
use crate::storage::disk::{Disk, if_present};
use crate::storage::location::Location;
use crate::{Compression, Digest, IfExists, Result, StreamReader, WriteOptions, Writer};

const OLD: Range<u8> = 0..4;
const NEW: Range<u8> = 10..14;
const LATER: Range<u8> = 20..24;

#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    pub if_exists: IfExists,
    pub users_files: &'static [&'static str],
    pub threads: usize,
    pub sync: bool,
}

pub const SCENARIOS: [Scenario; 4] = [
    Scenario { if_exists: IfExists::Fail, users_files: &[], threads: 1, sync: true },
    Scenario { if_exists: IfExists::Fail, users_files: &["notes.txt"], threads: 1, sync: true },
    Scenario {
        if_exists: IfExists::Overwrite,
        users_files: &["notes.txt", "my.recs"],
        threads: 1,
        sync: true,
    },
    Scenario {
        if_exists: IfExists::Append,
        users_files: &["notes.txt", "my.recs"],
        threads: 1,
        sync: true,
    },
];

pub fn folder() -> PathBuf {
    std::path::absolute("/sets/train").unwrap()
}

fn read(disk: &MemoryDisk, name: &str) -> Option<Vec<u8>> {
    if_present(disk.read(&folder().join(name), u64::MAX)).unwrap()
}

fn manifest(disk: &MemoryDisk) -> Option<Manifest> {
    read(disk, MANIFEST).map(|bytes| Manifest::parse(&bytes).unwrap())
}

fn has_note(disk: &MemoryDisk, records: Range<u8>) -> bool {
    let digest: Digest = records.clone().map(|record| Digest::of(&[record])).sum();
    read(disk, &format!("{APPEND_PREFIX}{}-{digest}", records.len())).is_some()
}

/// The one-byte records of the dataset, if there is one. Panics if it is damaged.
pub fn records(disk: &MemoryDisk) -> Option<Vec<u8>> {
    records_in(disk, &folder())
}

/// A retired dataset counts as none.
pub fn records_in(disk: &MemoryDisk, folder: &Path) -> Option<Vec<u8>> {
    let read = |name: &str| if_present(disk.read(&folder.join(name), u64::MAX)).unwrap();
    let manifest = read(MANIFEST).filter(|bytes| !bytes.starts_with(b"retired"))?;
    let mut records = Vec::new();
    for shard in Manifest::parse(&manifest).unwrap().shards {
        let bytes = read(&shard.name).expect("a listed shard is missing");
        let reader = StreamReader::new(shard.name, &bytes[..]).unwrap();
        records.extend(reader.flat_map(Result::unwrap));
    }
    Some(records)
}

impl Scenario {
    pub fn disk(self) -> MemoryDisk {
        let disk = MemoryDisk::new();
        if self.if_exists != IfExists::Fail {
            self.write(&disk, OLD).unwrap();
        }
        for name in self.users_files {
            disk.create_folders(&folder()).unwrap();
            disk.create(&folder().join(name)).unwrap().write_all(name.as_bytes()).unwrap();
        }
        disk.after_power_cut(|| true)
    }

    pub fn writer(self, disk: &MemoryDisk) -> Result<Writer> {
        let options = WriteOptions::new().compression(Compression::None).chunk_size(64);
        let options = options.shards(2).expected_records(4);
        let options = options.threads(self.threads).if_exists(self.if_exists).sync(self.sync);
        let folder = LocalDestination::begin(
            Arc::new(disk.clone()),
            &Location::parse(&folder())?,
            &options,
        )?;
        Writer::new(Box::new(folder), "train".into(), &options)
    }

    pub fn write(self, disk: &MemoryDisk, mut records: Range<u8>) -> Result<()> {
        let mut writer = self.writer(disk)?;
        records.try_for_each(|record| writer.write([record]))?;
        writer.finish().map(drop)
    }

    /// Writes on `disk`, which may be set to fail.
    pub fn attempt(self, disk: &MemoryDisk) -> AllowedOutcomes {
        self.attempt_with(disk, NEW)
    }

    /// Like `attempt`, after an earlier one. If that one published, there is a dataset to replace.
    pub fn retry(mut self, disk: &MemoryDisk) -> AllowedOutcomes {
        if self.if_exists == IfExists::Fail && manifest(&disk.healthy()).is_some() {
            self.if_exists = IfExists::Overwrite;
        }
        self.attempt_with(disk, LATER)
    }

    fn attempt_with(self, disk: &MemoryDisk, written: Range<u8>) -> AllowedOutcomes {
        let old = records(&disk.healthy());
        let kept = old.iter().flatten().copied().filter(|_| self.if_exists == IfExists::Append);
        let new = Some(kept.chain(written.clone()).collect());
        // An append whose note is still there is repeated, and not made again.
        let is_repeat = self.if_exists == IfExists::Append
            && old.as_ref().is_some_and(|old| old.ends_with(&Vec::from_iter(written.clone())))
            && has_note(&disk.healthy(), written.clone());
        let new = if is_repeat { old.clone() } else { new };
        match self.write(disk, written) {
            Ok(()) => AllowedOutcomes { datasets: vec![new], finished: true },
            Err(error) => {
                assert!(disk.has_failed() && error.io_error().is_some(), "{error}");
                AllowedOutcomes { datasets: vec![old, new], finished: false }
            }
        }
    }

    /// The dataset is an allowed one, and the user's files are as they were.
    pub fn check(self, disk: &MemoryDisk, allowed: &AllowedOutcomes) {
        let found = records(disk);
        assert!(allowed.datasets.contains(&found), "{found:?} is not in {:?}", allowed.datasets);
        for name in self.users_files {
            assert_eq!(read(disk, name).as_deref(), Some(name.as_bytes()));
        }
    }

    /// Another run works with no cleaning, leaves no stray file, and survives a power cut.
    pub fn check_recovery(self, disk: &MemoryDisk) {
        let disk = disk.healthy();
        let allowed = self.retry(&disk);
        self.check(&disk, &allowed);
        self.check_no_strays(&disk);
        self.check(&disk.after_power_cut(|| false), &allowed);
    }

    fn check_no_strays(self, disk: &MemoryDisk) {
        let mut names = if_present(disk.list(&folder())).unwrap().unwrap_or_default();
        names.retain(|name| name != MANIFEST && !self.users_files.contains(&name.as_str()));
        // Notes of other appends are cleared on the real file system only.
        names.retain(|name| !name.starts_with(APPEND_PREFIX));
        for shard in manifest(disk).into_iter().flat_map(|manifest| manifest.shards) {
            names.retain(|name| *name != shard.name);
        }
        assert!(names.is_empty(), "stray files: {names:?}");
    }
}

/// What an attempt may leave, given what it returned.
pub struct AllowedOutcomes {
    datasets: Vec<Option<Vec<u8>>>,
    finished: bool,
}

impl AllowedOutcomes {
    /// Until an attempt finishes, a power cut can undo what an `earlier` one had not synced.
    pub fn after(mut self, earlier: &Self) -> Self {
        if !self.finished {
            self.datasets.extend_from_slice(&earlier.datasets);
        }
        self
    }
}
