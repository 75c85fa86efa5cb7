use recshard::{Compression, WriteOptions};
use tempfile::tempdir;

use crate::common::*;

fn shuffled(options: WriteOptions, records: &[Vec<u8>]) -> Rows {
    let folder = tempdir().unwrap();
    scan(&write(&options.compression(Compression::None).sync(false), folder.path(), records))
}

#[test]
fn the_order_depends_on_the_seed_and_not_on_memory_or_shards() {
    let mut records = records(50_000);
    records.insert(9, vec![7; 2 << 20]);
    let mut in_memory = shuffled(WriteOptions::new().shuffle(1), &records);
    assert!(
        in_memory
            == shuffled(WriteOptions::new().shuffle(1).shuffle_memory(1 << 20).shards(3), &records)
    );
    assert!(
        in_memory != shuffled(WriteOptions::new().shuffle(2), &records) && in_memory != records
    );
    in_memory.sort();
    records.sort();
    assert!(in_memory == records);
}

#[test]
fn every_part_of_the_input_reaches_every_part_of_the_output() {
    let tenths: Rows = (0..100_000).map(|number| vec![(number / 10_000) as u8]).collect();
    let mut cells = [[0.0; 10]; 10];
    for (place, record) in
        shuffled(WriteOptions::new().shuffle(0).shuffle_memory(1 << 20), &tenths).iter().enumerate()
    {
        cells[place / 10_000][usize::from(record[0])] += 1.0;
    }
    // With 81 degrees of freedom, a uniform shuffle lands in this range 999 times in 1,000.
    let chi_square: f64 =
        cells.as_flattened().iter().map(|count| (count - 1000.0_f64).powi(2) / 1000.0).sum();
    assert!((45.0..130.0).contains(&chi_square), "{chi_square}");
}
