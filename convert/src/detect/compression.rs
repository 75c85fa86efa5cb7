//! Takes gzip, zlib, zstd, bzip2 or xz off an input.

use std::io::{self, BufRead, Read};

use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::{GzDecoder, MultiGzDecoder, ZlibDecoder};
use lzma_rust2::XzReader;

use crate::error::{Error, Result};
use crate::formats;
use crate::formats::tfrecord;
use crate::input::{Confidence, Format, Head, Source};

/// The extensions of compressed files, which say nothing about the format inside.
pub const EXTENSIONS: [&str; 9] =
    ["bz2", "bzip2", "gz", "gzip", "xz", "zip", "zlib", "zst", "zstd"];

/// Large public dumps are written with `zstd --long=31`.
const ZSTD_WINDOW_LOG: u32 = if usize::BITS < 64 { 30 } else { 31 };

/// Decompresses `source`, through all of its concatenated streams, if it is compressed. `named` is
/// the format that `--from` or the input's name suggests.
pub fn decompress<'a>(mut source: Source<'a>, named: Option<&Format>) -> Result<Source<'a>> {
    let name = source.name().to_owned();
    let head = source.head()?;
    match head.bytes {
        // A TFRecord starts with a length, which can equal any magic: 559,903 reads as gzip's.
        _ if (tfrecord::FORMAT.sniff)(head) == Confidence::Certain => Ok(source),
        [0x1f, 0x8b, 0x08, ..] if !only_resembles_gzip(head, named) => {
            Ok(Source::new(name, MultiGzDecoder::new(source)).inside("gzip"))
        }
        // This is a zstd frame, or the skippable frame that pzstd puts first.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let failed = |cause| Error::reading(&name, cause);
            let mut decoder = zstd::Decoder::with_buffer(source).map_err(failed)?;
            decoder.window_log_max(ZSTD_WINDOW_LOG).map_err(failed)?;
            Ok(Source::new(name, decoder).inside("zstd"))
        }
        // Text can start with BZh too, so the magic of a block or of the stream's end must follow.
        [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
            if rest.starts_with(b"1AY&SY") || rest.starts_with(b"\x17rE8P\x90") =>
        {
            Ok(Source::new(name, MultiBzDecoder::new(source)).inside("bzip2"))
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Ok(Source::new(name, XzReader::new(source, true)).inside("xz"))
        }
        [method, ..] if method & 0x8f == 8 && is_zlib(head) => {
            Ok(Source::new(name, MultiZlib(Some(ZlibDecoder::new(source)))).inside("zlib"))
        }
        _ => Ok(source),
    }
}

fn only_resembles_gzip(head: Head, named: Option<&Format>) -> bool {
    formats::all().any(|format| (format.sniff)(head) == Confidence::Certain)
        || named.is_some_and(|format| (format.sniff)(head) != Confidence::None && !inflates(head))
}

fn inflates(head: Head) -> bool {
    match io::copy(&mut GzDecoder::new(head.bytes).take(4096), &mut io::sink()) {
        Ok(_) => true,
        Err(cause) => cause.kind() == io::ErrorKind::UnexpectedEof,
    }
}

/// Plain text can pass for zlib's header, so this takes only a TFRecord or an empty stream.
fn is_zlib(head: Head) -> bool {
    let mut start = Vec::new();
    let inflated = ZlibDecoder::new(head.bytes).take(12).read_to_end(&mut start);
    (tfrecord::FORMAT.sniff)(Head { bytes: &start, is_whole: false }) == Confidence::Certain
        || matches!(inflated, Ok(0))
}

/// Goes on after the end of a stream, where `ZlibDecoder` would ignore the rest.
struct MultiZlib<R>(Option<ZlibDecoder<R>>);

impl<R: BufRead> Read for MultiZlib<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.0 {
            let count = decoder.read(out)?;
            if count > 0 || decoder.get_mut().fill_buf()?.is_empty() {
                return Ok(count);
            }
            self.0 = self.0.take().map(|ended| ZlibDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}
