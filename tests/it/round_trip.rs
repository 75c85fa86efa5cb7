use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use recshard::{Compression, Dataset, Encoding, ErrorKind, WriteOptions};
use serde::{Deserialize, Serialize};
use tempfile::tempdir;

use crate::common::*;

fn any_record() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        Just(Vec::new()),
        vec(any::<u8>(), 0..300),
        vec(0..3_u8, 0..3000),
        (0..10_000_usize).prop_map(record),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_records_come_back_by_every_path(
        records in vec(any_record(), 0..80),
        chunk_size in prop_oneof![1..200_usize, 200..20_000_usize],
        shards in 1..5_usize,
    ) {
        let folder = tempdir().unwrap();
        for (name, options) in layouts() {
            let path = folder.path().join(name);
            write(&options.chunk_size(chunk_size).shards(shards), &path, &records);
            assert_holds(&path, &records);
        }
    }
}

#[test]
fn many_records_come_back_by_every_path() {
    let (folder, records) = (tempdir().unwrap(), records(6000));
    for (name, options) in layouts() {
        let path = folder.path().join(name);
        write(&options.chunk_size(60_000).shards(2), &path, &records);
        assert_holds(&path, &records);
    }
}

#[test]
fn bytes_do_not_depend_on_threads_or_spooling() {
    let (folder, records) = (tempdir().unwrap(), records(20_000));
    for (name, options) in layouts() {
        let options = options.chunk_size(20_000).shards(3);
        let ways = [
            options.clone().threads(1),
            options.clone().threads(7),
            options.expected_records(20_000),
        ];
        let outputs = ways.iter().enumerate().map(|(way, options)| {
            let path = folder.path().join(format!("{name}-{way}"));
            write(options, &path, &records);
            files_in(&path)
        });
        let outputs: Vec<_> = outputs.collect();
        assert!(outputs[0] == outputs[1] && outputs[0] == outputs[2], "{name}");
    }
}

#[test]
fn a_dictionary_is_kept_only_when_it_pays() {
    let folder = tempdir().unwrap();
    let uses_dictionary = |name: &str, shards, records: &[Vec<u8>]| {
        let options = WriteOptions::new().shards(shards).sync(false);
        write(&options, &folder.path().join(name), records).chunks(0).unwrap()[0].dictionary
    };
    let mut random = Random::new(1);
    let noise: Rows = (0..5000).map(|_| random.bytes(100)).collect();
    assert!(uses_dictionary("alike", 1, &records(5000)));
    assert!(!uses_dictionary("noise", 1, &noise));
    assert!(!uses_dictionary("tiny shards", 1000, &records(5000)));
}

#[test]
fn compression_names_parse() {
    assert_eq!("zstd:-3".parse::<Compression>().unwrap(), Compression::Zstd(-3));
    assert_eq!("zstd".parse::<Compression>().unwrap(), Compression::default());
    for wrong in ["gzip", "zstd:", "zstd:23", "snappy:1"] {
        assert_eq!(wrong.parse::<Compression>().unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
}

#[test]
fn serde_values_come_back_and_a_wrong_type_is_an_error() {
    #[derive(Serialize, Deserialize, PartialEq, Debug)]
    struct Sample {
        label: u8,
        pixels: Vec<f32>,
    }
    let folder = tempdir().unwrap();
    let sample = |label| Sample { label, pixels: vec![f32::from(label); 3] };
    let mut writer =
        WriteOptions::new().encoding(Encoding::Postcard).create(folder.path()).unwrap();
    (0..5).for_each(|label| writer.write_value(&sample(label)).unwrap());
    writer.finish().unwrap();

    let dataset = Dataset::open(folder.path()).unwrap();
    assert_eq!(dataset.encoding(), Encoding::Postcard);
    assert_eq!(dataset.get_value::<Sample>(3).unwrap(), sample(3));
    assert_eq!(dataset.range(4..).unwrap().next_value().unwrap(), Some(sample(4)));
    let error = dataset.get_value::<u8>(2).unwrap_err();
    assert_eq!((error.kind(), error.records()), (ErrorKind::InvalidRecord, Some(2..3)));
}
