//! Files whose checksums hold but whose claims do not, and files that are not shards.

use std::fs;

use recshard::{Dataset, Digest, Error, ErrorKind, OpenOptions, StreamReader, WriteOptions};
use tempfile::tempdir;

use crate::anatomy::{DIRECT, Forge, SOLID, with_footer};
use crate::common::*;

/// The errors of a scan and of a pipe.
fn refusals(shard: &[u8]) -> [Error; 2] {
    let scan = OpenOptions::new()
        .open_source("liar", shard.to_vec())
        .and_then(|d| d.iter().collect::<Result<Rows, _>>());
    let pipe = StreamReader::new("liar", shard).and_then(Iterator::collect::<Result<Rows, _>>);
    [scan.unwrap_err(), pipe.unwrap_err()]
}

/// A frame of run-length blocks: 4 bytes for each 128 KiB.
fn bomb(blocks: usize) -> Vec<u8> {
    [&[0, 0x58][..], &[2, 0, 0x10, 0].repeat(blocks - 1), &[3, 0, 0x10, 0]].concat()
}

#[test]
fn false_sizes_are_damage() {
    let direct = |decoded, prefix: &[u8]| {
        let record = [prefix, &bomb(80_000)].concat();
        let body = [&(record.len() as u64).to_le_bytes()[..], &record].concat();
        Forge::new().chunk([DIRECT, 2], [1, decoded], 0, &body).finish()
    };
    let solid = |sizes, body: &[u8]| Forge::new().chunk([SOLID, 2], sizes, 0, body).finish();
    for shard in [
        direct(1 << 20, b"\x80\x80\x80\x80\x80\x80\x80\x80\x10"),
        direct(1 << 20, b"\x80\x80\x40"),
        solid([1, 1 << 20], &bomb(80_000)),
        solid([1, 1 << 30], &bomb(1)),
        solid([1, u32::MAX], &bomb(80_000)),
        solid([2, 1 << 30], &bomb(8192)),
        solid([u32::MAX, 0], &bomb(80_000)),
        Forge::new().chunk([DIRECT, 0], [1 << 20, 0], 0, &[0; 8]).finish(),
        Forge::new().chunk([2, 2], [0, 1 << 30], 0, &bomb(8192)).finish(),
        Forge::new().section(1, b"\xff\xff\xff\xff\xff\xff\xff\xff\x0f").finish(),
        with_footer(Forge::new().bytes, 1 << 60, 0, 1),
        with_footer(Forge::new().bytes, u64::MAX, 0, 1),
    ] {
        refusals(&shard)
            .iter()
            .for_each(|error| assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}"));
        assert!(!OpenOptions::new().validate_stream("liar", &shard[..]).unwrap().is_ok());
    }
}

#[test]
fn what_a_later_version_adds_is_skipped_or_named_as_newer() {
    let digest = u128::from_str_radix(&Digest::of(b"hi").to_string(), 16).unwrap();
    let forged = Forge::new()
        .section(200, b"later")
        .chunk([SOLID, 0], [1, 2], digest, b"hi\x02")
        .section(129, b"");
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("later.recs"), forged.finish()).unwrap();
    assert_holds(&folder.path().join("later.recs"), &[b"hi".to_vec()]);

    let mut version_3 = b"\x89RCS\r\n\x1a\n\x03\0\0\0\0\0\0\0\0\0\0\0".to_vec();
    version_3.extend(crc32fast::hash(&version_3).to_le_bytes());
    for shard in [
        with_footer(version_3, 0, 0, 3),
        Forge::new().section(7, b"").finish(),
        Forge::new().chunk([SOLID, 9], [1, 2], 0, b"hi\x02").finish(),
        Forge::new().section(1, b"\x01\x08encoding\x05later").finish(),
    ] {
        refusals(&shard)
            .iter()
            .for_each(|error| assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}"));
        let skipping = OpenOptions::new().skip_damaged(true).open_source("later", shard);
        assert_eq!(skipping.unwrap_err().kind(), ErrorKind::Unsupported);
    }
}

#[test]
fn a_manifest_cannot_leave_its_folder_or_overstate() {
    let folder = tempdir().unwrap();
    write(&WriteOptions::new().shards(2), folder.path(), &records(6));
    let path = folder.path().join("manifest.json");
    let honest = fs::read_to_string(&path).unwrap();
    let open = |from: &str, to: &str| {
        let covered = honest[..honest.len() - 36].replacen(from, to, 1);
        fs::write(&path, format!("{covered}{}\"\n}}\n", Digest::of(covered.as_bytes()))).unwrap();
        Dataset::open(folder.path()).and_then(|dataset| dataset.iter().collect::<Result<Rows, _>>())
    };
    assert_eq!(open("\"version\"", "\"later\": [], \"version\"").unwrap(), records(6));
    assert_eq!(
        open("\"version\": 1", "\"version\": 2").unwrap_err().kind(),
        ErrorKind::Unsupported
    );
    for (from, to, complaint) in [
        ("data-00000", "../x", "not a shard in its folder"),
        ("data-00000", "/etc/x", "not a shard in its folder"),
        ("data-00000", "C:x", "not a shard in its folder"),
        ("data-00000", "a\\\\x", "not a shard in its folder"),
        ("data-00000", "data-00001", "twice"),
        ("\"records\":3", "\"records\":1152921504606846976", "limits"),
        ("\"records\":3", "\"records\":1099511627776", "not the shard that the manifest lists"),
    ] {
        let error = open(from, to).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Corrupt && error.message().contains(complaint),
            "{error}"
        );
    }
}

#[test]
fn other_files_are_called_what_they_are() {
    let shard = shard_of(&WriteOptions::new(), &records(3));
    let to_crlf =
        shard.iter().flat_map(|&byte| if byte == b'\n' { vec![b'\r', byte] } else { vec![byte] });
    for (bytes, what) in [
        (Vec::new(), "an empty file"),
        (b"\x1f\x8b\x08\0\0\0\0\0".to_vec(), "gzip"),
        (b"\n<!DOCTYPE html><title>Sign in</title>".to_vec(), "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n".to_vec(), "Git LFS pointer"),
        (b"\0\0\0\0\0\0\0\0\x29\x03\x98\x07\xd8\xea\x82\xa2".to_vec(), "TFRecord"),
        (to_crlf.collect(), "mangled line ends"),
        ([&shard[..4], &shard[5..]].concat(), "mangled line ends"),
        (Random::new(1).bytes(999), "not a shard"),
    ] {
        for error in refusals(&bytes) {
            assert!(error.message().contains(what) && error.to_string().contains("; "), "{error}");
        }
    }
}
