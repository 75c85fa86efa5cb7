//! Finds wanted fields in many records, using that neighbours nearly always have the same names.

use std::ops::Range;

use super::parse::{check, malformed, skip_value, take_sized, take_value};
use super::{MAX_DEPTH, Value, tag};
use crate::error::Result;

/// The names of the last record that was read, and where the wanted ones are among them.
///
/// A record with the same names costs one comparison for each. Any other is parsed, and becomes
/// the shape. Values are stepped over either way, and are checked only when they are decoded.
#[derive(Clone, Debug)]
pub struct Shape {
    wanted: Vec<String>,
    /// The position in the record of each wanted field.
    positions: Vec<Option<usize>>,
    names: Vec<Name>,
    /// The names as they are stored, each with its length in front.
    stored_names: Vec<u8>,
    /// Where each field of the last record starts, and then where the record ends.
    bounds: Vec<usize>,
}

#[derive(Clone, Debug)]
struct Name {
    /// Its place in `stored_names`.
    stored: Range<usize>,
    /// Its first 16 stored bytes, and a mask of those that it has.
    start: u128,
    mask: u128,
}

/// A record whose fields have been found. They are asked for by their place among the wanted.
#[derive(Clone, Copy, Debug)]
pub struct Row<'s, 'a> {
    shape: &'s Shape,
    record: &'a [u8],
    /// Whether its names differ from those of the record before it.
    pub is_new: bool,
}

/// The bytes of one value, from its tag on. They are not yet checked.
#[derive(Clone, Copy, Debug)]
pub struct StoredValue<'a>(pub(super) &'a [u8]);

impl Shape {
    /// `wanted` may be in any order, and may repeat a name. The first shape has no fields.
    pub fn new(wanted: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let wanted = Vec::from_iter(wanted.into_iter().map(Into::into));
        let positions = vec![None; wanted.len()];
        Self { wanted, positions, names: Vec::new(), stored_names: Vec::new(), bounds: vec![0] }
    }

    /// Finds the fields of `record`. It is an error if its names or its lengths are malformed.
    #[inline]
    pub fn read<'s, 'a>(&'s mut self, record: &'a [u8]) -> Result<Row<'s, 'a>> {
        let is_new = self.confirm(record).is_none();
        if is_new && self.learn(record).is_none() {
            *self = Self::new(std::mem::take(&mut self.wanted));
            return Err(malformed());
        }
        Ok(Row { shape: self, record, is_new })
    }

    #[inline]
    fn confirm(&mut self, record: &[u8]) -> Option<()> {
        let mut rest = record;
        for (name, end) in self.names.iter().zip(&mut self.bounds[1..]) {
            let len = name.stored.end - name.stored.start;
            let is_same = match rest.first_chunk() {
                Some(&start) if len <= 16 => u128::from_le_bytes(start) & name.mask == name.start,
                _ => rest.starts_with(&self.stored_names[name.stored.clone()]),
            };
            rest = rest.get(len..).filter(|_| is_same)?;
            skip_value(&mut rest)?;
            *end = record.len() - rest.len();
        }
        rest.is_empty().then_some(())
    }

    #[inline(never)]
    fn learn(&mut self, record: &[u8]) -> Option<()> {
        self.names.clear();
        self.stored_names.clear();
        self.bounds.truncate(1);
        let (mut rest, mut previous) = (record, None);
        while !rest.is_empty() {
            let entry = rest;
            let name = str::from_utf8(take_sized(&mut rest)?).ok()?;
            (previous.replace(name) < Some(name)).then_some(())?;
            let stored = &entry[..entry.len() - rest.len()];
            self.names.try_reserve(1).and(self.bounds.try_reserve(1)).ok()?;
            self.names.push(Name::new(stored, self.stored_names.len()));
            self.stored_names.extend_from_slice(stored);
            skip_value(&mut rest)?;
            self.bounds.push(record.len() - rest.len());
        }
        for (wanted, position) in self.wanted.iter().zip(&mut self.positions) {
            let compare = |name: &Name| name.text(&self.stored_names).cmp(wanted.as_bytes());
            *position = self.names.binary_search_by(compare).ok();
        }
        Some(())
    }
}

impl Name {
    fn new(stored: &[u8], at: usize) -> Self {
        let (mut start, len) = ([0; 16], stored.len().min(16));
        start[..len].copy_from_slice(&stored[..len]);
        let (start, mask) = (u128::from_le_bytes(start), u128::MAX >> (8 * (16 - len)));
        Self { stored: at..at + stored.len(), start, mask }
    }

    fn text<'a>(&self, stored_names: &'a [u8]) -> &'a [u8] {
        take_sized(&mut &stored_names[self.stored.clone()]).unwrap_or_default()
    }
}

impl<'s, 'a> Row<'s, 'a> {
    /// The value of the wanted field at `place`, if the record has it.
    #[inline(always)]
    pub fn get(&self, place: usize) -> Result<Option<Value<'a>>> {
        self.stored(place).map(StoredValue::decode).transpose()
    }

    /// Like [`get`](Self::get), but not decoded.
    #[inline(always)]
    pub fn stored(&self, place: usize) -> Option<StoredValue<'a>> {
        let (Shape { names, bounds, .. }, at) = (self.shape, self.shape.positions[place]?);
        let name = &names[at].stored;
        Some(StoredValue(&self.record[bounds[at] + (name.end - name.start)..bounds[at + 1]]))
    }

    /// The values of all the record's fields, wanted or not, in order.
    #[inline(always)]
    pub fn values(&self) -> impl Iterator<Item = StoredValue<'a>> + use<'s, 'a> {
        let (Shape { names, bounds, .. }, record) = (self.shape, self.record);
        names.iter().zip(bounds.array_windows()).map(move |(name, &[start, end])| {
            StoredValue(&record[start + (name.stored.end - name.stored.start)..end])
        })
    }

    /// The stored name and value of the wanted field at `place`. Those of several, in the order of
    /// their names, are a record too.
    #[inline]
    pub fn entry(&self, place: usize) -> Option<&'a [u8]> {
        let at = self.shape.positions[place]?;
        Some(&self.record[self.shape.bounds[at]..self.shape.bounds[at + 1]])
    }

    /// The names of all the record's fields, wanted or not, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &'s str> + use<'s> {
        let Shape { names, stored_names, .. } = self.shape;
        names.iter().map(|name| str::from_utf8(name.text(stored_names)).unwrap_or_default())
    }
}

impl<'a> StoredValue<'a> {
    /// Checks the value.
    #[inline(always)]
    pub fn decode(self) -> Result<Value<'a>> {
        self.try_decode().ok_or_else(malformed)
    }

    /// Like [`decode`](Self::decode), with no message.
    #[inline(always)]
    pub fn try_decode(mut self) -> Option<Value<'a>> {
        take_value(&mut self.0).filter(|&value| check(value, MAX_DEPTH - 1).is_some())
    }

    /// The value, if it is a float other than NaN. This is quicker than decoding it.
    #[inline(always)]
    pub fn plain_float(self) -> Option<f64> {
        let &[tag::FLOAT, ref bytes @ ..] = self.0.first_chunk::<9>()? else { return None };
        Some(f64::from_le_bytes(*bytes)).filter(|float| !float.is_nan())
    }

    /// Its tag, and all that follows. Two arrays of one type and shape differ only in their last
    /// bytes, which are the elements.
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }
}
