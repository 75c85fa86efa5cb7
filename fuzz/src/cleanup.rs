//! Any bytes as the note of an interrupted delete, which the next delete acts on.

use std::fs;

use recshard::{Dataset, DeleteOptions, Digest, WriteOptions};

use crate::reading::strict;

const RECORDS: [&[u8]; 3] = [b"hi", b"", b"there"];

pub fn run(input: &[u8]) {
    let covered = &input[..input.len().saturating_sub(33)];
    let resealed = [covered, format!("{}\n", Digest::of(covered)).as_bytes()].concat();
    for note in [input, &resealed] {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("set");
        let options = WriteOptions::new().shards(2).threads(1).sync(false);
        let mut writer = options.create(&folder).unwrap();
        RECORDS.iter().for_each(|record| writer.write(record).unwrap());
        writer.finish().unwrap();
        let others = [root.path().join("a.recs"), folder.join("README.md")];
        others.iter().for_each(|file| fs::write(file, "mine").unwrap());
        fs::write(folder.join(".recshard-cleanup-0"), note).unwrap();

        let none = |_: &Dataset| Ok::<_, recshard::Error>(Vec::new());
        assert!(strict().delete(&folder, &DeleteOptions::new(), none, |_, _| {}).is_err());
        let records = strict().open(&folder).unwrap().iter().map(Result::unwrap);
        assert!(records.eq(RECORDS));
        assert!(others.iter().all(|file| file.exists()));
    }
}
