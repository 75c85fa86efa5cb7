//! How the values of a column stand for numbers of 64 bits, and back.

use multiversion::multiversion;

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

/// No schema has more `digits` than there are powers. A bounds check would keep loops from using vector
/// instructions.
#[inline(always)]
fn power_of_ten(digits: u8) -> f64 {
    POWERS[usize::from(digits).min(POWERS.len() - 1)]
}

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
                    (f64::from_bits(word) * power_of_ten(digits)).abs() < DECIMAL_LIMIT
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

    #[inline(always)]
    fn number_of_float(&self, bits: u64) -> Option<u64> {
        let (number, is_exact) = self.nearest_number(bits);
        is_exact.then_some(number)
    }

    /// A number for the float with these `bits`, and whether it gives back exactly that float. It has no
    /// branch on the value, so that loops can use vector instructions.
    #[inline(always)]
    fn nearest_number(&self, bits: u64) -> (u64, bool) {
        let float = f64::from_bits(bits);
        let (number, is_in_reach) = match *self {
            Self::Decimal(digits) | Self::Decimal32(digits) => {
                let scaled = float * power_of_ten(digits);
                let rounded = (scaled + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits());
                (rounded, scaled.abs() < DECIMAL_LIMIT - 1.0)
            }
            Self::Float64 => (bits.rotate_left(1), true),
            Self::Float32 => ((float as f32).to_bits().rotate_left(1).into(), true),
            _ => return (0, false),
        };
        // Processors differ in the bits of the NaN that a conversion gives.
        (number, is_in_reach & !float.is_nan() & (self.cell(number).1 == bits))
    }

    /// The cell for `number`. For a suffix, that is the number itself.
    #[inline(always)]
    pub(super) fn cell(&self, number: u64) -> (CellKind, u64) {
        let whole = || f64::from_bits(number.wrapping_add(ROUNDER.to_bits())) - ROUNDER;
        let decimal = |digits: u8| whole() / power_of_ten(digits);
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

/// Sets the [number](NumberKind::number_of) of each of the `cells`, and marks those that have none.
#[multiversion(targets = "simd")]
pub(super) fn to_numbers(
    kind: &NumberKind,
    cells: &Cells,
    numbers: &mut [u64],
    misfits: &mut [bool],
) {
    let rows = cells.kinds.iter().zip(&cells.words).zip(numbers.iter_mut().zip(misfits));
    // Each of the common kinds gets a loop of its own.
    macro_rules! fill {
        ($cell_kind:expr, $convert:expr) => {
            for ((&cell_kind, &word), (number, is_misfit)) in rows {
                let (own, is_exact) = $convert(word);
                (*number, *is_misfit) = (own, !(is_exact & (cell_kind == $cell_kind)));
            }
        };
        ($kind:expr) => {
            fill!(CellKind::Float, |word| $kind.nearest_number(word))
        };
    }
    match *kind {
        NumberKind::Signed => fill!(CellKind::Int, |word| (word, true)),
        NumberKind::Decimal(digits) => fill!(NumberKind::Decimal(digits)),
        NumberKind::Decimal32(digits) => fill!(NumberKind::Decimal32(digits)),
        NumberKind::Float64 => fill!(NumberKind::Float64),
        NumberKind::Float32 => fill!(NumberKind::Float32),
        NumberKind::Unsigned | NumberKind::Suffix { .. } => {
            for (row, (_, (number, is_misfit))) in rows.enumerate() {
                let own = kind.number_of(cells, row);
                (*number, *is_misfit) = (own.unwrap_or(0), own.is_none());
            }
        }
    }
}

/// Turns each of the `codes` into the word of the [cell](NumberKind::cell) for `origin + step * code`.
/// Returns the kind of all those cells, or `None`, with nothing done, if they may differ or are encoded.
#[multiversion(targets = "simd")]
pub(super) fn to_words(
    kind: &NumberKind,
    origin: u64,
    step: u64,
    codes: &mut [u64],
) -> Option<CellKind> {
    macro_rules! fill {
        ($kind:expr) => {
            for code in codes {
                *code = $kind.cell(origin.wrapping_add(step.wrapping_mul(*code))).1;
            }
        };
    }
    match *kind {
        NumberKind::Signed => fill!(NumberKind::Signed),
        NumberKind::Decimal(digits) => fill!(NumberKind::Decimal(digits)),
        NumberKind::Decimal32(digits) => fill!(NumberKind::Decimal32(digits)),
        NumberKind::Float64 => fill!(NumberKind::Float64),
        NumberKind::Float32 => fill!(NumberKind::Float32),
        NumberKind::Unsigned | NumberKind::Suffix { .. } => return None,
    }
    Some(kind.cell(0).0)
}
