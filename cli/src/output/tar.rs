//! A WebDataset tar: a sample for each record, and a member for each field.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::Write;

use recshard::Encoding;
use recshard::fields::{Array, Value};
use tar::{EntryType, Header};

use super::{Exporter, Warning, json, member_names, parse_fields, write_parts};
use crate::error::{Error, Result};

const BLOCK: usize = 512;
const KEY: &str = "__key__";

pub struct Tar {
    encoding: Encoding,
    last_key: String,
    renaming: Warning,
}

impl Tar {
    pub fn new(encoding: Encoding) -> Self {
        Self { encoding, last_key: String::new(), renaming: Warning::default() }
    }

    fn write_fields(&mut self, number: u64, record: &[u8], out: &mut dyn Write) -> Result<()> {
        let fields = parse_fields(number, record)?;
        let given = if let Some(Value::Text(key)) = fields.get(KEY) { Some(key) } else { None };
        let mut key = given.map_or_else(|| format!("{number:09}"), member_names::key);
        // Neighbours with one key would be read back as one sample.
        if key == self.last_key {
            key = format!("{key}-{number}");
        }
        if let Some(given) = given.filter(|&given| given != key) {
            self.renaming.once(number, format_args!("the key {given:?} became {key:?}"));
        }
        let mut extensions = HashSet::new();
        for (name, value) in fields.iter().filter(|&(name, _)| name != KEY || given.is_none()) {
            let (suffix, data) = spell(value);
            let is_spelled = name == suffix || name.ends_with(&format!(".{suffix}"));
            let name = if suffix.is_empty() || is_spelled {
                name.into()
            } else {
                format!("{name}.{suffix}")
            };
            let extension = member_names::extension(&key, &name);
            write_member(&format!("{key}.{extension}"), &data, out)?;
            if !extensions.insert(extension) {
                return Err(Error::Data(format!(
                    "record {number}: two fields would be the member {name:?}; use --to jsonl"
                )));
            }
        }
        if extensions.is_empty() {
            write_member(&format!("{key}.json"), b"{}", out)?;
        }
        self.last_key = key;
        Ok(())
    }
}

impl Exporter for Tar {
    fn write(&mut self, number: u64, record: &[u8], out: &mut dyn Write) -> Result<()> {
        let extension = match self.encoding {
            Encoding::Fields => return self.write_fields(number, record, out),
            Encoding::Text => "txt",
            Encoding::Json => "json",
            // Not `pkl`, which WebDataset's decoder would load unasked.
            _ => "bin",
        };
        write_member(&format!("{number:09}.{extension}"), record, out)
    }

    fn finish(&mut self, out: &mut dyn Write) -> Result<()> {
        write_parts(out, &[&[0; 2 * BLOCK]])
    }
}

/// The extension by which WebDataset decodes a value, and the member's contents.
fn spell(value: Value<'_>) -> (&'static str, Cow<'_, [u8]>) {
    match value {
        Value::Bytes(bytes) => ("", bytes.into()),
        Value::Text(text) => ("txt", text.as_bytes().into()),
        Value::Int(int) => ("cls", int.to_string().into_bytes().into()),
        Value::Array(array) => ("npy", to_npy(&array).into()),
        _ => {
            let mut text = Vec::new();
            json::write(value, &mut text);
            ("json", text.into())
        }
    }
}

fn to_npy(array: &Array) -> Vec<u8> {
    let (dtype, shape) = (array.dtype(), String::from_iter(array.shape().map(|n| format!("{n},"))));
    let header = format!("{{'descr': '<{dtype}', 'fortran_order': False, 'shape': ({shape})}}");
    let width = (header.len() + 11).next_multiple_of(64) - 11;
    let (header, length) = (format!("{header:width$}\n"), (width as u16 + 1).to_le_bytes());
    [&b"\x93NUMPY\x01\0"[..], &length, header.as_bytes(), array.data()].concat()
}

/// Not the tar crate's builder, which would tidy `./e` into `e`, another key.
fn write_member(name: &str, data: &[u8], out: &mut dyn Write) -> Result<()> {
    if name.len() >= 100 {
        write_entry(EntryType::GNULongName, b"././@LongLink", format!("{name}\0").as_bytes(), out)?;
    }
    write_entry(EntryType::Regular, &name.as_bytes()[..name.len().min(99)], data, out)
}

fn write_entry(kind: EntryType, name: &[u8], data: &[u8], out: &mut dyn Write) -> Result<()> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name);
    header.set_entry_type(kind);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(data.len() as u64);
    header.set_cksum();
    let padding = data.len().next_multiple_of(BLOCK) - data.len();
    write_parts(out, &[header.as_bytes(), data, &[0; BLOCK][..padding]])
}
