//! The golden and damaged files, which every language must read as `testdata/conformance.txt` says.

use std::path::Path;

use recshard::{Error, ErrorKind, OpenOptions};

use crate::common::*;

fn tally(records: &Rows) -> String {
    let step = |sum: u32, value: u32| sum.wrapping_mul(31).wrapping_add(value);
    let add = |sum, record: &Vec<u8>| {
        step(record.iter().map(|&byte| byte.into()).fold(sum, step), record.len() as u32 + 1)
    };
    format!("{} {:08x}", records.len(), records.iter().fold(0, add))
}

fn damage(error: &Error) -> String {
    assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
    format!("corrupt {}", Path::new(error.file().unwrap()).file_name().unwrap().display())
}

fn describe(name: &str) -> String {
    let dataset = match OpenOptions::new().on_rebuild(|_| {}).open(testdata(name)) {
        Ok(dataset) => dataset,
        Err(error) => return format!("{name} {}", damage(&error)),
    };
    let get = |number| dataset.get(number).map_err(|error| damage(&error)).ok();
    let (got, mut scanned) = (Rows::from_iter((0..dataset.len()).filter_map(get)), Rows::new());
    let ending = match dataset.iter().try_for_each(|record| record.map(|r| scanned.push(r))) {
        Ok(()) => "end".into(),
        Err(error) => format!("{} {}", damage(&error), error.records().unwrap().start),
    };
    format!("{name} len {} get {} scan {} {ending}", dataset.len(), tally(&got), tally(&scanned))
}

#[test]
fn every_file_reads_as_listed() {
    let listed = std::fs::read_to_string(testdata("conformance.txt")).unwrap();
    let lines = Vec::from_iter(listed.lines().filter(|line| !line.starts_with('#')));
    assert!(lines.len() > 10);
    lines.iter().for_each(|line| assert_eq!(describe(line.split(' ').next().unwrap()), *line));
}
