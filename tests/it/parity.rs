//! What `protect` and `restore` promise, and what readers make of parity.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use recshard::{
    Cancel, Compression, Dataset, Error, ErrorKind, IfExists, OpenOptions, Protection, Report,
    Restored, WriteOptions,
};
use tempfile::tempdir;

use crate::common::*;

pub fn noise(seed: u64, count: usize) -> Rows {
    let mut random = Random::new(seed);
    (0..count).map(|_| random.bytes(500)).collect()
}

pub fn plain(shards: usize) -> WriteOptions {
    WriteOptions::new().compression(Compression::None).chunk_size(4000).shards(shards).sync(false)
}

pub fn protect(folder: &Path, share: &str) -> Result<Protection, Error> {
    OpenOptions::new().protect(folder, share.parse().unwrap(), |_, _| {})
}

pub fn restore(folder: &Path) -> Restored {
    OpenOptions::new().restore(folder, |_, _| {}).unwrap()
}

pub fn validate(folder: &Path) -> Report {
    OpenOptions::new().validate(folder, |_, _| {}).unwrap()
}

pub fn quietly() -> OpenOptions {
    OpenOptions::new().on_rebuild(|_| {})
}

/// Writes `noise(0, 400)` with 10% of parity, and returns the paths of its shards.
pub fn protected(folder: &Path, shards: usize) -> Vec<PathBuf> {
    let dataset = write(&plain(shards), folder, &noise(0, 400));
    protect(folder, "10%").unwrap();
    dataset.shards().iter().map(|shard| folder.join(&shard.name)).collect()
}

pub fn flip(file: &Path, at: usize) {
    let mut bytes = fs::read(file).unwrap();
    bytes[at] ^= 1;
    fs::write(file, bytes).unwrap();
}

pub fn parity_in(folder: &Path) -> Vec<(String, Vec<u8>)> {
    files_in(folder).into_iter().filter(|(name, _)| name.contains(".parity-")).collect()
}

pub fn put(folder: &Path, files: &[(String, Vec<u8>)]) {
    files.iter().for_each(|(name, bytes)| fs::write(folder.join(name), bytes).unwrap());
}

#[test]
fn any_one_golden_file_comes_back() {
    ["parity-v1", "parity-v2"].into_iter().for_each(lose_each_file);
}

fn lose_each_file(golden: &str) {
    let original = files_in(&testdata(golden));
    assert_holds(&testdata(golden), &records(800));
    for (name, _) in &original {
        let folder = tempdir().unwrap();
        put(folder.path(), &original);
        fs::remove_file(folder.path().join(name)).unwrap();
        assert_eq!(scan(&quietly().open(&folder).unwrap()), records(800), "{name}");
        let report = validate(folder.path());
        assert!(!report.is_ok() && report.restorable, "{name}");
        assert!(report.problems[0].to_string().contains("`recshard restore`"));
        let outcome = restore(folder.path());
        assert_eq!(outcome.restored.len() + outcome.renewed.len(), 1, "{name}");
        assert!(files_in(folder.path()) == original, "{name}");
    }
}

#[test]
fn parity_is_the_same_on_any_threads_and_changes_no_other_file() {
    let folders = [1, 3].map(|threads| {
        let folder = tempdir().unwrap();
        write(&plain(10), folder.path(), &noise(0, 4000));
        let (before, mut last) = (files_in(folder.path()), (0, 1));
        let options = OpenOptions::new().threads(threads);
        options.protect(&folder, Default::default(), |done, total| last = (done, total)).unwrap();
        assert_eq!(last.0, last.1);
        let after = files_in(folder.path());
        assert!(before.iter().all(|file| after.contains(file)) && after.len() == before.len() + 5);
        after
    });
    assert!(folders[0] == folders[1]);
}

#[test]
fn a_damaged_dataset_is_refused() {
    let folder = tempdir().unwrap();
    let shard =
        folder.path().join(&write(&plain(4), folder.path(), &noise(0, 40)).shards()[3].name);
    flip(&shard, 2000);
    let error = protect(folder.path(), "10%").unwrap_err();
    assert_eq!((error.kind(), error.file()), (ErrorKind::Corrupt, shard.to_str()));
    assert!(!error.to_string().contains("recshard restore") && parity_in(folder.path()).is_empty());
    assert!(!validate(folder.path()).restorable);
    assert!(restore(folder.path()).unrestored[0].to_string().contains("no parity"));

    flip(&shard, 2000);
    protect(folder.path(), "10%").unwrap();
    let parity = parity_in(folder.path());
    flip(&shard, 2000);
    for share in ["10%", "20%"] {
        assert!(
            protect(folder.path(), share).unwrap_err().to_string().contains("recshard restore")
        );
    }
    assert!(parity_in(folder.path()) == parity);
    assert_eq!(protect(&shard, "10%").unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn a_reader_warns_once_for_each_file() {
    let folder = tempdir().unwrap();
    let shards = protected(folder.path(), 20);
    fs::remove_file(&shards[3]).unwrap();
    [1000, 6000].into_iter().for_each(|at| flip(&shards[8], at));
    flip(&folder.path().join("manifest.json"), 50);
    let warned = Arc::new(Mutex::new(Vec::new()));
    let shared = Arc::clone(&warned);
    let note =
        move |fault: &Error| shared.lock().unwrap().push(PathBuf::from(fault.file().unwrap()));
    let dataset = OpenOptions::new().threads(1).on_rebuild(note).open(&folder).unwrap();
    assert!(scan(&dataset) == noise(0, 400) && scan(&dataset) == noise(0, 400));
    let expected = [folder.path().join("manifest.json"), shards[3].clone(), shards[8].clone()];
    assert_eq!(*warned.lock().unwrap(), expected);
}

#[test]
fn one_shard_survives_damage_but_not_its_loss() {
    let folder = tempdir().unwrap();
    let shards = protected(folder.path(), 1);
    let original = files_in(folder.path());
    let protection = Dataset::open(&folder).unwrap().protection().unwrap().unwrap();
    assert!(protection.oversized.len() == 1 && protection.warning().is_some());
    let mut bytes = fs::read(&shards[0]).unwrap();
    bytes.truncate(bytes.len() - bytes.len() / 11);
    fs::write(&shards[0], bytes).unwrap();
    assert!(restore(folder.path()).unrestored.is_empty() && files_in(folder.path()) == original);
    fs::remove_file(&shards[0]).unwrap();
    assert!(!validate(folder.path()).restorable && restore(folder.path()).unrestored.len() == 1);
    assert_eq!(quietly().open(&folder).unwrap().get(0).unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn shards_that_have_all_changed_places_cost_no_parity() {
    let folder = tempdir().unwrap();
    let shards = protected(folder.path(), 4);
    let original = files_in(folder.path());
    let contents = Vec::from_iter(shards.iter().map(|shard| fs::read(shard).unwrap()));
    (0..4).for_each(|at| fs::write(&shards[at], &contents[(at + 1) % 4]).unwrap());
    assert_eq!(scan(&quietly().open(&folder).unwrap()), noise(0, 400));

    // Each run is stopped one step later than the one before it.
    for steps in 1.. {
        let (cancel, mut taken) = (Cancel::new(), 0);
        let outcome = OpenOptions::new().cancel(&cancel).restore(&folder, |_, _| {
            taken += 1;
            if taken == steps {
                cancel.cancel();
            }
        });
        assert_eq!(scan(&quietly().open(&folder).unwrap()), noise(0, 400));
        match outcome {
            Ok(_) => {
                assert!(steps > 8);
                break;
            }
            Err(error) => assert_eq!(error.kind(), ErrorKind::Cancelled),
        }
    }
    assert!(files_in(folder.path()) == original);
}

#[test]
fn what_is_beyond_one_set_does_not_stop_the_other() {
    let folder = tempdir().unwrap();
    let old = protected(folder.path(), 20);
    let dataset = write(&plain(20).if_exists(IfExists::Append), folder.path(), &noise(1, 400));
    assert!(dataset.protection().unwrap().unwrap().unprotected.is_empty());
    let report = validate(folder.path());
    assert!(report.is_ok() && report.parity_warnings.is_empty());

    // This damage would be refused if the old shards were read again.
    flip(&old[0], 1000);
    assert!(protect(folder.path(), "10%").unwrap().unprotected.is_empty());
    let new = Vec::from_iter(dataset.shards()[20..].iter().map(|s| folder.path().join(&s.name)));
    drop(dataset);
    new[..5].iter().for_each(|shard| fs::remove_file(shard).unwrap());
    assert!(!validate(folder.path()).restorable);
    let outcome = restore(folder.path());
    assert_eq!(outcome.restored, [old[0].to_str().unwrap()]);
    assert!(outcome.unrestored.iter().map(Error::file).eq(new[..5].iter().map(|s| s.to_str())));
}

#[test]
fn the_manifest_of_an_append_comes_back_and_never_an_older_one() {
    let (folder, append) = (tempdir().unwrap(), plain(1).if_exists(IfExists::Append));
    let manifest = folder.path().join("manifest.json");
    protected(folder.path(), 20);
    let before = parity_in(folder.path());
    write(&append, folder.path(), &noise(1, 5));
    let latest = fs::read(&manifest).unwrap();
    fs::remove_file(&manifest).unwrap();
    assert!(append.create(&folder).unwrap_err().to_string().contains("recshard restore"));
    assert_eq!(quietly().open(&folder).unwrap().len(), 405);
    restore(folder.path());
    assert_eq!(fs::read(&manifest).unwrap(), latest);

    // A release that knows no parity leaves it as it was.
    for (name, _) in parity_in(folder.path()) {
        fs::remove_file(folder.path().join(name)).unwrap();
    }
    put(folder.path(), &before);
    fs::remove_file(&manifest).unwrap();
    assert_eq!(quietly().open(&folder).unwrap_err().kind(), ErrorKind::Corrupt);
    assert!(restore(folder.path()).unrestored[0].message().contains("does not list the shard"));
    assert!(!manifest.exists());
}

#[test]
fn the_parity_of_an_overwritten_dataset_is_deleted_or_not_believed() {
    let folder = tempdir().unwrap();
    protected(folder.path(), 20);
    let stale = parity_in(folder.path());
    let name = write(&plain(20).if_exists(IfExists::Overwrite), folder.path(), &noise(1, 400))
        .shards()[0]
        .name
        .clone();
    assert!(parity_in(folder.path()).is_empty());

    put(folder.path(), &stale);
    let report = validate(folder.path());
    assert!(report.is_ok() && !report.restorable && report.parity_warnings.len() == 1);
    assert_eq!(Dataset::open(&folder).unwrap().protection().unwrap(), None);
    flip(&folder.path().join(&name), 1000);
    let damaged = files_in(folder.path());
    assert!(restore(folder.path()).unrestored.len() == 1 && files_in(folder.path()) == damaged);
    flip(&folder.path().join(name), 1000);
    protect(folder.path(), "10%").unwrap();
    assert_eq!(parity_in(folder.path()).len(), 5);
}

#[test]
fn parity_that_is_all_lost_or_damaged_alike_is_renewed() {
    let folder = tempdir().unwrap();
    let shards = protected(folder.path(), 20);
    let original = files_in(folder.path());
    let parity = parity_in(folder.path());
    let parts = Vec::from_iter(parity[..4].iter().map(|(name, _)| folder.path().join(name)));
    for at in (0..parity[0].1.len()).step_by(397) {
        parts.iter().for_each(|part| flip(part, at));
        fs::remove_file(&shards[1]).unwrap();
        assert!(restore(folder.path()).renewed.len() == 4 && files_in(folder.path()) == original);
    }
    parts.iter().for_each(|part| fs::remove_file(part).unwrap());
    assert!(!validate(folder.path()).is_ok());
    assert!(restore(folder.path()).renewed.len() == 4 && files_in(folder.path()) == original);
}

#[test]
fn a_writer_at_work_keeps_protect_and_restore_out() {
    let folder = tempdir().unwrap();
    protected(folder.path(), 2);
    let _writer = plain(1).if_exists(IfExists::Append).create(&folder).unwrap();
    assert_eq!(protect(folder.path(), "20%").unwrap_err().kind(), ErrorKind::Busy);
    let restored = OpenOptions::new().restore(&folder, |_, _| {});
    assert_eq!(restored.unwrap_err().kind(), ErrorKind::Busy);
}
