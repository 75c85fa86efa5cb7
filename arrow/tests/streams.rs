//! A view streams as batches, which a writer stores again.

use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{RecordBatch, RecordBatchReader};
use recshard::fields::{MapBuilder, Value};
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
    let batches = ViewReader::new(dataset)?;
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
fn large_records_do_not_share_a_batch() {
    let (folder, record) = (tempfile::tempdir().unwrap(), vec![7; 22 << 20]);
    let repeated = store(folder.path(), options(), &[&record]).select(vec![0; 3]).unwrap();
    let rows = ViewReader::new(&repeated).unwrap().map(|batch| batch.unwrap().num_rows());
    assert_eq!(Vec::from_iter(rows), [1, 1, 1]);
}

#[test]
fn a_solid_chunk_whose_columns_are_large_is_cut_into_batches() {
    // Only the first record has the other fields, but their nulls take 8,000 bytes in every row.
    let folder = tempfile::tempdir().unwrap();
    let options = options().encoding(Encoding::Fields).solid(true);
    let mut writer = options.shards(1).create(&folder).unwrap();
    for id in 0..5000 {
        let mut record = MapBuilder::new();
        record.insert("id", Value::Int(id)).unwrap();
        for other in 0..if id == 0 { 1000 } else { 0 } {
            record.insert(&other.to_string(), Value::Int(1)).unwrap();
        }
        writer.write(record.finish().unwrap().as_record()).unwrap();
    }
    writer.finish().unwrap();
    let ids = |batch: RecordBatch| batch["id"].as_primitive::<Int64Type>().values().to_vec();
    let batches = ViewReader::new(&Dataset::open(&folder).unwrap()).unwrap();
    let batches = Vec::from_iter(batches.map(|batch| ids(batch.unwrap())));
    assert_eq!(batches.len(), 3);
    assert_eq!(batches.concat(), Vec::from_iter(0..5000));
}
