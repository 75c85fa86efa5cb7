//! Any bytes as the parity of the golden dataset, which has lost its first shard.

use std::fs;
use std::path::Path;

use recshard::Dataset;
use twox_hash::XxHash3_64;

use crate::reading::strict;

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/parity-v1");
const HEADER: usize = 64;

pub fn run(input: &[u8]) {
    let golden = Dataset::open(GOLDEN).unwrap();
    let mut resealed = input.to_vec();
    resealed.resize(input.len().max(HEADER), 0);
    let packed = u32::from_le_bytes(resealed[44..48].try_into().unwrap()) as usize;
    for (covered, at) in [(HEADER..resealed.len().min(HEADER + packed), 48), (0..56, 56)] {
        let checksum = XxHash3_64::oneshot(&resealed[covered]).to_le_bytes();
        resealed[at..at + 8].copy_from_slice(&checksum);
    }
    let id = u64::from_le_bytes(resealed[56..HEADER].try_into().unwrap());
    for part in [input, &resealed] {
        let folder = tempfile::tempdir().unwrap();
        for name in golden.shards()[1..].iter().map(|shard| &*shard.name).chain(["manifest.json"]) {
            fs::copy(Path::new(GOLDEN).join(name), folder.path().join(name)).unwrap();
        }
        fs::write(folder.path().join(format!(".parity-{id:016x}-0")), part).unwrap();
        fs::write(folder.path().join(".parity-list"), &part[..part.len().min(2 * HEADER)]).unwrap();
        check(folder.path(), &golden);
    }
}

fn check(folder: &Path, golden: &Dataset) {
    let dataset = strict().on_rebuild(|_| {}).open(folder).unwrap();
    let _ = dataset.protection();
    if let Ok(record) = dataset.get(1) {
        assert_eq!(record, golden.get(1).unwrap());
    }
    assert!(!strict().validate(folder, |_, _| {}).unwrap().is_ok());
    let _ = strict().restore(folder, |_, _| {});
    for shard in golden.shards() {
        if let Ok(bytes) = fs::read(folder.join(&shard.name)) {
            assert!(bytes == fs::read(Path::new(GOLDEN).join(&shard.name)).unwrap());
        }
    }
}
