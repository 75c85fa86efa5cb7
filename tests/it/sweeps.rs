//! Every flipped bit and every cut of a small shard, for each codec and layout.

use std::thread;

use crate::anatomy::{self, HEADER, SOLID};
use crate::common::*;
use crate::read_helpers::Victim;

fn for_each_layout(sweep: impl Fn(&str, Victim) + Sync) {
    // Two chunks, with an empty record, a raw one and ones that compress.
    let records = [b"ab".repeat(20), vec![], record(7), b"xyz".repeat(15), b"end".to_vec()];
    thread::scope(|scope| {
        for (name, options) in layouts() {
            let (victim, sweep) = (Victim::new(&options.chunk_size(80), records.to_vec()), &sweep);
            assert_eq!(anatomy::data_chunks(&victim.shard).len(), 2);
            scope.spawn(move || sweep(&name, victim));
        }
    });
}

#[test]
fn a_flipped_bit_costs_only_the_records_that_depend_on_it() {
    for_each_layout(|name, victim| {
        let (chunks, mut harmless) = (anatomy::data_chunks(&victim.shard), 0);
        for bit in 0..victim.shard.len() * 8 {
            let mut damaged = victim.shard.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            let (lost, exposed) = (victim.lost(&damaged), anatomy::records_at(&chunks, bit / 8));
            assert!(name.starts_with("solid") || lost.len() <= 2);
            // Compressed data has bits that do not affect what it decodes to.
            if lost.is_empty()
                && !exposed.is_empty()
                && ["direct-zstd", "direct-snappy"].contains(&name)
            {
                harmless += 1;
            } else {
                assert_eq!(lost, exposed, "{name}, bit {bit}");
            }
        }
        assert!(harmless < 40, "{name}: {harmless}");
        println!(
            "{name}: {} flips, {harmless} of them in a record that stayed intact",
            victim.shard.len() * 8
        );
    });
}

#[test]
fn a_cut_costs_only_the_records_that_it_reaches() {
    for_each_layout(|name, victim| {
        let chunks = anatomy::data_chunks(&victim.shard);
        for len in 0..victim.shard.len() {
            let is_cut = |chunk: &anatomy::Chunk, i: usize| match chunk.kind {
                SOLID => len < chunk.end,
                _ if chunk.stored[i].is_empty() => len < chunk.at + HEADER + 8 * (i + 1),
                _ => len < chunk.stored[i].end,
            };
            let cut = chunks
                .iter()
                .flat_map(|c| c.records.clone().filter(move |n| is_cut(c, n - c.records.start)));
            assert_eq!(
                victim.lost(&victim.shard[..len]),
                cut.collect::<Vec<_>>(),
                "{name}, cut to {len}"
            );
        }
    });
}

#[test]
fn every_flip_and_cut_of_a_manifest_is_noticed() {
    let victim = Victim::new(&recshard::WriteOptions::new(), records(3));
    let path = victim.file.with_file_name("manifest.json");
    let manifest = std::fs::read(&path).unwrap();
    let flips = (0..manifest.len() * 8).map(|bit| {
        let mut damaged = manifest.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        damaged
    });
    for damaged in flips.chain((0..manifest.len()).map(|len| manifest[..len].to_vec())) {
        std::fs::write(&path, damaged).unwrap();
        let error = recshard::Dataset::open(&path).unwrap_err();
        assert_eq!((error.kind(), error.file()), (recshard::ErrorKind::Corrupt, path.to_str()));
        let report = recshard::OpenOptions::new().validate(&path, |_, _| {}).unwrap();
        assert_eq!((report.problems.len(), report.records, report.lost_records), (1, 3, 0));
    }
}
