//! Says what a file is when it is not a shard.

use super::envelope::{self, MAGIC};
use super::{DecodeError, array_at};
use crate::error::Error;

/// How much of a file's start the functions here look at.
pub(crate) const SAMPLE_LEN: usize = 512;

const CONVERT: &str = "make a dataset of it with `recshard convert`";
const UNPACK: &str = "unpack it if it holds a shard, or else pass it to `recshard convert`";

/// Checks the header of a file that starts with `start`.
pub(crate) fn check_start(start: &[u8]) -> Result<(), Error> {
    envelope::check_header(start).map_err(|error| match (error, identify(start)) {
        (DecodeError::Damaged(_), Some((what, remedy))) => {
            Error::corrupt(format!("this is {what}, not a readable shard")).with_remedy(remedy)
        }
        (DecodeError::Damaged(_), None) if !resembles_magic(start) => {
            Error::corrupt("this is not a shard, or its start is destroyed").with_remedy(
                "use `recshard convert` on other formats and `recshard repair` on damaged shards",
            )
        }
        _ => Error::from(error).at(0),
    })
}

pub(crate) fn known_type(start: &[u8]) -> Option<&'static str> {
    identify(start).map(|(what, _)| what).filter(|what| *what != "text")
}

fn resembles_magic(start: &[u8]) -> bool {
    let differing = start.iter().zip(MAGIC).filter(|&(&byte, magic)| byte != magic).count();
    differing <= usize::from(start.len() > 1)
}

fn identify(start: &[u8]) -> Option<(&'static str, &'static str)> {
    let start = &start[..start.len().min(SAMPLE_LEN)];
    let begins = |prefix: &[u8]| start.starts_with(prefix);
    let page = start.trim_ascii_start().to_ascii_lowercase();
    let mangled: [&[u8]; 5] = [
        b"\x89RCS\n\x1a",
        b"\x89RCS\r\r\n",
        b"\x89RCS\r\n\x1a\r\n",
        b"\xef\xbf\xbdRCS",
        b"\xc2\x89RCS",
    ];
    let is_page =
        [&b"<!doctype"[..], b"<html", b"<head", b"<?xml"].iter().any(|t| page.starts_with(t));
    let is_text = start.iter().all(|byte| *byte >= b' ' || byte.is_ascii_whitespace());
    Some(match start {
        [] => ("an empty file", "the copy or download may have failed, so fetch it again"),
        _ if mangled.into_iter().any(begins) => (
            "a shard with mangled line ends or characters",
            "copy it again in binary mode, not as text",
        ),
        _ if resembles_magic(start) => return None,
        _ if is_tfrecord(start) => ("a TFRecord file", CONVERT),
        _ if begins(b"version https://git-lfs") => {
            ("a Git LFS pointer", "fetch the real file with `git lfs pull`")
        }
        _ if is_page => {
            ("an HTML or XML page", "a download saved an error or login page, so fetch it again")
        }
        _ if begins(b"\x1f\x8b") => ("a gzip file", UNPACK),
        _ if begins(b"\x28\xb5\x2f\xfd") => ("a zstd file", UNPACK),
        _ if begins(b"PK\x03\x04") => ("a zip file", UNPACK),
        _ if start.get(257..262) == Some(b"ustar") => ("a tar file", UNPACK),
        _ if begins(b"PAR1") => ("a Parquet file", CONVERT),
        _ if begins(b"\x93NUMPY") => ("a NumPy array", CONVERT),
        _ if begins(b"\x04\x03\x02\x01") => ("a Paddle RecordIO file", CONVERT),
        _ if begins(b"\x0a\x23\xd7\xce") => ("an MXNet RecordIO file", CONVERT),
        _ if is_text => ("text", CONVERT),
        _ => return None,
    })
}

/// A TFRecord has no magic, but starts with a length and its masked CRC-32C.
fn is_tfrecord(start: &[u8]) -> bool {
    start.len() >= 12 && {
        let step = |crc: u32, _| (crc >> 1) ^ (0x82f6_3b78 * (crc & 1));
        let crc =
            !start[..8].iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step));
        crc.rotate_right(15).wrapping_add(0xa282_ead8) == u32::from_le_bytes(array_at(start, 8))
    }
}
