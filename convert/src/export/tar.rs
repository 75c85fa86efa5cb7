//! A WebDataset tar: a sample for each record, and a member for each field.

use std::collections::HashSet;
use std::io::{self, Write};

use recshard::Encoding;
use recshard::fields::{Array, Value};
use recshard_media::MediaType;
use tar::{EntryType, Header};

use super::exporter::{
    ExportFormat, Exporter, Method, WarnOnce, parse_fields, record_extension, write_parts,
};
use super::{json, member_names};
use crate::error::{Error, Result};
use crate::event::Warning;
use crate::media_names::is_media_extension;

pub const FORMAT: ExportFormat = ExportFormat {
    name: "tar",
    aliases: &["webdataset"],
    about: "A WebDataset tar: a sample for each record, a member for each field",
    is_binary: true,
    method: Method::Records(|encoding, _| {
        Ok(Box::new(Tar { encoding, last_key: String::new(), renaming: WarnOnce::default() }))
    }),
};

const BLOCK: usize = 512;
const KEY: &str = "__key__";

struct Tar {
    encoding: Encoding,
    last_key: String,
    renaming: WarnOnce,
}

impl Tar {
    fn write_fields(&mut self, number: u64, record: &[u8], out: &mut dyn Write) -> Result<()> {
        let fields = parse_fields(number, record)?;
        let given = if let Some(Value::Text(key)) = fields.get(KEY) { Some(key) } else { None };
        let mut key = given.map_or_else(|| format!("{number:09}"), member_names::key);
        // Neighbours with one key would be read back as one sample.
        if key == self.last_key {
            key = format!("{key}-{number}");
        }
        if let Some(given) = given.filter(|&given| given != key) {
            self.renaming.warn(number, format_args!("the key {given:?} became {key:?}"));
        }
        let mut extensions = HashSet::new();
        for (name, value) in fields.iter().filter(|&(name, _)| name != KEY || given.is_none()) {
            let suffix = suffix_of(name, value);
            let has_suffix = name == suffix || name.ends_with(&format!(".{suffix}"));
            let name = if suffix.is_empty() || has_suffix {
                name.into()
            } else {
                format!("{name}.{suffix}")
            };
            let extension = member_names::extension(&key, &name);
            let mut text = Vec::new();
            // Text and arrays would otherwise be written in a form of their own.
            let value = if suffix == "json" && matches!(value, Value::Text(_) | Value::Array(_)) {
                json::write(value, &mut text).map_err(Error::writing)?;
                Value::Bytes(&text)
            } else {
                value
            };
            write_member(&format!("{key}.{extension}"), value, out)?;
            if !extensions.insert(extension) {
                return Err(Error::data(format!(
                    "record {number}: two fields would be the member {name:?}; use --to jsonl"
                )));
            }
        }
        if extensions.is_empty() {
            write_member(&format!("{key}.json"), Value::Bytes(b"{}"), out)?;
        }
        self.last_key = key;
        Ok(())
    }
}

impl Exporter for Tar {
    fn write(&mut self, number: u64, record: &[u8], out: &mut dyn Write) -> Result<()> {
        if self.encoding == Encoding::Fields {
            return self.write_fields(number, record, out);
        }
        let extension = record_extension(self.encoding, record);
        write_member(&format!("{number:09}.{extension}"), Value::Bytes(record), out)
    }

    fn take_warning(&mut self) -> Option<Warning> {
        self.renaming.pending.take()
    }

    fn finish(&mut self, out: &mut dyn Write) -> Result<()> {
        write_parts(out, &[&[0; 2 * BLOCK]])
    }
}

/// The extension by which WebDataset decodes a value. A field that is named as JSON stays JSON, if that
/// keeps its type. One that is named as media keeps its name, so that all samples have the same members.
fn suffix_of(name: &str, value: Value) -> &'static str {
    match value {
        Value::Bytes(_) if name.rsplit('.').next().is_some_and(is_media_extension) => "",
        Value::Bytes(file) => MediaType::of(file).map_or("", MediaType::extension),
        Value::Array(array) if !matches!(array.dtype().name(), "i8" | "f8") => "npy",
        _ if name.rsplit('.').next() == Some("json") => "json",
        Value::Text(_) => "txt",
        Value::Int(_) => "cls",
        Value::Array(_) => "npy",
        _ => "json",
    }
}

fn write_contents(value: Value, mut out: impl Write) -> io::Result<()> {
    match value {
        Value::Bytes(bytes) => out.write_all(bytes),
        Value::Text(text) => out.write_all(text.as_bytes()),
        Value::Array(array) => {
            out.write_all(&npy_header(&array)).and_then(|()| out.write_all(array.data()))
        }
        _ => json::write(value, out),
    }
}

/// Counts a member's bytes, which its header must state, without holding them.
struct ByteCounter(usize);

impl Write for ByteCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn npy_header(array: &Array) -> Vec<u8> {
    let (dtype, shape) = (array.dtype(), String::from_iter(array.shape().map(|n| format!("{n},"))));
    let header = format!("{{'descr': '<{dtype}', 'fortran_order': False, 'shape': ({shape})}}");
    let width = (header.len() + 11).next_multiple_of(64) - 11;
    let (header, length) = (format!("{header:width$}\n"), (width as u16 + 1).to_le_bytes());
    [&b"\x93NUMPY\x01\0"[..], &length, header.as_bytes()].concat()
}

/// Writes one member. The tar crate's builder is not used, since it would change the key `./e` to
/// `e`.
fn write_member(name: &str, data: Value, out: &mut dyn Write) -> Result<()> {
    if name.len() >= 100 {
        let name = format!("{name}\0");
        write_entry(EntryType::GNULongName, b"././@LongLink", Value::Text(&name), out)?;
    }
    write_entry(EntryType::Regular, &name.as_bytes()[..name.len().min(99)], data, out)
}

fn write_entry(kind: EntryType, name: &[u8], data: Value, out: &mut dyn Write) -> Result<()> {
    let mut size = ByteCounter(0);
    write_contents(data, &mut size).map_err(Error::writing)?;
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name);
    header.set_entry_type(kind);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(size.0 as u64);
    header.set_cksum();
    write_parts(out, &[header.as_bytes()])?;
    write_contents(data, &mut *out).map_err(Error::writing)?;
    write_parts(out, &[&[0; BLOCK][..size.0.next_multiple_of(BLOCK) - size.0]])
}
