//! Larger kinds of damage, each with exactly the records that it costs.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use recshard::{ByteSource, Compression, ErrorKind, OpenOptions, WriteOptions};

use crate::anatomy::{self, Chunk, HEADER, SOLID};
use crate::common::*;
use crate::read_helpers::Victim;

fn raw() -> WriteOptions {
    WriteOptions::new().compression(Compression::None).sync(false)
}

/// Records of 32 bytes that end in their own CRC-32, and so all have the same one.
fn self_checked(seed: u64, count: usize) -> Rows {
    let mut random = Random::new(seed);
    let with_crc = |data: Vec<u8>| [&data[..], &crc32fast::hash(&data).to_le_bytes()].concat();
    (0..count).map(|_| with_crc(random.bytes(28))).collect()
}

fn overwritten(shard: &[u8], range: Range<usize>, from: &[u8]) -> Vec<u8> {
    [&shard[..range.start], &from[range.clone()], &shard[range.end..]].concat()
}

/// The records that depend on a byte that differs.
fn touched(shard: &[u8], damaged: &[u8]) -> Vec<usize> {
    let chunks = anatomy::data_chunks(shard);
    let changed = (0..shard.len()).filter(|&at| shard[at] != damaged[at]);
    let mut records: Vec<_> = changed.flat_map(|at| anatomy::records_at(&chunks, at)).collect();
    records.sort_unstable();
    records.dedup();
    records
}

#[test]
fn a_zeroed_run_costs_the_records_in_it() {
    let mut random = Random::new(1);
    for (name, options) in layouts() {
        let victim = Victim::new(&options.chunk_size(1000), self_checked(1, 100));
        let index = anatomy::chunks(&victim.shard).pop().unwrap();
        for _ in 0..25 {
            let start = random.below(index.at);
            let range = start..index.at.min(start + 8 + random.below(1500));
            let damaged = overwritten(&victim.shard, range.clone(), &vec![0; index.at]);
            assert_eq!(
                victim.lost(&damaged),
                touched(&victim.shard, &damaged),
                "{name}, {range:?}"
            );
        }
    }
}

#[test]
fn a_zeroed_table_gives_no_empty_records() {
    let victim = Victim::new(&raw().chunk_size(1000), self_checked(1, 100));
    let Chunk { at, records, .. } = anatomy::data_chunks(&victim.shard)[1].clone();
    let damaged =
        overwritten(&victim.shard, at + HEADER..at + HEADER + 8 * records.len(), &[0; 9999]);
    assert_eq!(victim.lost(&damaged), Vec::from_iter(records));
}

#[test]
fn a_block_from_a_sibling_shard_gives_none_of_its_records() {
    let mut random = Random::new(2);
    for (name, options) in layouts() {
        // Equal sizes put the sibling's tables, and whole chunks, exactly over ours.
        let options = options.chunk_size(1000);
        let (victim, sibling) = (
            Victim::new(&options, self_checked(1, 600)),
            shard_of(&options, &self_checked(2, 600)),
        );
        let chunks = anatomy::data_chunks(&victim.shard);
        for _ in 0..6 {
            let start = chunks[1].at + random.below(chunks[18].at - chunks[1].at);
            let damaged = overwritten(&victim.shard, start..start + 4096, &sibling);
            assert_eq!(victim.lost(&damaged), touched(&victim.shard, &damaged), "{name}, {start}");
        }
        for chunk in [&chunks[0], &chunks[5]] {
            let damaged = overwritten(&victim.shard, chunk.at..chunk.end, &sibling);
            assert_eq!(victim.lost(&damaged), Vec::from_iter(chunk.records.clone()), "{name}");
        }
        // The sibling's last chunks, index and footer.
        let damaged = overwritten(&victim.shard, chunks[20].at..sibling.len(), &sibling);
        assert_eq!(victim.lost(&damaged), Vec::from_iter(chunks[20].records.start..600), "{name}");
        assert_eq!(victim.lost_with_manifest(&sibling).len(), 600);
        assert_eq!(victim.lost_with_manifest(&sibling[..9000]).len(), 600);
    }
}

#[test]
fn swapped_records_with_equal_crcs_are_noticed() {
    for solid in [false, true] {
        let victim = Victim::new(&raw().solid(solid), self_checked(1, 10));
        let mut damaged = victim.shard.clone();
        let at = damaged.windows(32).position(|bytes| bytes == victim.records[4]).unwrap();
        damaged[at..at + 64].rotate_left(32);
        assert_eq!(crc32fast::hash(&damaged), crc32fast::hash(&victim.shard));
        assert_eq!(victim.lost(&damaged), Vec::from_iter(if solid { 0..10 } else { 4..6 }));
    }
}

#[test]
fn swapped_chunks_are_put_back() {
    for (name, options) in layouts() {
        let victim = Victim::new(&options.chunk_size(1000), records(100));
        let (shard, chunks) = (&victim.shard, anatomy::data_chunks(&victim.shard));
        let (a, b) = (&chunks[1], &chunks[4]);
        let parts = [0..a.at, b.at..b.end, a.end..b.at, a.at..a.end, b.end..shard.len()];
        assert_eq!(victim.lost(&parts.map(|part| &shard[part]).concat()), [0_usize; 0], "{name}");
    }
}

#[test]
fn inserted_or_deleted_bytes_cost_only_where_they_fall() {
    let mut random = Random::new(3);
    for (name, options) in layouts() {
        let victim = Victim::new(&options.chunk_size(1000), self_checked(1, 100));
        let (shard, chunks) = (&victim.shard, anatomy::data_chunks(&victim.shard));
        let chunk = &chunks[random.below(chunks.len())];
        let (inside, expected) = match chunk.kind {
            SOLID => (chunk.at + 200, chunk.records.clone()),
            _ => (chunk.stored[9].start + 9, chunk.records.start + 9..chunk.records.start + 10),
        };
        for (at, expected) in [
            (inside, expected),
            (3, 0..0),
            (40, 0..0),
            (chunk.at + 30, 0..0),
            (shard.len() - 99, 0..0),
        ] {
            let expected = Vec::from_iter(expected);
            for count in [1, 700] {
                let inserted = [&shard[..at], &random.bytes(count), &shard[at..]].concat();
                assert_eq!(victim.lost(&inserted), expected, "{name}, {count} inserted at {at}");
            }
            assert_eq!(
                victim.lost(&[&shard[..at], &shard[at + 5..]].concat()),
                expected,
                "{name}, deleted at {at}"
            );
        }
        let without_chunk = [&shard[..chunk.at], &shard[chunk.end..]].concat();
        assert_eq!(victim.lost(&without_chunk), Vec::from_iter(chunk.records.clone()), "{name}");
        assert_eq!(victim.lost(&[&shard[..], b"\n"].concat()), [0_usize; 0], "{name}");
    }
}

#[test]
fn a_changed_codec_or_size_prefix_gives_no_compressed_bytes() {
    let victim = Victim::new(&WriteOptions::new(), vec![b"ab".repeat(40); 3]);
    let chunk = &anatomy::data_chunks(&victim.shard)[0];
    let zeroed = |at: usize| overwritten(&victim.shard, at..at + 1, &[0; 999]);
    assert_eq!(victim.lost(&zeroed(chunk.stored[1].start)), [1]);
    assert_eq!(victim.lost(&zeroed(chunk.at + 3)), [0_usize; 0]);
}

#[test]
fn one_copy_of_the_dictionary_is_enough_and_a_foreign_one_is_refused() {
    let victim = Victim::new(&WriteOptions::new(), records(600));
    let copies: Vec<Chunk> =
        anatomy::chunks(&victim.shard).into_iter().filter(|c| c.kind == 2).collect();
    let shouted: Rows = records(600).iter().map(|record| record.to_ascii_uppercase()).collect();
    let sibling = shard_of(&WriteOptions::new(), &shouted);
    let foreign = anatomy::chunks(&sibling).into_iter().find(|chunk| chunk.kind == 2).unwrap();
    let replaced = |shard: &[u8], copy: &Chunk| {
        [&shard[..copy.at], &sibling[foreign.at..foreign.end], &shard[copy.end..]].concat()
    };
    let flipped =
        |copy: &Chunk| overwritten(&victim.shard, copy.end - 9..copy.end - 8, &[0xaa; 99_999]);
    for copy in &copies {
        assert_eq!(victim.lost(&replaced(&victim.shard, copy)), [0_usize; 0]);
        assert_eq!(victim.lost(&flipped(copy)), [0_usize; 0]);
    }
    let chunk = &anatomy::data_chunks(&victim.shard)[0];
    let compressed = (0..600).filter(|&number| victim.shard[chunk.stored[number].start] != 0);
    let both = replaced(&replaced(&victim.shard, &copies[1]), &copies[0]);
    assert_eq!(victim.lost(&both), compressed.collect::<Vec<_>>());
}

#[test]
fn a_shard_inside_a_record_is_never_taken_for_the_outer_one() {
    let inner = shard_of(&raw(), &self_checked(9, 5));
    let victim = Victim::new(
        &raw().chunk_size(inner.len() + 8),
        vec![inner.clone(), record(1), inner, record(2)],
    );
    let chunks = anatomy::data_chunks(&victim.shard);
    assert_eq!(victim.lost(&victim.shard[..chunks[0].end]), [1, 2, 3]);
    let beheaded =
        |chunk: &Chunk| overwritten(&victim.shard, chunk.at..chunk.at + HEADER, &[0; 9999]);
    assert_eq!(victim.lost(&beheaded(&chunks[0])), [0_usize; 0]);
    assert_eq!(victim.lost(&beheaded(&chunks[0])[..chunks[0].end]), [0, 1, 2, 3]);
    assert_eq!(victim.lost(&beheaded(&chunks[0])[..chunks[3].end]), [0]);
    assert_eq!(victim.lost(&beheaded(&chunks[2])[..chunks[2].end]), [2, 3]);
}

/// Spoils reads that touch the byte at `at`.
struct Unreliable {
    shard: Vec<u8>,
    at: u64,
    /// Fails every such read, or else flips a bit in the first.
    error: Option<io::ErrorKind>,
    flipped: AtomicBool,
}

impl ByteSource for Unreliable {
    fn size(&self) -> u64 {
        self.shard.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.shard.read_at(offset, buffer)?;
        if let Some(byte) = self.at.checked_sub(offset).and_then(|at| buffer.get_mut(at as usize)) {
            self.error.map_or(Ok(()), Err)?;
            *byte ^= u8::from(!self.flipped.swap(true, Ordering::Relaxed));
        }
        Ok(())
    }
}

#[test]
fn a_bad_read_is_tried_again_and_a_failed_one_is_never_skipped() {
    for (name, options) in layouts() {
        let shard = shard_of(&options.chunk_size(500), &records(30));
        for (at, skip) in
            (0..shard.len() as u64).step_by(23).flat_map(|at| [(at, false), (at, true)])
        {
            let read = |error| {
                let source = Unreliable { shard: shard.clone(), at, error, flipped: false.into() };
                let dataset = OpenOptions::new()
                    .threads(1)
                    .skip_damaged(skip)
                    .open_source("flaky", source)?;
                dataset.iter().collect::<Result<Rows, _>>()
            };
            assert_eq!(read(None).unwrap(), records(30), "{name}, {at}");
            for kind in [
                io::ErrorKind::TimedOut,
                io::ErrorKind::PermissionDenied,
                io::ErrorKind::UnexpectedEof,
            ] {
                match read(Some(kind)) {
                    Ok(all) => assert_eq!(all, records(30)),
                    Err(error) => assert_eq!(error.io_error().map(io::Error::kind), Some(kind)),
                }
            }
        }
    }
}

#[test]
fn the_loss_budget_ends_an_iteration() {
    let mut shard = shard_of(&raw(), &self_checked(1, 10));
    let chunk = anatomy::data_chunks(&shard).remove(0);
    [2, 5, 6].iter().for_each(|&number| shard[chunk.stored[number].start] ^= 1);
    let read = |shard: &[u8], budget| {
        let options = OpenOptions::new().skip_damaged(true).max_lost(budget);
        let records = options.open_source("shard", shard.to_vec()).unwrap().iter();
        records
            .map(|record| record.map(drop).map_err(|error| (error.kind(), error.records())))
            .collect::<Vec<_>>()
    };
    assert_eq!(read(&shard, 3), vec![Ok(()); 7]);
    assert_eq!(read(&shard, 2)[4..], [Err((ErrorKind::Corrupt, Some(5..7)))]);
    assert_eq!(read(&shard[..chunk.end], 99)[7..], [Err((ErrorKind::Corrupt, Some(10..10)))]);
}
