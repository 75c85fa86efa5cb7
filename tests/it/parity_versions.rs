//! One version of a dataset is copied over another that has parity. No sound file of the new version
//! may be replaced, or read from the old one's parity.

use std::fs;
use std::path::Path;

use recshard::{ErrorKind, OpenOptions};
use tempfile::{TempDir, tempdir};

use crate::common::*;
use crate::parity::*;

type Files = Vec<(String, Vec<u8>)>;

fn version(rows: &Rows, shards: usize, has_parity: bool) -> Files {
    let folder = tempdir().unwrap();
    write(&plain(shards), folder.path(), rows);
    has_parity.then(|| protect(folder.path(), "10%").unwrap());
    files_in(folder.path())
}

fn corrected(number: usize) -> Rows {
    let mut rows = noise(0, 120);
    rows[number][7] ^= 1;
    rows
}

/// A folder with the protected `noise(0, 120)` in 12 shards, and then `files`.
fn copied_over(old: &Files, files: &[(String, Vec<u8>)]) -> TempDir {
    let folder = tempdir().unwrap();
    put(folder.path(), old);
    put(folder.path(), files);
    folder
}

fn read(folder: &Path) -> recshard::Result<Rows> {
    quietly().open(folder)?.iter().collect()
}

#[test]
fn no_sound_file_of_a_newer_version_is_replaced_or_shadowed() {
    let old = version(&noise(0, 120), 12, true);
    let newer = [
        (corrected(5), 12),
        (corrected(75), 12),
        (noise(1, 120), 12),
        (noise(0, 130), 13),
        (noise(0, 110), 11),
    ];
    for ((rows, shards), has_parity) in newer.iter().flat_map(|new| [(new, false), (new, true)]) {
        let new = version(rows, *shards, has_parity);
        let mut changed = new.clone();
        changed.retain(|file| !old.contains(file));
        let manifest = changed.iter().position(|(name, _)| name == "manifest.json").unwrap();
        // A copy in either order of the names stops after these files, and the manifest is then harmed.
        let copies = [&changed[..], &changed[..1], &changed[..manifest], &changed[manifest..]];
        for (files, harm) in copies.into_iter().flat_map(|files| [0, 1, 2].map(|n| (files, n))) {
            let folder = copied_over(&old, files);
            let (path, stored) = (folder.path(), folder.path().join("manifest.json"));
            let context = format!("{shards} shards, {has_parity}, {} files, {harm}", files.len());
            match harm {
                1 => flip(&stored, 20),
                2 => fs::remove_file(&stored).unwrap(),
                _ => {}
            }
            let has_new_shard = files[0].0.ends_with(".recs");
            let is_old_whole = (harm == 2 && !has_new_shard)
                || (harm == 0 && *shards != 12 && !files.contains(&changed[manifest]));
            let check_read = || match read(path) {
                Ok(found) if is_old_whole => assert!(found == noise(0, 120), "{context}"),
                Ok(found) => assert!(found == *rows, "{context}"),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Corrupt, "{context}"),
            };
            check_read();
            let (before, report) = (files_in(path), OpenOptions::new().validate(path, |_, _| {}));
            let (outcome, after) = (restore(path), files_in(path));
            let mut sound = files.iter().filter(|f| before.contains(f) && !f.0.contains("parity"));
            assert!(sound.all(|file| after.contains(file)), "{context}");
            assert!(!report.unwrap().restorable || outcome.unrestored.is_empty(), "{context}");
            check_read();
            if files.len() == changed.len() && (harm == 0 || (has_parity && *shards == 12)) {
                assert!(outcome.unrestored.is_empty() && read(path).unwrap() == *rows, "{context}");
            }
        }
    }
}

#[test]
fn a_foreign_shard_or_manifest_is_restored_once_it_is_moved_away() {
    let (old, other) = (version(&noise(0, 120), 12, true), version(&noise(1, 120), 12, false));
    for file in [&other[3], &other[12]] {
        let folder = copied_over(&old, std::slice::from_ref(file));
        let (path, report) = (folder.path(), validate(folder.path()));
        assert!(!report.restorable && read(path).is_err());
        for fault in [&report.problems[0], &restore(path).unrestored[0]] {
            assert!(fault.file().unwrap().ends_with(&file.0), "{fault}");
            assert!(fault.to_string().contains("away and run `recshard restore`"), "{fault}");
        }
        assert_eq!(fs::read(path.join(&file.0)).unwrap(), file.1);
        fs::remove_file(path.join(&file.0)).unwrap();
        assert!(restore(path).unrestored.is_empty() && files_in(path) == old);
    }
    let error = read(copied_over(&old, &other[3..4]).path()).unwrap_err();
    assert!(error.to_string().contains("newer version"), "{error}");
}

#[test]
fn a_lost_shard_of_the_new_version_comes_from_its_own_parity_only() {
    let old = version(&noise(0, 120), 12, true);
    for (number, lost, has_parity) in (0..12).flat_map(|n| [(n, n, false), (n, (n + 1) % 12, true)])
    {
        let new = version(&corrected(10 * number), 12, has_parity);
        let folder = copied_over(&old, &new);
        fs::remove_file(folder.path().join(&new[lost].0)).unwrap();
        assert_eq!(read(folder.path()).ok(), has_parity.then(|| corrected(10 * number)));
        // Only what is left of the manifest now tells of the corrected shard.
        flip(&folder.path().join("manifest.json"), 20);
        assert_eq!(read(folder.path()).ok(), has_parity.then(|| corrected(10 * number)));
        assert_eq!(restore(folder.path()).restored.len(), if has_parity { 2 } else { 0 });
    }
}

#[test]
fn repair_does_not_join_two_versions() {
    let new = version(&noise(0, 130), 13, false);
    let (folder, output) =
        (copied_over(&version(&noise(0, 120), 12, true), &new), tempdir().unwrap());
    fs::remove_file(folder.path().join("manifest.json")).unwrap();
    let repair =
        |input: &Path| quietly().repair(&[input], &output, |_, _| Ok::<_, recshard::Error>(()));
    assert!(repair(folder.path()).unwrap_err().message().contains("two versions"));
    repair(&folder.path().join("*-of-00013.recs")).unwrap();
    assert!(read(output.path()).unwrap() == noise(0, 130));
}
