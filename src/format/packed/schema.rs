//! What the bits of a packed row mean, and the two ways to read them: as a record, or as cells.
//!
//! Each column has a *code* in each row. The first codes stand for the values that the column lists,
//! such as null, text and outliers. The others stand for numbers, in equal steps from a base.

use std::ops::Range;

use super::number::{NumberKind, to_words};
use super::search::rows_outside;
use super::{MAX_COLUMNS, PADDING};
use crate::format::fields::cells::{CellKind, Cells, MAX_NUMBER_LEN, write_number};
use crate::format::fields::{is_one_value, take_sized};
use crate::format::hash::hash128;
use crate::format::{array_at, varint};

#[derive(Clone)]
pub(crate) struct Schema {
    columns: Box<[Column]>,
    /// The schema as it is stored, and then [`PADDING`].
    bytes: Box<[u8]>,
    /// Where the listed values of all the columns lie in `bytes`. That of an absent field is empty.
    listed: Box<[Range<u32>]>,
    names_hash: u128,
    max_record_len: usize,
}

#[derive(Clone)]
struct Column {
    /// Where its code starts in a row, in bits.
    offset: u32,
    first_listed: u32,
    listed_count: u64,
    mask: u64,
    /// The number that the code 0 would have.
    origin: u64,
    step: u64,
    kind: NumberKind,
    /// Where its name lies in the schema's bytes, with its length in front.
    name: Range<u32>,
}

/// One column of a schema that is being written.
pub(super) struct ColumnSpec {
    pub kind: NumberKind,
    pub width: u32,
    pub base: u64,
    pub step: u64,
    pub listed_count: u64,
    /// The listed values, each with its length in front.
    pub listed: Vec<u8>,
}

impl ColumnSpec {
    /// `name` has its length in front.
    pub(super) fn put(&self, name: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(name);
        self.kind.put(out);
        out.push(self.width as u8);
        let zigzag = self.base << 1 ^ (self.base as i64 >> 63) as u64;
        [zigzag, self.step, self.listed_count].into_iter().for_each(|n| varint::put(out, n));
        out.extend_from_slice(&self.listed);
    }
}

impl Column {
    #[inline(always)]
    fn code(&self, row: &[u8]) -> u64 {
        let (bytes, shift) = (&row[self.offset as usize / 8..][..9], self.offset % 8);
        let low = u64::from_le_bytes(array_at(bytes, 0)) >> shift;
        if self.mask >> 56 == 0 {
            return low & self.mask;
        }
        (low | u64::from(bytes[8]) << 1 << (63 - shift)) & self.mask
    }

    /// Sets the code of each of the rows of `row_len` bytes, which follow each other in `bytes`.
    fn copy_codes(&self, bytes: &[u8], row_len: usize, codes: &mut [u64]) {
        let (start, shift, mask) = (self.offset as usize / 8, self.offset % 8, self.mask);
        let rows = codes.iter_mut().enumerate();
        if mask >> 56 != 0 {
            return rows.for_each(|(row, code)| *code = self.code(&bytes[row * row_len..]));
        }
        for (row, code) in rows {
            *code = u64::from_le_bytes(array_at(bytes, start + row * row_len)) >> shift & mask;
        }
    }

    #[inline(always)]
    fn number(&self, code: u64) -> u64 {
        self.origin.wrapping_add(self.step.wrapping_mul(code))
    }
}

impl Schema {
    pub(super) fn parse(bytes: &[u8], row_len: usize) -> Option<Self> {
        let (mut columns, mut listed, mut names) = (Vec::new(), Vec::new(), Vec::new());
        let (mut rest, mut previous, mut offset, mut max_record_len) = (bytes, None, 0, 0);
        let position = |rest: &[u8]| (bytes.len() - rest.len()) as u32;
        while !rest.is_empty() && columns.len() < MAX_COLUMNS {
            let start = position(rest);
            let text = str::from_utf8(take_sized(&mut rest)?).ok()?;
            (previous.replace(text) < Some(text)).then_some(())?;
            let name = start..position(rest);
            names.extend_from_slice(&bytes[name.start as usize..name.end as usize]);

            let kind = NumberKind::take(&mut rest)?;
            let mut longest = MAX_NUMBER_LEN;
            if let NumberKind::Suffix { prefix, size } = &kind {
                is_one_value(&[prefix, &[0; 8][..usize::from(*size)]].concat()).then_some(())?;
                longest += prefix.len();
            }
            let width = u32::from(*rest.split_off_first().filter(|&&width| width <= 64)?);
            let (zigzag, step) = (varint::take(&mut rest)?, varint::take(&mut rest)?);
            let (first_listed, listed_count) = (listed.len() as u32, varint::take(&mut rest)?);
            for _ in 0..listed_count {
                let value = take_sized(&mut rest).filter(|v| v.is_empty() || is_one_value(v))?;
                listed.push(position(rest) - value.len() as u32..position(rest));
                longest = longest.max(value.len());
            }
            max_record_len += name.len() + longest;
            let base = zigzag >> 1 ^ (zigzag & 1).wrapping_neg();
            let origin = base.wrapping_sub(step.wrapping_mul(listed_count));
            let mask = ((1_u128 << width) - 1) as u64;
            columns.push(Column {
                offset,
                first_listed,
                listed_count,
                mask,
                origin,
                step,
                kind,
                name,
            });
            offset += width;
        }
        (rest.is_empty() && offset.div_ceil(8).max(1) as usize == row_len).then(|| Self {
            columns: columns.into(),
            bytes: [bytes, &[0; PADDING]].concat().into(),
            listed: listed.into(),
            names_hash: hash128(&names),
            max_record_len,
        })
    }

    pub(crate) fn column_count(&self) -> usize {
        self.columns.len()
    }

    /// About how much memory it takes.
    pub(crate) fn size(&self) -> usize {
        size_of_val(&*self.columns) + self.bytes.len() + size_of_val(&*self.listed)
    }

    /// How many bytes [`write_record`](Self::write_record) needs.
    #[inline]
    pub(crate) fn record_room(&self) -> usize {
        self.max_record_len + PADDING
    }

    #[inline(always)]
    fn part(&self, range: &Range<u32>) -> &[u8] {
        &self.bytes[range.start as usize..range.end as usize]
    }

    #[inline(always)]
    fn listed(&self, column: &Column, code: u64) -> Option<&Range<u32>> {
        (code < column.listed_count)
            .then(|| &self.listed[(column.first_listed + code as u32) as usize])
    }

    /// Copies a part of the schema's bytes, and returns its length. A short one is copied with what
    /// follows it, since a fixed size is quicker.
    #[inline(always)]
    fn copy(&self, range: &Range<u32>, out: &mut [u8]) -> usize {
        let len = (range.end - range.start) as usize;
        if len <= PADDING {
            out[..PADDING].copy_from_slice(&self.bytes[range.start as usize..][..PADDING]);
        } else {
            out[..len].copy_from_slice(self.part(range));
        }
        len
    }

    /// Writes the record of the row that starts `row`, and returns its length.
    #[inline]
    pub(crate) fn write_record(&self, row: &[u8], out: &mut [u8]) -> usize {
        let mut at = 0;
        for column in &self.columns {
            let code = column.code(row);
            let listed = self.listed(column, code);
            if listed.is_some_and(Range::is_empty) {
                continue;
            }
            at += self.copy(&column.name, &mut out[at..]);
            let (out, number) = (&mut out[at..], column.number(code));
            at += match (listed, &column.kind) {
                (Some(value), _) => self.copy(value, out),
                (None, NumberKind::Suffix { prefix, size }) => {
                    out[..prefix.len()].copy_from_slice(prefix);
                    out[prefix.len()..][..8].copy_from_slice(&number.to_le_bytes());
                    prefix.len() + usize::from(*size)
                }
                (None, kind) => {
                    let (kind, word) = kind.cell(number);
                    write_number(kind, word, out.first_chunk_mut().expect("there is room"))
                }
            };
        }
        at
    }

    /// The cell for `code`. The bytes of an encoded value are kept in `cells`.
    #[inline(always)]
    fn cell(&self, column: &Column, code: u64, cells: &mut Cells) -> (CellKind, u64) {
        match column.kind {
            _ if code < column.listed_count => self.any_cell(column, code, cells),
            NumberKind::Decimal(digits) => NumberKind::Decimal(digits).cell(column.number(code)),
            NumberKind::Suffix { .. } => self.any_cell(column, code, cells),
            ref kind => kind.cell(column.number(code)),
        }
    }

    #[inline(never)]
    fn any_cell(&self, column: &Column, code: u64, cells: &mut Cells) -> (CellKind, u64) {
        match (self.listed(column, code), &column.kind) {
            (Some(value), _) => {
                let (value, mut rest) = (self.part(value), self.part(value));
                if value.is_empty() {
                    return (CellKind::Absent, 0);
                }
                cells.take(&mut rest).unwrap_or_else(|| cells.keep([value, &[]]))
            }
            (None, NumberKind::Suffix { prefix, size }) => {
                cells.keep([prefix, &column.number(code).to_le_bytes()[..usize::from(*size)]])
            }
            (None, kind) => kind.cell(column.number(code)),
        }
    }

    /// Sets the cells at `places`, for rows of `row_len` bytes that follow each other in `bytes`.
    fn unpack_column(
        &self,
        column: &Column,
        (bytes, row_len): (&[u8], usize),
        places: Range<usize>,
        cells: &mut Cells,
    ) {
        let code = |row: usize| column.code(&bytes[row * row_len..]);
        let words = &mut cells.words[places.clone()];
        column.copy_codes(bytes, row_len, words);
        let mut others = match column.listed_count {
            0 => Vec::new(),
            listed => rows_outside(words, &(listed..=u64::MAX)),
        };
        match to_words(&column.kind, column.origin, column.step, words) {
            Some(kind) => cells.kinds[places.clone()].fill(kind),
            None => others = Vec::from_iter(0..places.len()),
        }
        for row in others {
            let cell = self.cell(column, code(row), cells);
            cells.set(places.start + row, cell);
        }
    }
}

/// Reads the fields with some names out of the rows of any packed chunks.
pub(crate) struct Unpacker<'a> {
    names: &'a [String],
    /// The cells for each of the names.
    pub columns: Vec<Cells>,
    /// How many rows are filled.
    len: usize,
    /// The column that has each name, in the schemas that have this hash of their names.
    places: Vec<Option<usize>>,
    names_hash: Option<u128>,
}

impl<'a> Unpacker<'a> {
    /// It must get exactly `count` rows.
    pub(crate) fn new(names: &'a [String], count: usize) -> Option<Self> {
        let columns = names.iter().map(|_| Cells::absent(count)).collect::<Option<_>>()?;
        Some(Self { names, columns, len: 0, places: Vec::new(), names_hash: None })
    }

    #[inline(always)]
    fn follow(&mut self, schema: &Schema) {
        if self.names_hash != Some(schema.names_hash) {
            self.find_columns(schema);
        }
    }

    fn find_columns(&mut self, schema: &Schema) {
        self.names_hash = Some(schema.names_hash);
        let text = |column: &Column| take_sized(&mut schema.part(&column.name));
        let find = |name: &String| {
            schema.columns.binary_search_by(|column| text(column).cmp(&Some(name.as_bytes()))).ok()
        };
        self.places = self.names.iter().map(find).collect();
    }

    /// Adds the row that starts `row`.
    #[inline]
    pub(crate) fn push_row(&mut self, schema: &Schema, row: &[u8]) {
        self.follow(schema);
        let at = self.len;
        for (place, cells) in self.places.iter().zip(&mut self.columns) {
            if let Some(column) = place.and_then(|place| schema.columns.get(place)) {
                let cell = schema.cell(column, column.code(row), cells);
                cells.set(at, cell);
            }
        }
        self.len += 1;
    }

    /// Adds `count` rows of `row_len` bytes, which follow each other in `bytes`.
    pub(crate) fn push_rows(
        &mut self,
        schema: &Schema,
        bytes: &[u8],
        row_len: usize,
        count: usize,
    ) {
        self.follow(schema);
        for (place, cells) in self.places.iter().zip(&mut self.columns) {
            if let Some(column) = place.and_then(|place| schema.columns.get(place)) {
                schema.unpack_column(column, (bytes, row_len), self.len..self.len + count, cells);
            }
        }
        self.len += count;
    }
}
