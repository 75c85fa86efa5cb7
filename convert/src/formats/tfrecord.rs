//! TFRecord: a u64 length, its checksum, the record and its checksum.

use recshard::Encoding;
use recshard::fields::MapBuilder;

use crate::error::Result;
use crate::input::{Confidence, Format, Head, Reader, Sink, Source};
use crate::options::Options;
use crate::row_error::RowError;
use crate::syntax::{masked_crc, tf_example};

pub const FORMAT: Format = Format {
    name: "tfrecord",
    about: "TFRecord: plain, gzip or zlib",
    extensions: &["tfrecord", "tfrecords", "tfrec"],
    sniff,
    is_text: false,
    reader: Reader::Single(read),
};

const HEADER: usize = 12;

fn checked_length(header: &[u8; HEADER]) -> Option<u64> {
    let (length, crc) = header.split_first_chunk()?;
    (masked_crc(length).to_le_bytes() == crc).then(|| u64::from_le_bytes(*length))
}

fn sniff(head: Head) -> Confidence {
    head.bytes
        .first_chunk()
        .and_then(checked_length)
        .map_or(Confidence::None, |_| Confidence::Certain)
}

fn read(source: &mut Source, options: &Options, sink: &mut dyn Sink) -> Result<()> {
    let (parses, mut fields) = (options.parse_example, MapBuilder::new());
    let mut number = 0u64;
    while !source.at_end()? {
        let fault = |source: &Source, problem| {
            source.invalid(format_args!("record {number} {problem}; get a fresh copy"))
        };
        let header = source.peek()?.ok_or_else(|| fault(source, "is cut short"))?;
        let length = checked_length(&header)
            .ok_or_else(|| fault(source, "fails the checksum of its length"))?;
        let end = HEADER + source.check_size(length)?;
        if !source.require(end + 4)? {
            return Err(fault(source, "is cut short"));
        }
        let (record, crc) = (&source.window()[HEADER..end], &source.window()[end..end + 4]);
        if number == 0 {
            // Nothing in the file says what its records are.
            let encoding = match (!parses).then(|| tf_example::decode(record, &mut fields)) {
                None => Encoding::Fields,
                Some(Ok(1..)) => Encoding::TfExample,
                Some(Err(RowError::NoMemory)) => return Err(source.no_memory()),
                Some(_) => Encoding::Bytes,
            };
            sink.begin(encoding)?;
        }
        if !sink.demand().only_counts && masked_crc(record).to_le_bytes() != crc {
            sink.bad_row(fault(source, "fails its checksum"))?;
        } else if !parses {
            sink.record(record)?;
        } else {
            match tf_example::decode(record, &mut fields) {
                Ok(_) => sink.record(fields.finish()?.as_record())?,
                Err(RowError::NoMemory) => return Err(source.no_memory()),
                Err(RowError::Invalid(problem)) => sink.bad_row(source.invalid(format_args!(
                    "record {number} is {problem}; leave out --parse-example"
                )))?,
            }
        }
        source.advance(end + 4);
        number += 1;
    }
    Ok(())
}
