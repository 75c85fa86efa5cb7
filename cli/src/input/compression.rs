//! Takes gzip or zstd off an input.

use std::io::{self, Read};

use flate2::bufread::{GzDecoder, MultiGzDecoder};

use super::formats::{self, Likeness};
use super::{Error, Format, Head, Result, Source};

/// Name endings that say nothing about the format inside.
pub const EXTENSIONS: [&str; 4] = ["gz", "gzip", "zst", "zstd"];

/// Large public dumps are written with `zstd --long=31`.
const ZSTD_WINDOW_LOG: u32 = if usize::BITS < 64 { 30 } else { 31 };

/// Reads every member. `named` is the format that `--from` or the input's name suggests.
pub fn unwrap<'a>(mut source: Source<'a>, named: Option<&Format>) -> Result<Source<'a>> {
    let name = source.name().to_owned();
    let head = source.head()?;
    match head.bytes {
        [0x1f, 0x8b, 0x08, ..] if !only_resembles_gzip(head, named) => {
            Ok(Source::new(name, MultiGzDecoder::new(source)).decompressed_from("gzip"))
        }
        // A frame, or the skippable frame that pzstd puts first.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let failed = |cause| Error::reading(&name, cause);
            let mut decoder = zstd::Decoder::with_buffer(source).map_err(failed)?;
            decoder.window_log_max(ZSTD_WINDOW_LOG).map_err(failed)?;
            Ok(Source::new(name, decoder).decompressed_from("zstd"))
        }
        _ => Ok(source),
    }
}

/// A format that starts with a length spells gzip's magic when that length is 559,903.
fn only_resembles_gzip(head: Head, named: Option<&Format>) -> bool {
    formats::all().any(|format| (format.sniff)(head) == Likeness::Certain)
        || named.is_some_and(|format| (format.sniff)(head) != Likeness::None && !inflates(head))
}

fn inflates(head: Head) -> bool {
    match io::copy(&mut GzDecoder::new(head.bytes).take(4096), &mut io::sink()) {
        Ok(_) => true,
        Err(cause) => cause.kind() == io::ErrorKind::UnexpectedEof,
    }
}
