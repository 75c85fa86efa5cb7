//! A job's commit, and datasets that are published together, with a fault at every operation.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::at_every_operation;
use super::memory_disk::{Fault, MemoryDisk};
use super::scenario::{SCENARIOS, folder, records, records_in};
use crate::dataset::job::local_commit;
use crate::dataset::publish::local::LocalDestination;
use crate::format::manifest::{Manifest, ShardInfo};
use crate::format::names::APPEND_PREFIX;
use crate::storage::disk::Disk;
use crate::storage::location::Location;
use crate::{IfExists, Result, Sealed, ShardWriter, WriteOptions, Writer};

const FAULTS: [Fault; 3] = [Fault::Once, Fault::Full, Fault::Kill];

/// Stores a part with the one record `[number]`.
fn part(disk: &MemoryDisk, parts: &Location, number: u8) -> ShardInfo {
    let (name, mut bytes) = (format!("{number}.recs"), Vec::new());
    let mut writer = ShardWriter::new(&mut bytes);
    writer.write([number]).unwrap();
    let info = writer.finish().unwrap();
    disk.create_folders(&parts.absolute()).unwrap();
    disk.create(&parts.join(&name).absolute()).unwrap().write_all(&bytes).unwrap();
    ShardInfo { name, ..info }
}

#[test]
fn a_commit_that_failed_anywhere_can_be_repeated_and_counts_once() {
    let location = Location::parse(&folder()).unwrap();
    let parts = location.join(".parts");
    for (scenario, fault) in
        SCENARIOS.into_iter().flat_map(|scenario| FAULTS.map(|fault| (scenario, fault)))
    {
        let start = scenario.disk();
        let shards = vec![part(&start, &parts, 7), part(&start, &parts, 8)];
        let (start, written) =
            (start.after_power_cut(|| true), Manifest { shards, ..Manifest::default() });
        let mut expected =
            records(&start).filter(|_| scenario.if_exists == IfExists::Append).unwrap_or_default();
        expected.extend([7, 8]);
        let options = WriteOptions::new().if_exists(scenario.if_exists);
        let commit = |disk: &MemoryDisk| {
            let disk: Arc<dyn Disk> = Arc::new(disk.clone());
            local_commit::commit(&disk, &location, &parts, written.clone(), &options)
        };
        at_every_operation(&start, fault, |disk, at| {
            assert!(commit(disk).is_ok() || disk.has_failed());
            for disk in [disk.healthy(), disk.after_power_cut(|| false)] {
                assert_eq!(commit(&disk).unwrap().len(), 2);
                let found = records(&disk.after_power_cut(|| false));
                assert_eq!(found.as_ref(), Some(&expected), "{scenario:?}, {fault:?} at {at}");
            }
        });
    }
}

#[test]
fn an_abort_at_any_step_of_a_commit_leaves_the_old_dataset_or_the_new() {
    let location = Location::parse(&folder()).unwrap();
    let parts = location.join(".parts");
    for scenario in SCENARIOS {
        let start = scenario.disk();
        let shards = vec![part(&start, &parts, 7), part(&start, &parts, 8)];
        let (old, written) = (records(&start), Manifest { shards, ..Manifest::default() });
        let kept = old.clone().filter(|_| scenario.if_exists == IfExists::Append);
        let new = Some([kept.unwrap_or_default(), vec![7, 8]].concat());
        let options = WriteOptions::new().if_exists(scenario.if_exists);
        for at in 0.. {
            let (disk, steps) = (start.healthy(), Arc::new(AtomicUsize::new(0)));
            let (other, path, counter) = (disk.clone(), parts.absolute(), Arc::clone(&steps));
            let held: Arc<dyn Disk> = Arc::new(disk.before_each_operation(move || {
                if counter.fetch_add(1, Ordering::Relaxed) == at {
                    local_commit::remove_parts(&other, &path).unwrap();
                }
            }));
            let outcome = local_commit::commit(&held, &location, &parts, written.clone(), &options);
            assert_eq!(&records(&disk), if outcome.is_ok() { &new } else { &old }, "at {at}");
            if steps.load(Ordering::Relaxed) <= at {
                break;
            }
        }
    }
}

const SPLITS: [&str; 3] = ["train", "val", "test"];

/// Replaces each split with the one record `[record]`.
fn write_splits(disk: &MemoryDisk, record: u8) -> Result<()> {
    publish_splits(disk, record, IfExists::Overwrite)
}

fn publish_splits(disk: &MemoryDisk, record: u8, if_exists: IfExists) -> Result<()> {
    let options = WriteOptions::new().if_exists(if_exists).threads(1);
    let mut all = Vec::new();
    for name in SPLITS {
        let location = Location::parse(&folder().join(name))?;
        let folder = LocalDestination::begin(Arc::new(disk.clone()), &location, &options)?;
        let mut writer = Writer::new(Box::new(folder), name.into(), &options)?;
        writer.write([record])?;
        all.push(writer.seal_with(|_, _| Result::<()>::Ok(()))?);
    }
    Sealed::publish_all(all)
}

#[test]
fn a_new_split_never_stands_beside_an_old_one() {
    let start = MemoryDisk::new();
    write_splits(&start, 1).unwrap();
    let start = start.after_power_cut(|| true);
    let readable = |disk: &MemoryDisk| {
        SPLITS.iter().filter_map(|name| records_in(disk, &folder().join(name))).flatten().collect()
    };
    for fault in FAULTS {
        at_every_operation(&start, fault, |disk, at| {
            let outcome = write_splits(disk, 2);
            for disk in [disk.healthy(), disk.after_power_cut(|| false)] {
                let found: Vec<u8> = readable(&disk);
                assert!(!(found.contains(&1) && found.contains(&2)), "{fault:?} at {at}");
                match &outcome {
                    Ok(()) => assert_eq!(found, [2; 3]),
                    Err(error) if fault == Fault::Once && found != [1; 3] => {
                        assert!(error.to_string().contains("may be published"), "{error}");
                    }
                    Err(_) => {}
                }
                write_splits(&disk, 3).unwrap();
                assert_eq!(readable(&disk), [3; 3]);
                for name in SPLITS {
                    assert_eq!(disk.list(&folder().join(name)).unwrap().len(), 2);
                }
            }
        });
    }
}

#[test]
fn an_append_to_splits_that_failed_anywhere_can_be_repeated_and_counts_once() {
    let start = MemoryDisk::new();
    write_splits(&start, 1).unwrap();
    let start = start.after_power_cut(|| true);
    let append = |disk: &MemoryDisk| publish_splits(disk, 2, IfExists::Append);
    for fault in FAULTS {
        at_every_operation(&start, fault, |disk, at| {
            // A kill during the clean-up is no error here, but it leaves the note.
            let has_failed = append(disk).is_err();
            for disk in [disk.healthy(), disk.after_power_cut(|| false)] {
                let names = disk.list(&folder().join("test")).unwrap();
                if has_failed || names.iter().any(|name| name.starts_with(APPEND_PREFIX)) {
                    append(&disk).unwrap();
                }
                let disk = disk.after_power_cut(|| false);
                for name in SPLITS {
                    let found = records_in(&disk, &folder().join(name));
                    assert_eq!(found, Some(vec![1, 2]), "{name}, {fault:?} at {at}");
                }
            }
        });
    }
}
