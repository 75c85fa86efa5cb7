//! Any bytes as the manifest of a folder with two sound shards.

use std::fs;
use std::sync::LazyLock;

use recshard::{Compression, Encoding, WriteOptions};

use crate::reading::{self, strict, tolerant};
use crate::reseal;

const SHARDS: [(&str, &[&str]); 2] = [("a.recs", &["hi", "", "there"]), ("b.recs", &["again"])];

static FILES: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    SHARDS.map(|(_, records)| {
        let options = WriteOptions::new().compression(Compression::None).encoding(Encoding::Text);
        let mut file = Vec::new();
        let mut writer = options.threads(1).create_shard(&mut file).unwrap();
        records.iter().for_each(|record| writer.write(record).unwrap());
        writer.finish().unwrap();
        file
    })
});

pub fn run(input: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    for ((name, _), file) in SHARDS.iter().zip(&*FILES) {
        fs::write(folder.path().join(name), file).unwrap();
    }
    for manifest in [input, &reseal::manifest(input)] {
        fs::write(folder.path().join("manifest.json"), manifest).unwrap();
        let is_valid = strict().validate(&folder, |_, _| {}).is_ok_and(|report| report.is_ok());
        for options in [strict(), tolerant()] {
            let opened = options.open(&folder);
            let shards = opened.iter().flat_map(|dataset| dataset.shards().to_vec());
            let shards: Vec<_> = shards.collect();
            let mut reading = reading::dataset(opened);
            assert!(reading.is_clean() || !is_valid, "{reading:?}");

            let mut first = 0;
            for shard in shards {
                assert!(!shard.name.contains(['/', '\\']), "{shard:?}");
                let written = SHARDS.iter().find(|(name, _)| *name == shard.name);
                let numbers = first..first + shard.records;
                for (number, record) in reading.records.extract_if(numbers, |_, _| true) {
                    assert_eq!(record, written.unwrap().1[(number - first) as usize].as_bytes());
                }
                first += shard.records;
            }
            assert!(reading.records.is_empty(), "{reading:?}");
        }
    }
}
