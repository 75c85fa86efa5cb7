//! The visible names of parity and length indexes, and the hidden ones of earlier releases.

use std::fs;
use std::path::Path;

use recshard::{Dataset, IfExists, OpenOptions};
use tempfile::{TempDir, tempdir};

use crate::common::*;
use crate::parity::*;

fn copy_of(golden: &str) -> TempDir {
    let folder = tempdir().unwrap();
    put(folder.path(), &files_in(&testdata(golden)));
    folder
}

/// Copies what `cp folder/* copy/` does.
fn visible_copy(folder: &Path) -> TempDir {
    let (copy, mut files) = (tempdir().unwrap(), files_in(folder));
    files.retain(|(name, _)| !name.starts_with('.'));
    put(copy.path(), &files);
    copy
}

#[test]
fn protect_or_an_append_makes_hidden_parity_visible() {
    for is_appended in [false, true] {
        let (folder, mut rows) = (copy_of("parity-v1"), records(800));
        let share = Dataset::open(&folder).unwrap().protection().unwrap().unwrap().share;
        if is_appended {
            rows.extend(records(100));
            write(&plain(1).if_exists(IfExists::Append), folder.path(), &records(100));
        } else {
            protect(folder.path(), &share.to_string()).unwrap();
        }
        let copy = visible_copy(folder.path());
        assert!(files_in(copy.path()) == files_in(folder.path()));
        fs::remove_file(copy.path().join("data-00001-of-00002.recs")).unwrap();
        let dataset = quietly().open(&copy).unwrap();
        assert!(scan(&dataset) == rows && dataset.protection().unwrap().unwrap().share == share);
    }
}

#[test]
fn index_makes_a_hidden_index_visible_with_no_scan() {
    let folder = copy_of("lengths-v1");
    let indexed = OpenOptions::new().index_lengths(&folder, "tokens", |_, _| {}).unwrap();
    assert_eq!(indexed.scanned_shards, 0);
    assert!(files_in(folder.path()) == files_in(&testdata("lengths-visible")));

    let copy = visible_copy(folder.path());
    fs::remove_file(copy.path().join("data-00000-of-00002.recs")).unwrap();
    let lengths = Dataset::open(&copy).unwrap().lengths("tokens").unwrap();
    assert_eq!(lengths, Vec::from_iter((0..40).map(|number| number * number % 150)));
}

#[test]
fn an_overwrite_deletes_side_files_of_either_form_and_nothing_that_resembles_them() {
    let others = ["recshard.parity-notes", "recshard.lengths-1-2"].map(|n| (n.to_owned(), vec![1]));
    for golden in ["parity-v1", "parity-v2", "lengths-v1", "lengths-visible"] {
        let folder = copy_of(golden);
        put(folder.path(), &others);
        let options = plain(1).name("recshard.parity-list").if_exists(IfExists::Overwrite);
        write(&options, folder.path(), &records(10));
        assert_eq!(files_in(folder.path()).len(), 4, "{golden}");
        protect(folder.path(), "100%").unwrap();
        assert_holds(folder.path(), &records(10));
        assert!(others.iter().all(|other| files_in(folder.path()).contains(other)));
    }
}

#[test]
fn a_pattern_or_a_list_of_all_files_means_the_shards() {
    for (golden, count) in [("parity-v2", 800), ("lengths-visible", 40)] {
        let folder = testdata(golden);
        assert_eq!(Dataset::open(folder.join("*")).unwrap().len(), count);
        let paths = Vec::from_iter(files_in(&folder).iter().map(|(name, _)| folder.join(name)));
        let report = OpenOptions::new().validate_shards(&paths, |_, _| {}).unwrap();
        assert!(report.is_ok() && report.records == count);
    }
}
