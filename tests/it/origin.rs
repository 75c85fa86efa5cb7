//! The faults that this project exists to rule out.

use recshard::{Compression, ErrorKind, OpenOptions, StreamReader, WriteOptions};
use tempfile::tempdir;

use crate::common::*;

fn assert_survive(chunk_size: usize, records: &[Vec<u8>]) {
    let folder = tempdir().unwrap();
    for (name, options) in layouts() {
        write(&options.chunk_size(chunk_size), &folder.path().join(&name), records);
        assert_holds(&folder.path().join(name), records);
    }
}

#[test]
fn binary_pickles_are_not_cut_at_a_nul() {
    // Protocol 2 pickles of (256, 0.0) and of 65536.
    let pickles = [
        &b"\x80\x02M\x00\x01G\0\0\0\0\0\0\0\0\x86q\x00."[..],
        b"\x80\x02J\0\0\x01\0.",
        b"\0",
        &[0; 999],
    ];
    assert_survive(4096, &pickles.map(<[u8]>::to_vec));
}

#[test]
fn an_empty_record_is_not_the_end() {
    assert_survive(4096, &[vec![], b"between".to_vec(), vec![], vec![]]);
    assert_survive(64, &vec![vec![]; 100]);
}

#[test]
fn a_shard_is_a_record_like_any_other() {
    let inner = shard_of(&WriteOptions::new().compression(Compression::None), &records(20));
    assert_survive(4096, &[inner[..8].to_vec(), inner.clone(), record(1), inner]);
}

#[test]
fn a_record_may_be_ten_times_the_chunk_size() {
    let (noise, prose) = (Random::new(2).bytes(10 * 4096), record(2).repeat(700));
    assert_survive(4096, &[record(0), noise, record(1), prose]);
}

#[test]
fn a_failed_checksum_is_an_error_and_never_the_end() {
    let options = WriteOptions::new().compression(Compression::None);
    let mut shard = shard_of(&options, &[b"first".to_vec(), b"second".to_vec(), b"third".to_vec()]);
    let at = shard.windows(6).position(|bytes| bytes == b"second").unwrap();
    shard[at] ^= 1;

    let mut scan = OpenOptions::new().open_source("shard", shard.clone()).unwrap().iter();
    let mut pipe = StreamReader::new("shard", &shard[..]).unwrap();
    assert_eq!(scan.next_record().unwrap(), Some(&b"first"[..]));
    assert_eq!(pipe.next_record().unwrap(), Some(&b"first"[..]));
    for _ in 0..2 {
        for error in [scan.next_record().unwrap_err(), pipe.next_record().unwrap_err()] {
            assert_eq!((error.kind(), error.file()), (ErrorKind::Corrupt, Some("shard")));
            assert_eq!(error.records().unwrap().start, 1);
        }
    }
}

#[test]
fn an_oversized_record_is_refused_and_the_writer_goes_on() {
    let folder = tempdir().unwrap();
    let mut writer = WriteOptions::new().create(folder.path()).unwrap();
    let error = writer.write(vec![0; recshard::MAX_RECORD_SIZE + 1]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    writer.write(record(0)).unwrap();
    writer.finish().unwrap();
    assert_holds(folder.path(), &records(1));
}
