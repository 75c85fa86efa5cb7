//! The values of one field in many records, with the numbers among them decoded.

use super::parse::{skip_value, take_value};
use super::shape::StoredValue;
use super::{CANONICAL_NAN, Value, tag};
use crate::error::Result;
use crate::format::varint;
use crate::support::buffer::{NoMemory, try_with_capacity};

/// What the word of a cell means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CellKind {
    /// The record has no such field. The word is 0.
    Absent,
    /// The word is 0.
    Null,
    /// The word is 0 or 1.
    Bool,
    /// The word is an `i64`.
    Int,
    /// The word is an integer of 2^63 or more.
    Unsigned,
    /// The word has the bits of an `f64`.
    Float,
    /// Any other value. The word has the start and the length of its bytes, in 32 bits each.
    Encoded,
}

/// A cell for each record, which is a kind and a word.
#[derive(Clone, Debug, Default)]
pub struct Cells {
    /// The kind of each cell.
    pub kinds: Vec<CellKind>,
    /// The word of each cell.
    pub words: Vec<u64>,
    /// The bytes of the encoded values, which are not yet checked.
    encoded: Vec<u8>,
}

impl Cells {
    pub(crate) fn with_capacity(count: usize) -> Result<Self, NoMemory> {
        let (kinds, words) = (try_with_capacity(count)?, try_with_capacity(count)?);
        Ok(Self { kinds, words, encoded: Vec::new() })
    }

    /// `None` if there is no memory for `count` cells.
    pub(crate) fn absent(count: usize) -> Option<Self> {
        let mut cells = Self::with_capacity(count).ok()?;
        cells.kinds.resize(count, CellKind::Absent);
        cells.words.resize(count, 0);
        Some(cells)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.kinds.len()
    }

    /// How many bytes the encoded values take.
    #[inline]
    pub fn encoded_len(&self) -> usize {
        self.encoded.len()
    }

    /// Hands the words over, if every cell that has a value is of this `kind`.
    pub fn take_words(&mut self, kind: CellKind) -> Option<Vec<u64>> {
        let fits = |own| (own == kind) | matches!(own, CellKind::Absent | CellKind::Null);
        // With no early exit, the compiler can use vector instructions.
        let all_fit = self.kinds.iter().fold(true, |all_fit, &own| all_fit & fits(own));
        all_fit.then(|| std::mem::take(&mut self.words))
    }

    /// Checks the value at `row`, and gives it unless it is absent.
    #[inline]
    pub fn value(&self, row: usize) -> Result<Option<Value<'_>>> {
        let word = self.words[row];
        Ok(Some(match self.kinds[row] {
            CellKind::Absent => return Ok(None),
            CellKind::Null => Value::Null,
            CellKind::Bool => Value::Bool(word != 0),
            CellKind::Int => Value::Int((word as i64).into()),
            CellKind::Unsigned => Value::Int(word.into()),
            CellKind::Float => Value::Float(f64::from_bits(word)),
            CellKind::Encoded => StoredValue(self.bytes(word)).decode()?,
        }))
    }

    /// The bytes of the encoded value that has this `word`, from its tag on.
    #[inline]
    pub(crate) fn bytes(&self, word: u64) -> &[u8] {
        &self.encoded[(word >> 32) as usize..][..word as u32 as usize]
    }

    /// Appends the bytes that the value at `row` has in a record. An absent one has none.
    pub(crate) fn put(&self, row: usize, out: &mut Vec<u8>) {
        let word = self.words[row];
        let mut room = [0; MAX_NUMBER_LEN];
        let len = match self.kinds[row] {
            CellKind::Absent => 0,
            CellKind::Null => return out.push(tag::NULL),
            CellKind::Bool => return out.push(tag::FALSE + word as u8),
            CellKind::Encoded => return out.extend_from_slice(self.bytes(word)),
            kind => write_number(kind, word, &mut room),
        };
        out.extend_from_slice(&room[..len]);
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, (kind, word): (CellKind, u64)) {
        self.kinds.push(kind);
        self.words.push(word);
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, row: usize, cell: (CellKind, u64)) {
        (self.kinds[row], self.words[row]) = cell;
    }

    /// Adds the cell at `row` of `other`.
    #[inline]
    pub(crate) fn push_from(&mut self, other: &Self, row: usize) {
        let cell = match (other.kinds[row], other.words[row]) {
            (CellKind::Encoded, word) => self.keep([other.bytes(word), &[]]),
            cell => cell,
        };
        self.push(cell);
    }

    /// Takes one value off `rest`, and gives the cell for it without adding that.
    #[inline(always)]
    pub(crate) fn take(&mut self, rest: &mut &[u8]) -> Option<(CellKind, u64)> {
        let start = *rest;
        if let Some((&[tag::FLOAT, ref bytes @ ..], after)) = rest.split_first_chunk::<9>() {
            let bits = u64::from_le_bytes(*bytes);
            *rest = after;
            return (!f64::from_bits(bits).is_nan() || bits == CANONICAL_NAN)
                .then_some((CellKind::Float, bits));
        } else if *rest.first()? > tag::NEGATIVE {
            skip_value(rest)?;
            return Some(self.keep([&start[..start.len() - rest.len()], &[]]));
        }
        Some(match take_value(rest)? {
            Value::Bool(truth) => (CellKind::Bool, truth.into()),
            Value::Int(int) if int > i64::MAX.into() => (CellKind::Unsigned, int as u64),
            Value::Int(int) => (CellKind::Int, int as u64),
            _ => (CellKind::Null, 0),
        })
    }

    /// Keeps a value that is made of two `pieces`, and gives the cell for it without adding that.
    /// The caller must stop long before the values take 4 GiB.
    #[inline]
    pub(crate) fn keep(&mut self, pieces: [&[u8]; 2]) -> (CellKind, u64) {
        let start = self.encoded.len();
        pieces.into_iter().for_each(|piece| self.encoded.extend_from_slice(piece));
        (CellKind::Encoded, (start as u64) << 32 | (self.encoded.len() - start) as u64)
    }
}

/// The most bytes that an integer or a float has in a record.
pub(crate) const MAX_NUMBER_LEN: usize = 11;

/// Writes an integer or a float as it stands in a record, and returns its length.
#[inline(always)]
pub(crate) fn write_number(kind: CellKind, word: u64, out: &mut [u8; MAX_NUMBER_LEN]) -> usize {
    if kind == CellKind::Float {
        out[0] = tag::FLOAT;
        out[1..9].copy_from_slice(&word.to_le_bytes());
        return 9;
    }
    let is_negative = kind == CellKind::Int && (word as i64) < 0;
    out[0] = if is_negative { tag::NEGATIVE } else { tag::NATURAL };
    1 + varint::write(&mut out[1..], if is_negative { !word } else { word })
}
