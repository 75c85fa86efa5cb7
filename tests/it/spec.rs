//! Keeps the worked example and the test vectors of `SPEC.md` true.

use std::path::Path;

use recshard::{Compression, Dataset, Encoding, Epoch, EpochOptions, Mix, WriteOptions, fields};
use serde_json::{Value, from_value, json};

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

/// Holds each row of the table under `heading` against the epoch that `make` makes of its cells.
fn check_vectors(heading: &str, make: impl Fn(&Path, &[Value]) -> Epoch) {
    let (_, rest) = include_str!("../../SPEC.md").split_once(heading).unwrap();
    let table = rest.lines().skip_while(|line| !line.starts_with("|---")).skip(1);
    let rows = Vec::from_iter(table.take_while(|line| line.starts_with('|')));
    assert!(rows.len() >= 3);
    for row in rows {
        let cells = row.trim_matches('|').split('|');
        let cells: Vec<Value> = cells.map(|cell| serde_json::from_str(cell).unwrap()).collect();
        let folder = tempfile::tempdir().unwrap();
        let order = make(folder.path(), &cells).indices(u64::MAX).unwrap();
        let sum: u64 = (0..).zip(&order).map(|(position, number)| position * number).sum();
        assert_eq!(cells[cells.len() - 2..], [json!(order[..6]), json!(sum)], "{row}");
    }
}

fn number(cell: &Value) -> usize {
    cell.as_u64().unwrap() as usize
}

/// A record whose size does not depend on the length of `tokens`.
#[derive(serde::Serialize)]
struct Padded {
    #[serde(serialize_with = "fields::as_array")]
    tokens: Vec<u8>,
    #[serde(serialize_with = "fields::as_array")]
    padding: Vec<u8>,
}

/// Equal shards, with chunks of 10 records. The field `tokens` has the lengths of the vectors.
fn even_dataset(path: &Path, len: usize, shards: usize) -> Dataset {
    let record = |number: usize| {
        let length = 7 * number % 31;
        fields::to_record(&Padded { tokens: vec![0; length], padding: vec![0; 31 - length] })
    };
    let records = Vec::from_iter((0..len).map(|number| record(number).unwrap()));
    let options = WriteOptions::new().compression(Compression::None).encoding(Encoding::Fields);
    let options = options.sync(false).shards(shards).chunk_size(10 * (records[0].len() + 8));
    write(&options, path, &records)
}

fn vector_options(lanes: &Value, window: &Value) -> EpochOptions {
    let mut options = EpochOptions::new().seed(42).epoch(7);
    if lanes != 0 {
        options = options.lanes(number(lanes) as u32);
    }
    if window != 0 {
        options = options.window(number(window) as u32);
    }
    options
}

#[test]
fn lanes_give_their_vectors() {
    check_vectors("### Lanes", |path, cells| {
        let dataset = even_dataset(path, number(&cells[0]), number(&cells[1]));
        dataset.epoch(&vector_options(&cells[2], &cells[3])).unwrap()
    });
}

#[test]
fn mixes_give_their_vectors() {
    check_vectors("### Mixes", |path, cells| {
        let source = |len: &Value| even_dataset(&path.join(len.to_string()), number(len), 1);
        let mut mix = Mix::new(cells[0].as_array().unwrap().iter().map(source)).unwrap();
        for (position, weights) in from_value::<Vec<(u64, Vec<f64>)>>(cells[1].clone()).unwrap() {
            mix = mix.weights(position, &weights).unwrap();
        }
        let mix = mix.length(number(&cells[2]) as u64).unwrap();
        mix.epoch(&vector_options(&cells[3], &cells[4])).unwrap()
    });
}

#[test]
fn grouping_gives_its_vectors() {
    check_vectors("### Grouping by length", |path, cells| {
        let options =
            vector_options(&cells[2], &json!(0)).by_length("tokens", number(&cells[1]) as u32);
        even_dataset(path, number(&cells[0]), 1).epoch(&options).unwrap()
    });
}
