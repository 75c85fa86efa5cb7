//! Keeps the worked example of `SPEC.md` true.

use recshard::{Compression, Encoding, WriteOptions};

use crate::common::*;

/// The contents of the first code block that opens with `fence`.
fn block(fence: &str) -> &'static str {
    let (_, rest) = include_str!("../../SPEC.md").split_once(fence).unwrap();
    rest.split_once("```").unwrap().0
}

#[test]
fn the_worked_example_is_what_the_writer_writes() {
    let mut shown = Vec::new();
    for line in block("```hexdump\n").lines().filter(|line| line.contains('|')) {
        let mut columns = line.split('|');
        assert_eq!(columns.next().unwrap().trim().parse::<usize>().unwrap(), shown.len(), "{line}");
        let bytes = columns.next().unwrap().split_whitespace();
        shown.extend(bytes.map(|byte| u8::from_str_radix(byte, 16).unwrap()));
    }
    let folder = tempfile::tempdir().unwrap();
    let options = WriteOptions::new().compression(Compression::None).encoding(Encoding::Text);
    write(&options, folder.path(), &[b"hi".to_vec(), vec![], b"there".to_vec()]);
    let files = files_in(folder.path());
    assert_eq!(files[0], ("data-00000-of-00001.recs".to_owned(), shown));
    assert_eq!(files[1].1, block("```json\n").as_bytes());
}
