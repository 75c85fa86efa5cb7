//! TFRecord: a u64 length, its checksum, the record and its checksum.

use std::io::Write;

use recshard::Encoding;

use super::exporter::{ExportFormat, Exporter, Method, WarnOnce, parse_fields, write_parts};
use super::tf_example;
use crate::error::{Error, Result};
use crate::event::Warning;
use crate::row_error::RowError;
use crate::syntax::masked_crc;

pub const FORMAT: ExportFormat = ExportFormat {
    name: "tfrecord",
    aliases: &[],
    about: "TFRecord: fields as tf.Example, other records as they are",
    is_binary: true,
    method: Method::Records(|encoding, _| {
        Ok(Box::new(Tfrecord { encoding, rounding: WarnOnce::default() }))
    }),
};

struct Tfrecord {
    encoding: Encoding,
    rounding: WarnOnce,
}

impl Exporter for Tfrecord {
    fn take_warning(&mut self) -> Option<Warning> {
        self.rounding.pending.take()
    }

    fn write(&mut self, number: u64, record: &[u8], out: &mut dyn Write) -> Result<()> {
        let example;
        let mut record = record;
        if self.encoding == Encoding::Fields {
            example =
                tf_example::encode(parse_fields(number, record)?).map_err(|error| match error {
                    RowError::Invalid(problem) => Error::data(format!(
                        "record {number}: {problem}; use --to tar or --to jsonl"
                    )),
                    RowError::NoMemory => error.at(format_args!("record {number}")),
                })?;
            if example.was_rounded {
                self.rounding.warn(number, "floats were rounded to the 32 bits of tf.Example");
            }
            record = &example.message;
        }
        let length = (record.len() as u64).to_le_bytes();
        let crcs = [masked_crc(&length), masked_crc(record)].map(u32::to_le_bytes);
        write_parts(out, &[&length, &crcs[0], record, &crcs[1]])
    }
}
