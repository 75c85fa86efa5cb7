//! Any bytes as the manifest of a saved view, beside two sound datasets.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use recshard::{Dataset, IfExists, OpenOptions, WriteOptions};
use tempfile::TempDir;

use crate::reseal;

/// Only this many records of a view are read, and only if they are this small.
const MAX_RECORDS: usize = 400;
const MAX_RECORD_SIZE: u64 = 1 << 16;

/// A copy of the golden views and their sources.
static ROOT: LazyLock<TempDir> = LazyLock::new(|| {
    let (root, golden) = (
        tempfile::tempdir().unwrap(),
        concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/views-v1"),
    );
    for name in ["left", "right", "joined"] {
        fs::create_dir(root.path().join(name)).unwrap();
        for file in fs::read_dir(Path::new(golden).join(name)).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), root.path().join(name).join(file.file_name())).unwrap();
        }
    }
    root
});

pub fn run(input: &[u8]) {
    // A local view may name any file, and the fuzzer is to stay among its own.
    if memchr::memmem::find(input, b"../..").is_some() || input.contains(&b'\\') {
        return;
    }
    let (folder, again) = (ROOT.path().join("joined"), ROOT.path().join("again"));
    let options = OpenOptions::new().threads(1);
    fs::write(folder.join("manifest.json"), reseal::manifest(input)).unwrap();
    let steps = options.view_steps(&folder);
    let Ok(view) = options.open(&folder) else { return };
    assert!(steps.is_ok());
    if view.record_size() <= MAX_RECORD_SIZE && steps.is_ok_and(|steps| steps.is_some()) {
        view.save(&again, &WriteOptions::new().if_exists(IfExists::Overwrite)).unwrap();
        let saved = options.open(&again).unwrap();
        assert_eq!(
            (saved.identity(), first_records(&saved)),
            (view.identity(), first_records(&view))
        );
    }
}

fn first_records(view: &Dataset) -> Option<Vec<Vec<u8>>> {
    let records = view.iter().take(MAX_RECORDS).collect::<Result<Vec<_>, _>>().ok()?;
    assert_eq!(records.len() as u64, view.len().min(MAX_RECORDS as u64));
    assert_eq!(records.first(), view.get(0).ok().as_ref());
    Some(records)
}
