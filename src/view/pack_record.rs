//! The types of a pack's tokens, and the bytes of its records.

use std::borrow::Cow;
use std::ops::Range;

use half::f16;

use super::Dataset;
use super::pack_options::{PackArguments, PackedField};
use crate::error::{Error, ErrorKind, Result};
use crate::format::MAX_RECORD_SIZE;
use crate::format::fields::build::vector_header;
use crate::format::fields::schema::Summary;
use crate::format::fields::{self, Dtype, Element, Field, Kind, Value};
use crate::shard::read::batch::{Batch, Span};
use crate::support::buffer::try_with_capacity;

const SEGMENTS: &str = "segments";
const POSITIONS: &str = "positions";
/// The type of the segments and of the positions.
const COUNT_TYPE: &str = "i4";
const COUNT_SIZE: usize = 4;
const PADDING_SEGMENT: i32 = -1;
/// A bound on what each of a record's arrays needs besides its elements and its name.
const OVERHEAD: u64 = 64;

/// All the records of a pack differ only in the elements of their arrays.
#[derive(Default)]
pub(super) struct RecordFormat {
    /// The packed fields, in the order in which they were given.
    columns: Vec<Column>,
    length: usize,
    /// The bytes of one token of all the packed fields.
    pub token_size: usize,
    /// The summary of the arrays, without a count.
    fields: Vec<Field>,
    /// The bytes that come before each array's elements, and where in a record they start.
    headers: Vec<(usize, Vec<u8>)>,
    segments_at: Option<usize>,
    positions_at: Option<usize>,
    size: usize,
}

/// One packed field.
struct Column {
    name: String,
    dtype: String,
    token_size: usize,
    /// Where its elements start in a record.
    at: usize,
    /// These are the bytes of one element. A separator that is not wanted has none.
    separator: Vec<u8>,
    pad: Vec<u8>,
    first: Option<Vec<u8>>,
}

impl RecordFormat {
    pub(super) fn new(view: &Dataset, arguments: &PackArguments) -> Result<Self> {
        let refuse = |problem: &str| view.argument_error(problem);
        let &PackArguments { ref fields, length, segments, positions, .. } = arguments;
        if length == 0 {
            return Err(refuse("the length to pack to must be at least 1"));
        } else if fields.is_empty() {
            return Err(refuse("give at least one field to pack"));
        }
        let columns = fields.iter().map(|field| Column::new(view, field));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let mut arrays =
            Vec::from_iter(columns.iter().map(|own| (own.name.clone(), own.dtype.clone())));
        for (name, _) in [(SEGMENTS, segments), (POSITIONS, positions)].iter().filter(|own| own.1) {
            if fields.iter().any(|field| field.name == *name) {
                return Err(refuse(&format!(
                    "{name} cannot be added beside a field named {name:?}"
                )));
            }
            arrays.push((name.to_string(), COUNT_TYPE.into()));
        }
        let token_size: usize = columns.iter().map(|column| column.token_size).sum();
        let width = token_size + COUNT_SIZE * (arrays.len() - columns.len());
        let overhead = arrays.iter().map(|(name, _)| OVERHEAD + name.len() as u64).sum();
        if length > (MAX_RECORD_SIZE as u64).saturating_sub(overhead) / width as u64 {
            return Err(refuse(&format!("the length {length} makes records of over 1 GiB")));
        }
        let mut format = Self { columns, length: length as usize, token_size, ..Self::default() };
        arrays.sort();
        for (name, dtype) in &arrays {
            format.add_array(name, Dtype::parse(dtype)?);
        }
        Ok(format)
    }

    /// Puts the array `name` at the end of the record.
    fn add_array(&mut self, name: &str, dtype: Dtype) {
        let header = vector_header(name, dtype, self.length as u64);
        let elements_at = self.size + header.len();
        match self.columns.iter_mut().find(|column| column.name == name) {
            Some(column) => column.at = elements_at,
            None if name == SEGMENTS => self.segments_at = Some(elements_at),
            None => self.positions_at = Some(elements_at),
        }
        self.headers.push((self.size, header));
        self.size = elements_at + self.length * dtype.size();
        let (name, dtype, shape) =
            (name.into(), Some(dtype.name().into()), Some(vec![Some(self.length as u64)]));
        self.fields.push(Field { name, kind: Kind::Array, dtype, shape, ..Field::default() });
    }

    pub(super) fn record_size(&self) -> u64 {
        self.size as u64
    }

    /// The summary of `count` records.
    pub(super) fn fields(&self, count: u64) -> Vec<Field> {
        self.fields.iter().map(|field| Field { count, ..field.clone() }).collect()
    }

    /// Sets `tokens` to the bytes of each packed field of `document`. All must have `count` tokens.
    pub(super) fn parse<'a>(
        &self,
        document: &'a [u8],
        count: u64,
        tokens: &mut Vec<Cow<'a, [u8]>>,
    ) -> Result<()> {
        tokens.clear();
        for column in &self.columns {
            let own = column.tokens(document, count)?;
            if own.len() as u64 != count * column.token_size as u64 {
                let (name, first) = (&column.name, &self.columns[0].name);
                let found = own.len() / column.token_size;
                let (problem, remedy) = match tokens.is_empty() {
                    true => (
                        format!("the index gives the field {name:?} another length, {count}"),
                        "delete the dataset's *.lengths-* files, and index it again",
                    ),
                    false => (
                        format!("the field {name:?} has {found} tokens, but {first:?} has {count}"),
                        "pack only fields that have an element for each token",
                    ),
                };
                return Err(Error::new(ErrorKind::InvalidRecord, problem).with_remedy(remedy));
            }
            tokens.push(own);
        }
        Ok(())
    }

    /// Copies the `part` of a document's `tokens` to the token `at` of `record`, and returns how
    /// many that is. The separator counts as the document's last token.
    #[inline]
    pub(super) fn copy(
        &self,
        tokens: &[Cow<[u8]>],
        part: &Range<u64>,
        segment: usize,
        at: usize,
        record: &mut [u8],
    ) -> usize {
        let count = (part.end - part.start) as usize;
        for (column, tokens) in self.columns.iter().zip(tokens) {
            let size = column.token_size;
            let tokens =
                &tokens[part.start as usize * size..tokens.len().min(part.end as usize * size)];
            let room = &mut record[column.at + at * size..][..count * size];
            let (own, rest) = room.split_at_mut(tokens.len());
            own.copy_from_slice(tokens);
            if !rest.is_empty() {
                rest.copy_from_slice(&column.separator);
            }
            if let Some(first) = &column.first {
                room[..size].copy_from_slice(first);
            }
        }
        self.number(at..at + count, segment as i32, record);
        count
    }

    /// Pads `record` after its first `filled` tokens.
    pub(super) fn pad(&self, filled: usize, record: &mut [u8]) {
        for Column { at, token_size: size, pad, .. } in &self.columns {
            let room = &mut record[at + filled * size..at + self.length * size];
            room.chunks_exact_mut(*size).for_each(|element| element.copy_from_slice(pad));
        }
        self.number(filled..self.length, PADDING_SEGMENT, record);
    }

    /// Writes the segments and the positions of the `tokens` of one document.
    #[inline]
    fn number(&self, tokens: Range<usize>, segment: i32, record: &mut [u8]) {
        let bytes = |at: usize| at + tokens.start * COUNT_SIZE..at + tokens.end * COUNT_SIZE;
        if let Some(at) = self.segments_at {
            record[bytes(at)].as_chunks_mut::<COUNT_SIZE>().0.fill(segment.to_le_bytes());
        }
        if let Some(at) = self.positions_at {
            let (room, _) = record[bytes(at)].as_chunks_mut::<COUNT_SIZE>();
            for (position, element) in room.iter_mut().enumerate() {
                *element = (position as i32).to_le_bytes();
            }
        }
    }

    /// Adds the record whose elements have been copied to the spare room of `batch`.
    pub(super) fn finish(&self, batch: &mut Batch) -> Result<()> {
        let start = batch.buffer.len();
        let record = batch.buffer.spare(self.size)?;
        for (at, header) in &self.headers {
            record[*at..][..header.len()].copy_from_slice(header);
        }
        batch.buffer.advance(self.size);
        batch.spans.push(Span::new(Span::OWN, start..start + self.size));
        Ok(())
    }
}

impl Column {
    fn new(view: &Dataset, field: &PackedField) -> Result<Self> {
        let (name, dtype) = (field.name.clone(), token_type(view, &field.name)?);
        let parsed = Dtype::parse(&dtype)?;
        let encode = |what: &str, token: i128| {
            encode_token(token, parsed).ok_or_else(|| {
                let problem = format!("the {what} {token} does not fit {name:?}, of type {dtype}");
                view.argument_error(problem)
            })
        };
        let remedy = "store labels as signed integers, or give `labels` as None if these are none";
        let first = field.first.map(|token| encode("pad and ignored label", token));
        let first = first.transpose().map_err(|error| error.with_remedy(remedy))?;
        let separator = field.separator.map(|token| encode("separator", token)).transpose()?;
        let token_size = parsed.size();
        let pad = if field.pad == 0 { vec![0; token_size] } else { encode("pad", field.pad)? };
        let separator = separator.unwrap_or_default();
        Ok(Self { name, dtype, token_size, at: 0, separator, pad, first })
    }

    /// The bytes of the tokens of `document`, which should have `count` of them.
    fn tokens<'a>(&self, document: &'a [u8], count: u64) -> Result<Cow<'a, [u8]>> {
        let Self { name: field, dtype, .. } = self;
        let tokens = match fields::get(document, field)? {
            Some(Value::Array(array)) if array.shape().count() != 1 => None,
            Some(Value::Array(array)) if array.dtype().name() == dtype => Some(array.data().into()),
            Some(Value::Array(array)) => {
                let integer = |element| match element {
                    Element::Int(int) => Some(int),
                    Element::Bool(truth) => Some(truth.into()),
                    _ => None,
                };
                self.widen(array.elements().map(integer), count)?
            }
            Some(Value::List(list)) => {
                let integer = |item| match item {
                    Value::Int(int) => Some(int),
                    Value::Bool(truth) => Some(truth.into()),
                    _ => None,
                };
                self.widen(list.iter().map(integer), count)?
            }
            _ => None,
        };
        tokens.ok_or_else(|| {
            let problem =
                format!("the field {field:?} is no one-dimensional array of {dtype} here");
            Error::new(ErrorKind::InvalidRecord, problem)
        })
    }

    /// About `count` integers as tokens of 64 bits. `None` unless the pack has those, and all fit.
    fn widen(
        &self,
        integers: impl Iterator<Item = Option<i128>>,
        count: u64,
    ) -> Result<Option<Cow<'static, [u8]>>> {
        let range = match &*self.dtype {
            "i8" => i64::MIN.into()..=i64::MAX.into(),
            "u8" => 0..=i128::from(u64::MAX),
            _ => return Ok(None),
        };
        let mut tokens = try_with_capacity(count as usize)?;
        for integer in integers {
            let Some(token) = integer.filter(|int| range.contains(int)) else { return Ok(None) };
            tokens.push((token as u64).to_le_bytes());
        }
        Ok(Some(tokens.into_flattened().into()))
    }
}

/// The element type of `field`, from the manifests or else from the first record. Lists give `i8`,
/// and so do integers of different types, unless some need `u8`.
fn token_type(view: &Dataset, field: &str) -> Result<String> {
    let summary = match view.field(field)? {
        Some(summary) => summary.clone(),
        None if view.is_empty() => return Ok("i8".into()),
        None => {
            let (record, mut summary) = (view.select_columns([field])?.get(0)?, Summary::new());
            summary.observe(fields::parse(&record).map_err(|error| view.name_record(error, 0))?);
            let found = summary.finish().unwrap_or_default().pop();
            found.ok_or_else(|| view.argument_error(format!("there is no field {field:?}")))?
        }
    };
    match (summary.kind, &summary.dtype, summary.shape.as_deref(), &summary.fields[..]) {
        (Kind::Array, Some(dtype), Some([_]), _) => Ok(dtype.clone()),
        (Kind::List, _, _, []) => Ok("i8".into()),
        (Kind::List, _, _, [item]) if item.kind == Kind::Int => {
            Ok(item.dtype.as_deref().unwrap_or("i8").into())
        }
        (Kind::Mixed, Some(dtype), ..) if dtype == "i8" || dtype == "u8" => Ok(dtype.clone()),
        (Kind::Mixed, ..) => Err(view
            .argument_error(format!("the field {field:?} has mixed types or dtypes"))
            .with_remedy("store all its values as arrays of one dtype")),
        _ => Err(view.argument_error(format!(
            "the field {field:?} is no one-dimensional array or list of integers: it holds {summary}"
        ))),
    }
}

/// The bytes of `token` as an element of type `dtype`, if that holds it exactly.
fn encode_token(token: i128, dtype: Dtype) -> Option<Vec<u8>> {
    let size = dtype.size();
    let integer =
        |range: Range<i128>| range.contains(&token).then(|| token.to_le_bytes()[..size].to_vec());
    let float = |value: f64, bytes: &[u8]| (value as i128 == token).then(|| bytes.to_vec());
    let (half, single, double) = (f16::from_f64(token as f64), token as f32, token as f64);
    match (dtype.kind(), size) {
        ('b', _) => integer(0..2),
        ('u', _) => integer(0..1 << (8 * size)),
        ('i', _) => integer(-(1 << (8 * size - 1))..1 << (8 * size - 1)),
        ('f', 2) => float(half.into(), &half.to_le_bytes()),
        ('f', 4) => float(single.into(), &single.to_le_bytes()),
        ('f', _) => float(double, &double.to_le_bytes()),
        _ => None,
    }
}
