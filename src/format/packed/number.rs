//! How the values of a column stand for numbers of 64 bits, and back.

use crate::format::fields::Value;
use crate::format::fields::cells::{CellKind, Cells};
use crate::format::fields::take_sized;
use crate::format::varint;

/// The powers of ten that an `f64` holds exactly.
const POWERS: [f64; 23] = {
    let (mut powers, mut at) = ([1.0; 23], 1);
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10.0;
        at += 1;
    }
    powers
};
/// The integers of decimals are below this in size.
const DECIMAL_LIMIT: f64 = (1_u64 << 51) as f64;
/// Adding this to a float below the limit rounds it to an integer, which is then in the low bits. Unlike a
/// conversion, that has vector instructions on every processor.
const ROUNDER: f64 = (3_u64 << 51) as f64;

/// What the numbers of a column mean.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum NumberKind {
    Signed,
    Unsigned,
    /// A signed integer over ten to this power.
    Decimal(u8),
    /// The same, rounded to an `f32`.
    Decimal32(u8),
    /// The bits of an `f64`, with the sign moved to the low end. Floats of like size then have like
    /// numbers.
    Float64,
    /// The same for an `f32`.
    Float32,
    /// The last `size` bytes of a value that starts with `prefix`, such as a time.
    Suffix {
        prefix: Box<[u8]>,
        size: u8,
    },
}

impl NumberKind {
    pub(super) fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Signed => out.push(0),
            Self::Unsigned => out.push(1),
            Self::Decimal(digits) => out.extend([2, *digits]),
            Self::Decimal32(digits) => out.extend([3, *digits]),
            Self::Float64 => out.push(4),
            Self::Float32 => out.push(5),
            Self::Suffix { prefix, size } => {
                out.extend([6, *size]);
                varint::put(out, prefix.len() as u64);
                out.extend_from_slice(prefix);
            }
        }
    }

    pub(super) fn take(rest: &mut &[u8]) -> Option<Self> {
        let mut byte = || rest.split_off_first().copied();
        let is_power = |&digits: &u8| usize::from(digits) < POWERS.len();
        Some(match byte()? {
            0 => Self::Signed,
            1 => Self::Unsigned,
            2 => Self::Decimal(byte().filter(is_power)?),
            3 => Self::Decimal32(byte().filter(is_power)?),
            4 => Self::Float64,
            5 => Self::Float32,
            6 => {
                let size = byte().filter(|size| (1..=8).contains(size))?;
                Self::Suffix { prefix: take_sized(rest)?.into(), size }
            }
            _ => return None,
        })
    }

    /// The kinds that may suit a column which has the cell at `row`. Of decimals it gives only those
    /// with the fewest digits that the value needs.
    pub(super) fn candidates(cells: &Cells, row: usize, out: &mut Vec<Self>) {
        let mut add = |kind: Self| out.extend((!out.contains(&kind)).then_some(kind));
        let word = cells.words[row];
        match cells.kinds[row] {
            CellKind::Int => add(Self::Signed),
            CellKind::Unsigned => add(Self::Unsigned),
            CellKind::Float => {
                let fits = |kind: &Self| kind.number_of_float(word).is_some();
                let is_narrow = fits(&Self::Float32);
                add(if is_narrow { Self::Float32 } else { Self::Float64 });
                let digits = 0..POWERS.len() as u8;
                let in_reach = digits.take_while(|&digits| {
                    (f64::from_bits(word) * POWERS[usize::from(digits)]).abs() < DECIMAL_LIMIT
                });
                let narrow = in_reach.clone().map(Self::Decimal32).filter(|_| is_narrow).find(fits);
                in_reach.map(Self::Decimal).find(fits).into_iter().chain(narrow).for_each(add);
            }
            CellKind::Encoded => {
                if let Ok(Some(Value::Array(array))) = cells.value(row)
                    && let size @ 1..=8 = array.data().len()
                {
                    let bytes = cells.bytes(word);
                    add(Self::Suffix {
                        prefix: bytes[..bytes.len() - size].into(),
                        size: size as u8,
                    });
                }
            }
            CellKind::Absent | CellKind::Null | CellKind::Bool => {}
        }
    }

    /// Added to a number, this makes its order as a `u64` that of the values.
    pub(super) fn bias(&self) -> u64 {
        match self {
            Self::Unsigned | Self::Float64 | Self::Float32 => 0,
            _ => 1 << 63,
        }
    }

    /// The number for the cell at `row`, if one gives back exactly that value.
    #[inline(always)]
    pub(super) fn number_of(&self, cells: &Cells, row: usize) -> Option<u64> {
        let word = cells.words[row];
        match (self, cells.kinds[row]) {
            (Self::Signed, CellKind::Int) | (Self::Unsigned, CellKind::Unsigned) => Some(word),
            (Self::Unsigned, CellKind::Int) => (word as i64 >= 0).then_some(word),
            (_, CellKind::Float) => self.number_of_float(word),
            (Self::Suffix { prefix, size }, CellKind::Encoded) => {
                let suffix = cells.bytes(word).strip_prefix(&**prefix)?;
                let mut bytes = [0; 8];
                (suffix.len() == usize::from(*size)).then(|| {
                    bytes[8 - suffix.len()..].copy_from_slice(suffix);
                    (i64::from_le_bytes(bytes) >> (64 - 8 * size)) as u64
                })
            }
            _ => None,
        }
    }

    /// Gives `take` the [number](Self::number_of) for each of the cells in turn.
    #[inline(always)]
    pub(super) fn for_each_number(&self, cells: &Cells, mut take: impl FnMut(Option<u64>)) {
        // Each of the common kinds gets a loop of its own.
        macro_rules! run {
            ($kind:expr) => {
                (0..cells.len()).for_each(|row| take($kind.number_of(cells, row)))
            };
        }
        match *self {
            Self::Signed => run!(Self::Signed),
            Self::Decimal(digits) => run!(Self::Decimal(digits)),
            Self::Float64 => run!(Self::Float64),
            Self::Float32 => run!(Self::Float32),
            _ => run!(self),
        }
    }

    #[inline(always)]
    fn number_of_float(&self, bits: u64) -> Option<u64> {
        let float = f64::from_bits(bits);
        let number = match *self {
            Self::Decimal(digits) | Self::Decimal32(digits) => {
                let scaled = float * POWERS[usize::from(digits)];
                (scaled.abs() < DECIMAL_LIMIT - 1.0).then_some(())?;
                (scaled + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits())
            }
            Self::Float64 => bits.rotate_left(1),
            Self::Float32 => (float as f32).to_bits().rotate_left(1).into(),
            _ => return None,
        };
        // Processors differ in the bits of the NaN that a conversion gives.
        (!float.is_nan() && self.cell(number) == (CellKind::Float, bits)).then_some(number)
    }

    /// The cell for `number`. For a suffix, that is the number itself.
    #[inline(always)]
    pub(super) fn cell(&self, number: u64) -> (CellKind, u64) {
        let whole = || f64::from_bits(number.wrapping_add(ROUNDER.to_bits())) - ROUNDER;
        let decimal = |digits: u8| whole() / POWERS[usize::from(digits)];
        let float = match *self {
            Self::Unsigned if number >> 63 == 1 => return (CellKind::Unsigned, number),
            Self::Signed | Self::Unsigned => return (CellKind::Int, number),
            Self::Suffix { .. } => return (CellKind::Encoded, number),
            Self::Float64 => return (CellKind::Float, number.rotate_right(1)),
            Self::Decimal(digits) => decimal(digits),
            Self::Decimal32(digits) => (decimal(digits) as f32).into(),
            Self::Float32 => f32::from_bits((number as u32).rotate_right(1)).into(),
        };
        (CellKind::Float, float.to_bits())
    }
}
