//! A view streams as batches, which a writer stores again.

use std::path::Path;

use arrow_array::RecordBatchReader;
use recshard::{Compression, Dataset, Encoding, ErrorKind, WriteOptions};
use recshard_arrow::{ViewReader, encoding_of, write};

fn options() -> WriteOptions {
    WriteOptions::new().sync(false).compression(Compression::None)
}

fn store(path: &Path, options: WriteOptions, records: &[&[u8]]) -> Dataset {
    let mut writer = options.create(path).unwrap();
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.finish().unwrap();
    Dataset::open(path).unwrap()
}

fn copy(dataset: &Dataset, path: &Path) -> recshard::Result<Dataset> {
    let batches = ViewReader::new(&dataset)?;
    let mut writer = options().encoding(encoding_of(&batches.schema())).create(path)?;
    write(&mut writer, batches)?;
    writer.finish()?;
    Dataset::open(path)
}

#[test]
fn a_copy_keeps_the_encoding_and_damage_keeps_its_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("text");
    let dataset = store(&path, options().encoding(Encoding::Text), &[b"first", b"second"]);
    let same = copy(&dataset, &folder.path().join("same")).unwrap();
    assert_eq!((same.encoding(), same.digest()), (Encoding::Text, dataset.digest()));

    let shard = path.join("data-00000-of-00001.recs");
    let mut bytes = std::fs::read(&shard).unwrap();
    let place = bytes.windows(6).position(|window| window == b"second").unwrap();
    bytes[place] ^= 1;
    std::fs::write(&shard, bytes).unwrap();
    let error = copy(&Dataset::open(&path).unwrap(), &folder.path().join("other")).unwrap_err();
    assert_eq!((error.kind(), error.file()), (ErrorKind::Corrupt, shard.to_str()));
}

#[test]
fn a_large_run_of_records_is_cut_into_batches() {
    let (folder, record) = (tempfile::tempdir().unwrap(), vec![7; 22 << 20]);
    let repeated = store(folder.path(), options(), &[&record]).select(vec![0; 3]).unwrap();
    let rows = ViewReader::new(&repeated).unwrap().map(|batch| batch.unwrap().num_rows());
    assert_eq!(Vec::from_iter(rows), [2, 1]);
}
