//! Any bytes as the key index of a golden dataset.

use std::fs;
use std::path::Path;

use recshard::fields::Value;
use recshard::{Cancel, Digest, OpenOptions};
use twox_hash::XxHash3_64;

use crate::reading::strict;

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/keys-v1");
const PAGE: usize = 4096;
const FOOTER: usize = 72;
/// Record `n` has the id `7 * n`.
const RECORDS: [u64; 5] = [0, 1, 499, 500, 999];

pub fn run(input: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    for file in fs::read_dir(GOLDEN).unwrap().map(|file| file.unwrap()) {
        fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    let file = folder.path().join(format!("recshard.keys-{}", Digest::of(b"id")));
    let forged = reseal(input, &fs::read(&file).unwrap());
    fs::write(&file, input).unwrap();
    assert_eq!(find(folder.path()), RECORDS.map(|number| vec![number]));
    // Forged checksums can hide a record, but cannot make a wrong one match.
    fs::write(&file, forged).unwrap();
    for (found, number) in find(folder.path()).into_iter().zip(RECORDS) {
        assert!(found.is_empty() || found == [number]);
    }
    assert!(strict().validate(&folder, |_, _| {}).unwrap().is_ok());
    OpenOptions::new().threads(1).index_key(&folder, "id", |_, _| {}).unwrap();
}

fn find(folder: &Path) -> Vec<Vec<u64>> {
    let values = RECORDS.map(|number| Value::Int(7 * i128::from(number)));
    let dataset = OpenOptions::new().threads(1).open(folder).unwrap();
    dataset.find_each("id", &values, &Cancel::new()).unwrap()
}

/// `input` with the field of the file `sound`, and with valid checksums.
fn reseal(input: &[u8], sound: &[u8]) -> Vec<u8> {
    let mut file = input.to_vec();
    file.resize(file.len().max(FOOTER), 0);
    let (rest, footer) = file.split_last_chunk_mut::<FOOTER>().unwrap();
    footer[..16].copy_from_slice(&sound[sound.len() - FOOTER..][..16]);
    let word = |at: usize| u64::from_le_bytes(footer[at..][..8].try_into().unwrap());
    let (seed, shards) = (word(0) ^ word(16), word(48) as u32 as usize);
    let (table, pages) = rest.split_at_mut(rest.len().min(24 * shards));
    for (number, page) in (0..).zip(pages.chunks_exact_mut(PAGE)) {
        let (body, checksum) = page.split_at_mut(PAGE - 8);
        let hash = XxHash3_64::oneshot_with_seed(seed.wrapping_add(number), body);
        checksum.copy_from_slice(&hash.to_le_bytes());
    }
    footer[40..48].copy_from_slice(&XxHash3_64::oneshot(table).to_le_bytes());
    let checksum = XxHash3_64::oneshot(&footer[..64]);
    footer[64..].copy_from_slice(&checksum.to_le_bytes());
    file
}
