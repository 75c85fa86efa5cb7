//! Repair of whole datasets. The sweeps cover damage within a shard.

use std::fs;
use std::path::Path;

use recshard::{
    Compression, Dataset, Encoding, ErrorKind, IfExists, OpenOptions, Result, WriteOptions,
};
use tempfile::tempdir;

use crate::common::*;

/// What repair saves from `input`, and each gap as (first record, count, open-ended).
fn repair(input: &Path) -> (Rows, Vec<(u64, u64, bool)>) {
    let (output, before) = (tempdir().unwrap(), files_in(input));
    let repaired =
        OpenOptions::new().repair(&[input], &output, |_, _| Result::<()>::Ok(())).unwrap();
    assert_eq!(files_in(input), before);
    let gaps = repaired.gaps.iter().map(|gap| (gap.records.start, gap.lost(), gap.open_ended));
    (scan(&Dataset::open(&output).unwrap()), gaps.collect())
}

#[test]
fn a_whole_dataset_is_written_again_as_it_was() {
    let (input, output) = (tempdir().unwrap(), tempdir().unwrap());
    let options = WriteOptions::new().shards(3).solid(true).compression(Compression::Snappy);
    write(&options.encoding(Encoding::Text).metadata("k", "v"), input.path(), &records(30));
    OpenOptions::new().repair(&[&input], &output, |_, _| Result::<()>::Ok(())).unwrap();
    assert_eq!(files_in(output.path()), files_in(input.path()));
}

#[test]
fn missing_shards_are_counted_and_swapped_ones_found() {
    let folder = tempdir().unwrap();
    let (path, all) = (folder.path(), records(40));
    let dataset = write(&WriteOptions::new().shards(4), path, &all);
    let [a, b, _, d] = [0, 1, 2, 3].map(|shard| path.join(&dataset.shards()[shard].name));
    fs::remove_file(&b).unwrap();
    let rest = [&all[..10], &all[20..]].concat();
    for (from, to) in [(&a, &b), (&d, &a), (&b, &d)] {
        fs::rename(from, to).unwrap();
    }
    assert_eq!(repair(path), (rest, vec![(10, 10, false)]));
}

#[test]
fn a_lost_manifest_costs_nothing_but_hides_how_large_a_missing_shard_was() {
    let folder = tempdir().unwrap();
    let (path, all) = (folder.path(), records(40));
    write(&WriteOptions::new().shards(3), path, &all[..30]);
    write(&WriteOptions::new().name("added").if_exists(IfExists::Append), path, &all[30..]);
    fs::write(path.join("manifest.json"), "{").unwrap();
    assert_eq!(repair(path), (all.clone(), vec![]));
    fs::remove_file(path.join("manifest.json")).unwrap();
    fs::remove_file(path.join("data-00001-of-00003.recs")).unwrap();
    assert_eq!(repair(path), ([&all[..10], &all[20..]].concat(), vec![(10, 0, true)]));
}

#[test]
fn what_a_killed_writer_had_flushed_is_saved() {
    for written in [20, 25] {
        let folder = tempdir().unwrap();
        let mut writer =
            WriteOptions::new().shards(4).expected_records(40).create(&folder).unwrap();
        records(written).iter().for_each(|record| writer.write(record).unwrap());
        writer.flush().unwrap();
        std::mem::forget(writer);
        assert_eq!(repair(folder.path()), (records(written), vec![(written as u64, 0, true)]));

        let error = OpenOptions::new()
            .repair(&[&folder], &folder, |_, _| Result::<()>::Ok(()))
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    }
}
