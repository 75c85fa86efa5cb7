//! Paddle RecordIO, in the three incompatible variants that share its magic.
//!
//! A file is a run of chunks, each five little-endian u32 words and then a body. Decompressed, a
//! body is a u32 length and the bytes of each record.
//!
//! | variant | words after the magic | checksum | compressor codes |
//! |---|---|---|---|
//! | Go | checksum, compressor, size, count | CRC-32 | 0 none, 1 framed Snappy, 2 gzip |
//! | Fluid | count, checksum, compressor, size | CRC-32 | 0 none, 1 snappystream |
//! | ElasticDL | count, checksum, compressor, size | CRC-32C | 1 none, 2 raw Snappy, 3 gzip |

use std::io::{self, Read};

use recshard::{Encoding, MAX_RECORD_SIZE};

use crate::error::Result;
use crate::input::{Confidence, Format, Head, Reader, Sink, Source};
use crate::options::Options;
use crate::syntax::{masked_crc, pickle_scan};

pub const FORMAT: Format = Format {
    name: "paddle",
    about: "Paddle RecordIO (the Go, Fluid and ElasticDL variants)",
    extensions: &["recordio"],
    sniff,
    is_text: false,
    reader: Reader::Single(read),
};

const MAGIC: [u8; 4] = [4, 3, 2, 1];
const HEADER: usize = 20;
/// A full chunk of the usual size may be followed by the largest record.
const MAX_BODY: usize = MAX_RECORD_SIZE + (64 << 20);
/// Snappy's densest element turns 3 bytes into 64.
const MAX_SNAPPY_RATIO: usize = 22;

fn sniff(head: Head) -> Confidence {
    if head.bytes.starts_with(&MAGIC) { Confidence::Certain } else { Confidence::None }
}

fn read(source: &mut Source, _: &Options, sink: &mut dyn Sink) -> Result<()> {
    let mut plain = Vec::new();
    let mut encoding = None;
    let mut not_pickles = 0u64;
    while !source.at_end()? {
        let header = next_chunk(source)?;
        let stored = &source.window()[HEADER..HEADER + header.size];
        let damaged = |problem: io::Error| match problem.kind() {
            io::ErrorKind::OutOfMemory => source.no_memory(),
            _ => source.invalid(format_args!("this chunk is damaged: {problem}")),
        };
        let body = header.decode(stored, &mut plain).map_err(damaged)?;
        check_count(body, header.count).map_err(damaged)?;

        // Paddle's own converter stored pickles, but nothing in the file says so.
        if encoding.is_none() && header.count > 0 {
            let all_pickles = records(body).all(pickle_scan::is_pickle);
            let found = if all_pickles { Encoding::Pickle } else { Encoding::Bytes };
            sink.begin(*encoding.insert(found))?;
        }
        let expects_pickles = encoding == Some(Encoding::Pickle) && !sink.demand().only_counts;
        for record in records(body) {
            source.check_size(record.len() as u64)?;
            not_pickles += u64::from(expects_pickles && !pickle_scan::is_pickle(record));
            sink.record(record)?;
        }
        source.advance(HEADER + header.size);
    }
    if not_pickles > 0 {
        sink.warn(&format!("the first records are pickles, but {not_pickles} later ones are not"));
    }
    Ok(())
}

/// Brings a whole chunk into the window.
fn next_chunk(source: &mut Source) -> Result<Header> {
    let bytes = source.peek::<HEADER>()?;
    if source.window().iter().zip(MAGIC).any(|(&found, expected)| found != expected) {
        return Err(source.invalid(
            "no Paddle RecordIO chunk starts here; \
             the input is damaged or in another format (see --from)",
        ));
    }
    let cut = "the input is cut short inside this chunk";
    let header = Header::parse(&bytes.ok_or_else(|| source.invalid(cut))?);
    if header.size > MAX_BODY {
        return Err(source.invalid(format_args!("this chunk is damaged: {}", too_large())));
    }
    if source.require(HEADER + header.size)? { Ok(header) } else { Err(source.invalid(cut)) }
}

struct Header {
    is_go: bool,
    count: u32,
    checksum: u32,
    compressor: u32,
    size: usize,
}

impl Header {
    fn parse(bytes: &[u8; HEADER]) -> Self {
        let [_, a, b, c, d] = std::array::from_fn(|i| u32::from_le_bytes(bytes.as_chunks().0[i]));
        // A body that holds a record has at least 4 bytes, and no compressor code is that high.
        let is_go = c >= 4;
        let (count, checksum, compressor, size) = if is_go { (d, a, b, c) } else { (a, b, c, d) };
        Self { is_go, count, checksum, compressor, size: size as usize }
    }

    /// Verifies a body and decompresses it, into `plain` if need be.
    fn decode<'a>(&self, stored: &'a [u8], plain: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        enum Variant {
            Go,
            Fluid,
            ElasticDl,
        }
        use Variant::{ElasticDl, Fluid, Go};

        let variant = if crc32fast::hash(stored) == self.checksum {
            if self.is_go { Go } else { Fluid }
        } else if !self.is_go && crc32c::crc32c(stored) == self.checksum {
            ElasticDl
        } else {
            return Err(io::Error::other("its checksum does not match; get a fresh copy"));
        };
        plain.clear();
        match (variant, self.compressor) {
            _ if stored.is_empty() => {}
            (Go | Fluid, 0) | (ElasticDl, 1) => return Ok(stored),
            (Go, 1) => read_all(snap::read::FrameDecoder::new(stored), plain)?,
            (Fluid, 1) => append_snappystream(stored, plain)?,
            (ElasticDl, 2) => append_snappy(stored, plain)?,
            (Go, 2) | (ElasticDl, 3) => {
                read_all(flate2::bufread::MultiGzDecoder::new(stored), plain)?;
            }
            (_, code) => return Err(io::Error::other(format!("unknown compressor {code}"))),
        }
        Ok(plain)
    }
}

/// Yields the records of a body, and stops at a length that overruns it.
fn records(mut body: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = body.split_first_chunk()?;
        let (record, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        body = rest;
        Some(record)
    })
}

/// No checksum covers the count, so the records must use up the body exactly.
fn check_count(body: &[u8], count: u32) -> io::Result<()> {
    let (found, used) = records(body).fold((0, 0), |(n, used), r| (n + 1, used + 4 + r.len()));
    if (found, used) == (count, body.len()) {
        return Ok(());
    }
    Err(io::Error::other(format!("its body does not hold the {count} records that it should")))
}

fn too_large() -> io::Error {
    io::Error::other("it is far over the limit of 1 GiB")
}

fn read_all(decoder: impl Read, plain: &mut Vec<u8>) -> io::Result<()> {
    let size = decoder.take(MAX_BODY as u64 + 1).read_to_end(plain)?;
    if size > MAX_BODY { Err(too_large()) } else { Ok(()) }
}

fn append_snappy(block: &[u8], plain: &mut Vec<u8>) -> io::Result<()> {
    let (start, size) = (plain.len(), snap::raw::decompress_len(block)?);
    if size / MAX_SNAPPY_RATIO > block.len() {
        return Err(io::Error::other("a Snappy block claims an impossible size"));
    }
    if size > MAX_BODY.saturating_sub(start) {
        return Err(too_large());
    }
    plain.try_reserve(size)?;
    plain.resize(start + size, 0);
    snap::raw::Decoder::new().decompress(block, &mut plain[start..])?;
    Ok(())
}

/// The framing of hoxnox/snappystream: a magic, then blocks of a flag, a big-endian u16 size, a
/// big-endian masked CRC-32C of the plain bytes, and the data.
fn append_snappystream(stored: &[u8], plain: &mut Vec<u8>) -> io::Result<()> {
    let malformed = || io::Error::other("its snappystream framing is malformed");
    let mut rest = stored.strip_prefix(b"snappy\0").ok_or_else(malformed)?;
    while !rest.is_empty() {
        let (&[flag, high, low, checksum @ ..], data) =
            rest.split_first_chunk::<7>().ok_or_else(malformed)?;
        let size = u16::from_be_bytes([high, low]);
        let (block, after) = data.split_at_checked(size.into()).ok_or_else(malformed)?;
        let start = plain.len();
        match flag {
            0 => {
                plain.try_reserve(block.len())?;
                plain.extend_from_slice(block);
            }
            1 => append_snappy(block, plain)?,
            _ => return Err(malformed()),
        }
        if masked_crc(&plain[start..]) != u32::from_be_bytes(checksum) {
            return Err(io::Error::other("the checksum of a Snappy block does not match"));
        }
        rest = after;
    }
    Ok(())
}
