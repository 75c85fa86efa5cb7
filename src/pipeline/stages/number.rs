//! The numeric types of a batch, and casts between them that refuse to lose a value.

use half::f16;

/// The element type of a [`Tensor`](crate::Tensor).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberType {
    B1,
    I1,
    I2,
    I4,
    I8,
    U1,
    U2,
    U4,
    U8,
    F2,
    F4,
    F8,
}

/// Evaluates `$body` with `$T` as the Rust type of a [`NumberType`].
macro_rules! with_type {
    ($number_type:expr, $T:ident => $body:expr) => {
        with_type!($number_type, $T => $body, B1 bool, I1 i8, I2 i16, I4 i32, I8 i64, U1 u8,
            U2 u16, U4 u32, U8 u64, F2 half::f16, F4 f32, F8 f64)
    };
    ($number_type:expr, $T:ident => $body:expr, $($name:ident $rust:ty),*) => {
        match $number_type {
            $(NumberType::$name => {
                type $T = $rust;
                $body
            })*
        }
    };
}
pub(crate) use with_type;

impl NumberType {
    const ALL: [Self; 12] = {
        use NumberType::*;
        [B1, I1, I2, I4, I8, U1, U2, U4, U8, F2, F4, F8]
    };

    #[inline]
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name() == name)
    }

    pub(crate) fn name(self) -> &'static str {
        ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"][self as usize]
    }

    pub(crate) fn size(self) -> usize {
        with_type!(self, T => size_of::<T>())
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F2 | Self::F4 | Self::F8)
    }

    /// Different integer types become `i8`, or `u8` if either is that. Other numbers become `f8`.
    #[inline]
    pub(crate) fn widen(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            _ if self.is_float() || other.is_float() => Self::F8,
            (Self::U8, _) | (_, Self::U8) => Self::U8,
            _ => Self::I8,
        }
    }
}

/// An integer or a float, such as the value to [pad](crate::Columns::pad) with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// An integer of 64 bits, signed or not.
    Int(i128),
    /// A float.
    Float(f64),
}

macro_rules! numbers_from {
    ($($rust:ty => $variant:ident),*) => {$(
        impl From<$rust> for Number {
            fn from(value: $rust) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

numbers_from!(i32 => Int, i64 => Int, u64 => Int, f64 => Float);

impl std::fmt::Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Int(int) => int.fmt(f),
            Self::Float(float) => write!(f, "{float:?}"),
        }
    }
}

/// How a Rust type is read from and written to little-endian bytes.
pub trait Cast: Sized {
    const TYPE: NumberType;

    fn read(bytes: &[u8]) -> Number;

    /// Writes the nearest value, and returns whether that is the same. A float that is rounded
    /// to a smaller float counts as the same unless it overflows, and so does an integer if it `may_round`.
    fn write(number: Number, may_round: bool, out: &mut [u8]) -> bool;
}

/// A Rust type that a [`Tensor`](crate::Tensor) can be read as: an integer, `f32` or `f64`.
pub trait Scalar: Cast + bytemuck::Pod {}

impl<T: Cast + bytemuck::Pod> Scalar for T {}

macro_rules! integers {
    ($($name:ident $rust:ty),*) => {$(
        impl Cast for $rust {
            const TYPE: NumberType = NumberType::$name;

            #[inline(always)]
            fn read(bytes: &[u8]) -> Number {
                Number::Int(Self::from_le_bytes(crate::format::array_at(bytes, 0)).into())
            }

            #[inline(always)]
            fn write(number: Number, _: bool, out: &mut [u8]) -> bool {
                let (value, is_same) = match number {
                    Number::Int(int) => (int as Self, i128::from(int as Self) == int),
                    // The second test catches 2^63 and 2^64, to which the largest integers round.
                    Number::Float(float) => {
                        (float as Self, float as Self as f64 == float && float < Self::MAX as f64 + 1.0)
                    }
                };
                out.copy_from_slice(&value.to_le_bytes());
                is_same
            }
        }
    )*};
}

integers!(I1 i8, I2 i16, I4 i32, I8 i64, U1 u8, U2 u16, U4 u32, U8 u64);

macro_rules! floats {
    ($($name:ident $rust:ty = $narrow:expr),*) => {$(
        impl Cast for $rust {
            const TYPE: NumberType = NumberType::$name;

            #[inline(always)]
            fn read(bytes: &[u8]) -> Number {
                Number::Float(Self::from_le_bytes(crate::format::array_at(bytes, 0)).into())
            }

            #[inline(always)]
            fn write(number: Number, may_round: bool, out: &mut [u8]) -> bool {
                let wide = match number {
                    Number::Int(int) => i64::try_from(int).map_or(int as u64 as f64, |int| int as f64),
                    Number::Float(float) => float,
                };
                let value: Self = $narrow(wide);
                out.copy_from_slice(&value.to_le_bytes());
                match number {
                    Number::Int(int) if !may_round => f64::from(value) as i128 == int,
                    _ => value.is_finite() || !wide.is_finite(),
                }
            }
        }
    )*};
}

floats!(F2 f16 = f16::from_f64, F4 f32 = |wide| wide as f32, F8 f64 = std::convert::identity);

impl Cast for bool {
    const TYPE: NumberType = NumberType::B1;

    #[inline(always)]
    fn read(bytes: &[u8]) -> Number {
        u8::read(bytes)
    }

    #[inline(always)]
    fn write(number: Number, may_round: bool, out: &mut [u8]) -> bool {
        u8::write(number, may_round, out) && out[0] <= 1
    }
}

/// Fills `out` with the elements of `data` as `T`, or else gives the first that would change.
pub(crate) fn cast_all<T: Cast>(
    from: NumberType,
    data: &[u8],
    may_round: bool,
    out: &mut [u8],
) -> Result<(), Number> {
    if from == T::TYPE {
        out.copy_from_slice(data);
        return Ok(());
    }
    with_type!(from, S => {
        let numbers = || data.chunks_exact(size_of::<S>()).map(S::read);
        // With no early exit, the compiler can use vector instructions.
        let mut is_same = true;
        for (number, out) in numbers().zip(out.chunks_exact_mut(size_of::<T>())) {
            is_same &= T::write(number, may_round, out);
        }
        let changes = |&number: &Number| !T::write(number, may_round, &mut out[..size_of::<T>()]);
        if is_same { Ok(()) } else { numbers().find(changes).map_or(Ok(()), Err) }
    })
}
