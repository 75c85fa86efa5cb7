//! Sharding, publishing and the ways to open.

use std::fs;

use recshard::{Compression, Dataset, ErrorKind, IfExists, OpenOptions, WriteOptions};
use tempfile::tempdir;

use crate::common::*;

fn counts(dataset: &Dataset) -> Vec<u64> {
    dataset.shards().iter().map(|shard| shard.records).collect()
}

fn names(folder: &std::path::Path) -> Vec<String> {
    files_in(folder).into_iter().map(|(name, _)| name).collect()
}

#[test]
fn shard_counts_differ_by_at_most_one() {
    for (total, expected) in
        [(404, vec![135, 135, 134]), (2, vec![1, 1, 0, 0]), (0, vec![0, 0]), (6, vec![3, 3])]
    {
        let folder = tempdir().unwrap();
        let dataset =
            write(&WriteOptions::new().shards(expected.len()), folder.path(), &records(total));
        assert_eq!(counts(&dataset), expected);
        assert_holds(folder.path(), &records(total));
    }
}

#[test]
fn shards_stay_under_their_size() {
    let folder = tempdir().unwrap();
    let options = WriteOptions::new().compression(Compression::None).shard_size(20_000).sync(false);
    let dataset = write(&options, folder.path(), &records(3000));
    let (last, full) = dataset.shards().split_last().unwrap();
    assert!(full.len() > 5 && last.bytes <= 20_000);
    for shard in full {
        assert!((16_000..=20_000).contains(&shard.bytes));
        assert_eq!(fs::metadata(folder.path().join(&shard.name)).unwrap().len(), shard.bytes);
    }
    assert_holds(folder.path(), &records(3000));
}

#[test]
fn a_wrong_expected_count_publishes_nothing() {
    for written in [2, 4] {
        let folder = tempdir().unwrap();
        let mut writer =
            WriteOptions::new().shards(2).expected_records(3).create(folder.path()).unwrap();
        let failed = records(written).iter().any(|record| writer.write(record).is_err());
        assert_eq!(failed, written > 3);
        assert_eq!(writer.finish().unwrap_err().kind(), ErrorKind::InvalidArgument);
        assert!(names(folder.path()).is_empty());
    }
}

#[test]
fn only_finish_publishes() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a/b");
    let mut writer = WriteOptions::new().chunk_size(100).create(&path).unwrap();
    records(50).iter().for_each(|record| writer.write(record).unwrap());
    writer.flush().unwrap();
    assert_eq!(Dataset::open(&path).unwrap_err().kind(), ErrorKind::Corrupt);
    drop(writer);
    assert!(names(folder.path()).is_empty());
}

#[test]
fn an_existing_dataset_is_kept_replaced_or_extended_as_asked() {
    let folder = tempdir().unwrap();
    let (path, all) = (folder.path(), records(30));
    fs::write(path.join("notes.txt"), "mine").unwrap();
    let old = write(&WriteOptions::new().shards(2), path, &all[20..]);
    assert_eq!(WriteOptions::new().create(path).err().unwrap().kind(), ErrorKind::AlreadyExists);

    let first = write(&WriteOptions::new().if_exists(IfExists::Overwrite), path, &all[..10]);
    assert_eq!(names(path), ["data.1-00000-of-00001.recs", "manifest.json", "notes.txt"]);
    assert_eq!(old.get(0).unwrap_err().kind(), ErrorKind::Changed);

    write(&WriteOptions::new().if_exists(IfExists::Append).shards(2), path, &all[10..]);
    assert_holds(path, &all);
    assert_eq!(scan(&first), all[..10]);
    assert_eq!(scan(&Dataset::open(path.join("*.recs")).unwrap()), all);
}

#[test]
fn shards_that_lost_their_manifest_and_other_manifests_are_not_overwritten() {
    let folder = tempdir().unwrap();
    let manifest = folder.path().join("manifest.json");
    write(&WriteOptions::new(), folder.path(), &records(3));
    fs::remove_file(&manifest).unwrap();
    assert_eq!(
        WriteOptions::new().create(folder.path()).err().unwrap().kind(),
        ErrorKind::AlreadyExists
    );
    fs::write(&manifest, r#"{"name": "my web app"}"#).unwrap();
    let error =
        WriteOptions::new().if_exists(IfExists::Overwrite).create(folder.path()).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::AlreadyExists);
    assert_eq!(names(folder.path()), ["data-00000-of-00001.recs", "manifest.json"]);
}

#[test]
fn a_missing_swapped_or_cut_shard_is_named() {
    let folder = tempdir().unwrap();
    let dataset = write(&WriteOptions::new().shards(3), folder.path(), &records(30));
    let [a, b, c] = [0, 1, 2].map(|shard| folder.path().join(&dataset.shards()[shard].name));
    assert_eq!(scan(&OpenOptions::new().open_shards([&c, &b, &a]).unwrap())[0], record(20));
    assert_eq!(scan(&Dataset::open(&b).unwrap()), records(20)[10..]);

    let whole = fs::read(&b).unwrap();
    for replacement in [Some(fs::read(&a).unwrap()), Some(whole[..whole.len() - 1].to_vec()), None]
    {
        replacement.map_or_else(|| fs::remove_file(&b), |bytes| fs::write(&b, bytes)).unwrap();
        let dataset = Dataset::open(folder.path()).unwrap();
        let error = dataset.iter().find_map(Result::err).unwrap();
        assert_eq!(
            (error.kind(), error.file(), error.records()),
            (ErrorKind::Corrupt, b.to_str(), Some(10..20))
        );
        assert_eq!(dataset.get(29).unwrap(), record(29));
    }
    assert_eq!(Dataset::open(folder.path().join("*.recs")).unwrap_err().file(), b.to_str());
    assert_eq!(OpenOptions::new().open_shards([&a, &c]).unwrap_err().file(), b.to_str());
}

#[test]
fn numbers_beyond_the_end_are_errors() {
    let folder = tempdir().unwrap();
    let dataset = write(&WriteOptions::new(), folder.path(), &records(3));
    assert_eq!(dataset.get(3).unwrap_err().kind(), ErrorKind::OutOfRange);
    assert_eq!(dataset.get_batch(&[0, u64::MAX]).unwrap_err().kind(), ErrorKind::OutOfRange);
    assert_eq!(dataset.range(1..=3).err().unwrap().kind(), ErrorKind::OutOfRange);
    assert_eq!(dataset.range(3..).unwrap().count(), 0);
}

#[test]
fn threads_share_one_dataset() {
    let folder = tempdir().unwrap();
    let options = WriteOptions::new().shards(300).sync(false).metadata("origin", "test");
    let dataset = write(&options, folder.path(), &records(900));
    assert_eq!(dataset.metadata().unwrap()["origin"], b"test");
    let read = |seed, dataset: Dataset| {
        let mut random = Random::new(seed);
        (0..2000).map(|_| random.below(900)).all(|n| dataset.get(n as u64).unwrap() == record(n))
    };
    let threads = [1, 2, 3]
        .map(|seed| (seed, dataset.clone()))
        .map(|(s, d)| std::thread::spawn(move || read(s, d)));
    assert!(threads.into_iter().all(|thread| thread.join().unwrap()));
}
