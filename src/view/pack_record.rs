//! The type of a pack's tokens, and the bytes of its records.

use std::borrow::Cow;
use std::ops::Range;

use half::f16;

use super::Dataset;
use super::pack::PackOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::format::MAX_RECORD_SIZE;
use crate::format::fields::build::vector_header;
use crate::format::fields::schema::Summary;
use crate::format::fields::{self, Dtype, Element, Field, Kind, Value};
use crate::shard::read::batch::{Batch, Span};
use crate::support::buffer::try_with_capacity;

const SEGMENTS: &str = "segments";
const SEGMENT_TYPE: &str = "i4";
const SEGMENT_SIZE: usize = 4;
/// A bound on what a record's two arrays need besides their elements and the field's name.
const OVERHEAD: u64 = 256;

/// All the records of a pack differ only in the elements of their arrays.
#[derive(Default)]
pub(super) struct RecordFormat {
    field: String,
    dtype: String,
    pub token_size: usize,
    separator: Vec<u8>,
    /// The summary of the arrays, without a count.
    fields: Vec<Field>,
    /// The bytes that come before each array's elements, and where in a record they start.
    headers: Vec<(usize, Vec<u8>)>,
    tokens_at: usize,
    segments_at: Option<usize>,
    size: usize,
}

impl RecordFormat {
    pub(super) fn new(
        view: &Dataset,
        field: &str,
        length: u64,
        options: &PackOptions,
    ) -> Result<Self> {
        let refuse = |problem: &str| view.argument_error(problem);
        if length == 0 {
            return Err(refuse("the length to pack to must be at least 1"));
        } else if options.segments && field == SEGMENTS {
            return Err(refuse("segments cannot be added beside a field named \"segments\""));
        }
        let dtype = token_type(view, field)?;
        let parsed = Dtype::parse(&dtype)?;
        let mut arrays = vec![(field, parsed)];
        if options.segments {
            arrays.push((SEGMENTS, Dtype::parse(SEGMENT_TYPE)?));
        }
        let width: u64 = arrays.iter().map(|(_, dtype)| dtype.size() as u64).sum();
        let room = (MAX_RECORD_SIZE as u64).saturating_sub(OVERHEAD + field.len() as u64);
        if length > room / width {
            return Err(refuse(&format!("the length {length} makes records of over 1 GiB")));
        }
        let mut format = Self { field: field.into(), token_size: parsed.size(), ..Self::default() };
        if let Some(token) = options.separator {
            let problem = format!("the separator {token} does not fit {field:?}, of type {dtype}");
            format.separator = encode_token(token, parsed).ok_or_else(|| refuse(&problem))?;
        }
        arrays.sort_by_key(|&(name, _)| name);
        arrays.into_iter().for_each(|(name, dtype)| format.add_array(name, dtype, length));
        Ok(Self { dtype, ..format })
    }

    /// Puts the array `name` at the end of the record.
    fn add_array(&mut self, name: &str, dtype: Dtype, length: u64) {
        let header = vector_header(name, dtype, length);
        let elements_at = self.size + header.len();
        if name == self.field {
            self.tokens_at = elements_at;
        } else {
            self.segments_at = Some(elements_at);
        }
        self.headers.push((self.size, header));
        self.size = elements_at + length as usize * dtype.size();
        let (name, dtype, shape) =
            (name.into(), Some(dtype.name().into()), Some(vec![Some(length)]));
        self.fields.push(Field { name, kind: Kind::Array, dtype, shape, ..Field::default() });
    }

    pub(super) fn record_size(&self) -> u64 {
        self.size as u64
    }

    /// The summary of `count` records.
    pub(super) fn fields(&self, count: u64) -> Vec<Field> {
        self.fields.iter().map(|field| Field { count, ..field.clone() }).collect()
    }

    /// The bytes of the tokens of `document`, which must have `count` of them.
    pub(super) fn tokens<'a>(&self, document: &'a [u8], count: u64) -> Result<Cow<'a, [u8]>> {
        let Self { field, dtype, .. } = self;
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
        let tokens = tokens.ok_or_else(|| {
            let problem =
                format!("the field {field:?} is no one-dimensional array of {dtype} here");
            Error::new(ErrorKind::InvalidRecord, problem)
        })?;
        if tokens.len() as u64 != count * self.token_size as u64 {
            let problem = format!("the index gives the field {field:?} another length, {count}");
            return Err(Error::new(ErrorKind::InvalidRecord, problem)
                .with_remedy("delete the dataset's *.lengths-* files, and index it again"));
        }
        Ok(tokens)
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

    /// Copies the `part` of a document's `tokens` to the token `at` of `record`, and returns how
    /// many that is. The separator counts as the document's last token.
    #[inline]
    pub(super) fn copy(
        &self,
        tokens: &[u8],
        part: &Range<u64>,
        segment: usize,
        at: usize,
        record: &mut [u8],
    ) -> usize {
        let (count, size) = ((part.end - part.start) as usize, self.token_size);
        let tokens =
            &tokens[part.start as usize * size..tokens.len().min(part.end as usize * size)];
        let room = &mut record[self.tokens_at + at * size..][..count * size];
        let (room, rest) = room.split_at_mut(tokens.len());
        room.copy_from_slice(tokens);
        if !rest.is_empty() {
            rest.copy_from_slice(&self.separator);
        }
        if let Some(start) = self.segments_at {
            let room = &mut record[start + at * SEGMENT_SIZE..][..count * SEGMENT_SIZE];
            room.as_chunks_mut::<SEGMENT_SIZE>().0.fill((segment as i32).to_le_bytes());
        }
        count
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

/// The element type of `field`, from the manifests or else from the first record. Lists give `i8`,
/// and so do integers of unlike types, unless some need `u8`.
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
