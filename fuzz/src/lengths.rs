//! Any bytes as a side file of lengths, sizes or keys, beside a golden dataset.

use std::fmt::Debug;
use std::fs;
use std::path::Path;

use recshard::{BatchPlan, Dataset, EpochOptions, PackOptions, Result};
use twox_hash::XxHash3_64;

use crate::reading::strict;

const TESTDATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata");
const HEADER: usize = 64;
const ENTRY: usize = 24;

pub fn run(input: &[u8]) {
    match input.get(8) {
        Some(2) => replace_each_side_file("lengths-v2", input, plan_batches),
        _ => replace_each_side_file("lengths-v1", input, read_packs),
    }
}

fn replace_each_side_file<T: Debug + PartialEq>(
    golden: &str,
    input: &[u8],
    read: fn(&Path) -> Result<T>,
) {
    let (folder, mut side_files) = (tempfile::tempdir().unwrap(), Vec::new());
    for file in fs::read_dir(Path::new(TESTDATA).join(golden)).unwrap().map(|file| file.unwrap()) {
        let copy = folder.path().join(file.file_name());
        fs::copy(file.path(), &copy).unwrap();
        side_files.extend(file.file_name().to_string_lossy().contains(".lengths-").then_some(copy));
    }
    let expected = read(folder.path()).unwrap();
    for file in side_files {
        let sound = fs::read(&file).unwrap();
        fs::write(&file, input).unwrap();
        assert_eq!(read(folder.path()).unwrap(), expected);
        fs::write(&file, reseal(input, &sound)).unwrap();
        let _ = read(folder.path());
        assert!(strict().validate(&folder, |_, _| {}).unwrap().is_ok());
        fs::write(&file, sound).unwrap();
    }
}

fn read_packs(folder: &Path) -> Result<(Vec<u32>, Vec<Vec<u8>>)> {
    let view = Dataset::open(folder)?;
    let packed = view.slice(3..)?.pack("tokens", 100, &PackOptions::new().separator(0))?;
    packed.split(.., 4)?;
    let indices = Vec::from_iter((0..packed.len()).take(100));
    Ok((view.lengths("tokens")?, packed.get_batch(&indices)?.into_iter().collect()))
}

fn plan_batches(folder: &Path) -> Result<Vec<u64>> {
    let plan = BatchPlan::new().by_length("seconds").budget(100.0).bucket("shape");
    Dataset::open(folder)?.epoch(&EpochOptions::new().plan_batches(plan))?.indices(100)
}

/// `input` with the field and the shard of the file `sound`, and with valid checksums.
fn reseal(input: &[u8], sound: &[u8]) -> Vec<u8> {
    let mut file = input.to_vec();
    file.resize(file.len().max(HEADER), 0);
    file[16..48].copy_from_slice(&sound[16..48]);
    let number = |file: &[u8], at: usize| u32::from_le_bytes(file[at..][..4].try_into().unwrap());
    let hash = |bytes: &[u8]| XxHash3_64::oneshot(bytes).to_le_bytes();
    let entries = (number(&file, 12) as usize).min((file.len() - HEADER) / ENTRY);
    let table = HEADER..HEADER + entries * ENTRY;
    let (is_totals, mut start) = (sound[32..48] == [0; 16], table.end);
    for entry in table.clone().step_by(ENTRY).filter(|_| !is_totals) {
        let end = file.len().min(start + number(&file, entry + 4) as usize);
        let checksum = hash(&file[start..end]);
        file[entry + 16..entry + ENTRY].copy_from_slice(&checksum);
        start = end;
    }
    for (covered, at) in [(table, 48), (0..56, 56)] {
        let checksum = hash(&file[covered]);
        file[at..at + 8].copy_from_slice(&checksum);
    }
    file
}
