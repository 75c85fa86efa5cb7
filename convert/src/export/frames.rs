//! Each record as a little-endian u64 length and then its bytes.

use std::io::Write;

use super::exporter::{ExportFormat, Exporter, Method, write_parts};
use crate::error::Result;

pub const FORMAT: ExportFormat = ExportFormat {
    name: "frames",
    aliases: &[],
    about: "Each record as a little-endian u64 length, then its bytes",
    is_binary: true,
    method: Method::Records(|_, _| Ok(Box::new(Frames))),
};

struct Frames;

impl Exporter for Frames {
    fn write(&mut self, _: u64, record: &[u8], out: &mut dyn Write) -> Result<()> {
        write_parts(out, &[&(record.len() as u64).to_le_bytes(), record])
    }
}
