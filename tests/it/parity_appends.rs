//! A protected dataset stays protected as it grows, at a cost in proportion to what is appended.

use std::fs;
use std::path::Path;

use recshard::IfExists;
use tempfile::tempdir;

use crate::common::*;
use crate::parity::*;

fn append(folder: &Path, shards: usize, rows: &Rows) {
    let mut writer = plain(shards).if_exists(IfExists::Append).create(folder).unwrap();
    rows.iter().for_each(|row| writer.write(row).unwrap());
    writer.finish().unwrap();
}

#[test]
fn many_appends_take_room_in_proportion_and_any_file_comes_back() {
    let (folder, mut rows, mut sizes) = (tempdir().unwrap(), noise(0, 1), Vec::new());
    let path = folder.path();
    append(path, 1, &rows);
    protect(path, "10%").unwrap();
    for number in 1..64 {
        rows.extend(noise(number, 1));
        append(path, 1, &noise(number, 1));
        let parity = parity_in(path);
        assert!(parity.len() <= 4 * 6 + 1, "{} files after {number} appends", parity.len());
        sizes.push(parity.iter().map(|(_, bytes)| bytes.len()).sum::<usize>());
    }
    assert!(sizes[62] < 4 * sizes[14], "{sizes:?}");
    let (original, report) = (files_in(path), validate(path));
    assert!(report.restorable && report.is_ok() && report.parity_warnings.is_empty());
    protect(path, "10%").unwrap();
    for (name, _) in original.iter().step_by(7).chain(&original[64..65]) {
        fs::remove_file(path.join(name)).unwrap();
        assert!(scan(&quietly().open(path).unwrap()) == rows, "{name}");
        assert!(restore(path).unrestored.is_empty() && files_in(path) == original, "{name}");
    }
}

#[test]
fn a_reader_goes_on_healing_after_its_parity_has_been_replaced() {
    let folder = tempdir().unwrap();
    let shards = protected(folder.path(), 20);
    let dataset = quietly().skip_damaged(true).open(&folder).unwrap();
    // The reader finds the parity here, and opens none of its parts since no block is rebuilt.
    let bytes = fs::read(&shards[0]).unwrap();
    fs::rename(&shards[0], folder.path().join("renamed.recs")).unwrap();
    assert_eq!(dataset.get(0).unwrap(), noise(0, 1)[0]);
    fs::write(&shards[0], bytes).unwrap();
    fs::remove_file(folder.path().join("renamed.recs")).unwrap();

    append(folder.path(), 60, &noise(1, 1200));
    fs::remove_file(&shards[7]).unwrap();
    assert!(scan(&dataset) == noise(0, 400));
    // Windows lists a deleted file for as long as it is open.
    drop(dataset);
    assert_eq!(parity_in(folder.path()).len(), 5);
}

#[test]
fn an_append_that_cannot_extend_the_parity_leaves_the_old_and_says_so() {
    let folder = tempdir().unwrap();
    let (path, shards) = (folder.path(), protected(folder.path(), 20));
    fs::remove_file(&shards[3]).unwrap();
    append(path, 1, &noise(1, 20));
    let report = validate(path);
    assert!(report.restorable && report.parity_warnings[0].message().contains("1 of 21 shards"));
    assert_eq!(restore(path).restored.len(), 1);
    assert!(protect(path, "10%").unwrap().unprotected.is_empty());
}
