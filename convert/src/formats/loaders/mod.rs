//! The files of other data loaders: Mosaic's MDS, LitData and Megatron. None can be read without its
//! index, so these are no [`Format`](crate::input::Format)s, and their layouts call them.

mod hashes;
pub mod litdata;
mod litdata_sample;
pub mod mds;
pub mod megatron;
mod values;

use recshard::fields::MapBuilder;

use crate::error::{Error, Result};
use crate::input::{Sink, Source};
use crate::row_error::RowError;

/// The error for a file that contradicts itself or its index.
fn damaged(source: &Source, problem: impl std::fmt::Display) -> Error {
    source.invalid(format_args!("{problem}; get a fresh copy"))
}

/// Makes the window hold the next `size` bytes, and returns that size.
fn require(source: &mut Source, size: u64) -> Result<usize> {
    let size = source.check_size(size)?;
    match source.require(size)? {
        true => Ok(size),
        false => Err(damaged(source, "the file is cut short")),
    }
}

/// Passes over the bytes up to `offset`.
fn skip_to(source: &mut Source, offset: u64) -> Result<()> {
    while source.offset() < offset {
        require(source, 1)?;
        source.advance((offset - source.offset()).min(source.window().len() as u64) as usize);
    }
    Ok(())
}

fn expect_end(source: &mut Source) -> Result<()> {
    match source.at_end()? {
        true => Ok(()),
        false => Err(damaged(source, "the file goes on after its last sample")),
    }
}

/// Takes `count` little-endian integers of 32 bits.
fn read_words(source: &mut Source, count: u64) -> Result<Vec<u32>> {
    let size = require(source, count.saturating_mul(4))?;
    let words = source.window()[..size].as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    let words = words.collect();
    source.advance(size);
    Ok(words)
}

fn check_count(source: &Source, found: u32, listed: u64) -> Result<()> {
    match u64::from(found) == listed {
        true => Ok(()),
        false => Err(damaged(
            source,
            format_args!("it has {found} samples, but its index says {listed}"),
        )),
    }
}

/// Takes the start of an MDS shard or a LitData chunk: the number of samples, which must be `listed`,
/// and the offset of each sample and of the end.
fn read_offsets(source: &mut Source, listed: u64) -> Result<Vec<u32>> {
    let count = read_words(source, 1)?[0];
    check_count(source, count, listed)?;
    let offsets = read_words(source, listed + 1)?;
    if !offsets.is_sorted() || u64::from(offsets[0]) < source.offset() {
        return Err(damaged(source, "the offsets of the samples are out of order"));
    }
    Ok(offsets)
}

/// Gives `sink` a record for each sample between `offsets`, the first of which starts the window and
/// has the number `first`. `decode` adds the fields of a sample to its record.
fn push_samples(
    source: &mut Source,
    offsets: &[u32],
    first: usize,
    sink: &mut dyn Sink,
    mut decode: impl FnMut(&[u8], &mut MapBuilder) -> Result<(), RowError>,
) -> Result<()> {
    let mut record = MapBuilder::new();
    for (number, bounds) in (first..).zip(offsets.windows(2)) {
        let size = require(source, (bounds[1] - bounds[0]).into())?;
        record.clear();
        match decode(&source.window()[..size], &mut record).and_then(|()| Ok(record.finish()?)) {
            Ok(fields) => sink.record(fields.as_record())?,
            Err(error) => {
                sink.reject_row(format_args!("{}: sample {number}", source.name()), error)?
            }
        }
        source.advance(size);
    }
    Ok(())
}

/// Takes zstd off `source`.
fn unzstd<'a>(name: &str, source: impl std::io::BufRead + 'a) -> Result<Source<'a>> {
    let decoder =
        zstd::Decoder::with_buffer(source).map_err(|cause| Error::reading(name, cause))?;
    Ok(Source::new(name, decoder).inside("zstd"))
}
