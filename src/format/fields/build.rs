//! Encoding values.

use std::ops::Range;
use std::sync::Arc;

use super::parse::check;
use super::{CANONICAL_NAN, Dtype, List, MAX_DEPTH, Map, Value, invalid, tag};
use crate::error::{Error, Result};
use crate::format::varint;
use crate::support::buffer::try_reserve;

/// A bound on the bytes that a value needs besides its data: its tag, lengths and shape.
const MAX_OVERHEAD: usize = 512;

/// Builds a record, or a map inside one. Reuse it with [`clear`](Self::clear).
#[derive(Clone, Debug, Default)]
pub struct MapBuilder {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    sorted: Vec<u8>,
}

#[derive(Clone, Debug)]
struct Entry {
    name: Range<usize>,
    whole: Range<usize>,
}

impl MapBuilder {
    /// An empty map.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a value. Names may come in any order, but sorted ones save a copy.
    ///
    /// A lack of memory is [`TooLarge`](crate::ErrorKind::TooLarge). A failure adds nothing.
    pub fn insert(&mut self, name: &str, value: Value) -> Result<()> {
        let start = self.bytes.len();
        try_reserve(&mut self.entries, 1)?;
        try_reserve(&mut self.bytes, name.len() + room_for(value))?;
        put_sized(&mut self.bytes, name.as_bytes());
        let name_end = self.bytes.len();
        put_value(&mut self.bytes, value).inspect_err(|_| self.bytes.truncate(start))?;
        self.entries
            .push(Entry { name: name_end - name.len()..name_end, whole: start..self.bytes.len() });
        Ok(())
    }

    /// The map so far. Fails if a name was given twice, or if sorting lacks memory.
    pub fn finish(&mut self) -> Result<Map<'_>> {
        let name = |entry: &Entry| &self.bytes[entry.name.clone()];
        if self.entries.is_sorted_by(|a, b| name(a) < name(b) && a.whole.end == b.whole.start) {
            return Ok(Map(&self.bytes));
        }
        self.entries.sort_unstable_by(|a, b| name(a).cmp(name(b)));
        if let Some(pair) = self.entries.windows(2).find(|pair| name(&pair[0]) == name(&pair[1])) {
            return Err(invalid(format!(
                "two fields are named {:?}",
                String::from_utf8_lossy(name(&pair[0]))
            )));
        }
        self.sorted.clear();
        try_reserve(&mut self.sorted, self.bytes.len())?;
        for entry in &self.entries {
            self.sorted.extend_from_slice(&self.bytes[entry.whole.clone()]);
        }
        Ok(Map(&self.sorted))
    }

    /// Removes every value, keeping the memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.entries.clear();
    }
}

/// Builds records that all have the same names, which it sorts out and encodes only once.
#[derive(Clone, Debug)]
pub struct RowBuilder {
    names: Arc<[StoredName]>,
    bytes: Vec<u8>,
    /// How many values the record has so far.
    count: usize,
}

/// A name with its length in front. A short one is padded, since a fixed size is quicker to copy.
#[derive(Debug)]
struct StoredName {
    padded: Vec<u8>,
    len: usize,
}

impl RowBuilder {
    const SHORT_NAME: usize = 16;

    /// Fails unless `names` are sorted and distinct.
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let (mut stored, mut previous) = (Vec::new(), None);
        for name in names {
            if previous.replace(name) >= Some(name) {
                return Err(invalid(format!("the field {name:?} is repeated or out of order")));
            }
            let mut padded = Vec::new();
            put_sized(&mut padded, name.as_bytes());
            let len = padded.len();
            padded.resize(len.max(Self::SHORT_NAME), 0);
            stored.push(StoredName { padded, len });
        }
        Ok(Self { names: stored.into(), bytes: Vec::new(), count: 0 })
    }

    /// An empty builder with the same names.
    pub fn fork(&self) -> Self {
        Self { names: self.names.clone(), bytes: Vec::new(), count: 0 }
    }

    /// Adds the value of the next name, and panics if there is none. After a failure the record
    /// must be cleared.
    #[inline(always)]
    pub fn push(&mut self, value: Value) -> Result<()> {
        let (StoredName { padded, len }, start) = (&self.names[self.count], self.bytes.len());
        try_reserve(&mut self.bytes, padded.len() + room_for(value))?;
        match <&[u8; Self::SHORT_NAME]>::try_from(&padded[..]) {
            Ok(short) => self.bytes.extend_from_slice(short),
            Err(_) => self.bytes.extend_from_slice(padded),
        }
        self.bytes.truncate(start + len);
        self.count += 1;
        put_value(&mut self.bytes, value)
    }

    /// The record so far.
    pub fn finish(&self) -> &[u8] {
        &self.bytes
    }

    /// Starts the next record.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.count = 0;
    }
}

/// Builds a list. Reuse it with [`clear`](Self::clear).
#[derive(Clone, Debug, Default)]
pub struct ListBuilder(Vec<u8>);

impl ListBuilder {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a value at the end. A lack of memory is [`TooLarge`](crate::ErrorKind::TooLarge).
    pub fn push(&mut self, value: Value) -> Result<()> {
        try_reserve(&mut self.0, room_for(value))?;
        put_value(&mut self.0, value)
    }

    /// The list so far.
    pub fn finish(&self) -> List<'_> {
        List(&self.0)
    }

    /// Removes every value, keeping the memory.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// Enough bytes for the value, and for the length of a name before it.
#[inline(always)]
fn room_for(value: Value) -> usize {
    match value {
        Value::Text(text) => MAX_OVERHEAD + text.len(),
        Value::Bytes(bytes) | Value::List(List(bytes)) | Value::Map(Map(bytes)) => {
            MAX_OVERHEAD + bytes.len()
        }
        Value::Array(array) => MAX_OVERHEAD + array.dtype().name().len() + array.data().len(),
        Value::Null | Value::Bool(_) | Value::Int(_) | Value::Float(_) => MAX_OVERHEAD,
    }
}

/// The bytes of a field with a one-dimensional array of `length` elements, up to the first element.
pub(crate) fn vector_header(name: &str, dtype: Dtype, length: u64) -> Vec<u8> {
    let mut header = Vec::new();
    put_sized(&mut header, name.as_bytes());
    header.push(tag::ARRAY);
    let size = length as usize * dtype.size();
    super::array::put_header(&mut header, dtype, [length].into_iter(), size);
    header
}

fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    varint::put(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Appends `value`, or leaves `out` as it was if that fails.
#[inline(always)]
fn put_value(out: &mut Vec<u8>, value: Value) -> Result<()> {
    check(value, MAX_DEPTH - 1).ok_or_else(too_deep)?;
    let mut sized = |tag, bytes| {
        out.push(tag);
        put_sized(out, bytes);
    };
    match value {
        Value::Text(text) => sized(tag::TEXT, text.as_bytes()),
        Value::Bytes(bytes) => sized(tag::BYTES, bytes),
        Value::List(List(contents)) => sized(tag::LIST, contents),
        Value::Map(Map(contents)) => sized(tag::MAP, contents),
        Value::Null => out.push(tag::NULL),
        Value::Bool(truth) => out.push(if truth { tag::TRUE } else { tag::FALSE }),
        Value::Int(int) => {
            let (tag, magnitude) = match (u64::try_from(int), i64::try_from(int)) {
                (Ok(natural), _) => (tag::NATURAL, natural),
                (_, Ok(negative)) => (tag::NEGATIVE, !negative as u64),
                _ => return Err(invalid(format!("the integer {int} does not fit 64 bits"))),
            };
            out.push(tag);
            varint::put(out, magnitude);
        }
        Value::Float(float) => {
            out.push(tag::FLOAT);
            let bits = if float.is_nan() { CANONICAL_NAN } else { float.to_bits() };
            out.extend_from_slice(&bits.to_le_bytes());
        }
        Value::Array(array) => {
            out.push(tag::ARRAY);
            array.put(out);
        }
    }
    Ok(())
}

#[cold]
fn too_deep() -> Error {
    invalid(format!("lists and maps may nest at most {MAX_DEPTH} deep"))
}
