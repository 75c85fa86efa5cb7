//! Reads numbers such as `-12.5` eight bytes at a time, since a loop over the digits of each cell
//! would be most of the work on a numeric table. All other spellings are left to `numbers`.

use super::numbers::Number;

const ONES: u64 = u64::MAX / 0xff;
const TOP_BITS: u64 = ONES * 0x80;
const POWERS_OF_TEN: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

/// A number of at most eight bytes, with no leading zero, and with digits on both sides of a point.
#[derive(Clone, Copy)]
pub struct ShortNumber {
    is_negative: bool,
    /// The value of a digit in each byte, with the last digit in the highest.
    digits: u64,
    /// How many digits stand before the point, and how many after it.
    whole: usize,
    fraction: usize,
    starts_with_zero: bool,
}

impl ShortNumber {
    /// Reads the first `len` bytes of `word`.
    #[inline(always)]
    pub fn parse(word: [u8; 8], len: usize) -> Option<Self> {
        let is_negative = word[0] == b'-';
        let sign = usize::from(is_negative);
        if len > 8 || len <= sign {
            return None;
        }
        let values = (u64::from_le_bytes(word) ^ (ONES * u64::from(b'0'))) >> (8 * sign);
        let (starts_with_zero, len) = (values & 0xff == 0, len - sign);
        let mut digits = values << (8 * (8 - len));
        // The addition sets the top bit of each byte above 9.
        let others = (digits.wrapping_add(ONES * 0x76) | digits) & TOP_BITS;
        let (mut whole, mut fraction) = (len, 0);
        if others != 0 {
            let point = others.trailing_zeros() as usize / 8;
            fraction = 7 - point;
            whole = len - 1 - fraction;
            let is_point = (digits >> (8 * point)) as u8 == b'.' ^ b'0';
            if !is_point || others & (others - 1) != 0 || whole == 0 || fraction == 0 {
                return None;
            }
            let before = (1 << (8 * point)) - 1;
            digits = (digits & before) << 8 | digits & (!before << 8);
        }
        // The operator has no branch, which the first digit would make hard to predict.
        let has_leading_zero = starts_with_zero & (whole > 1);
        (!has_leading_zero).then_some(Self {
            is_negative,
            digits,
            whole,
            fraction,
            starts_with_zero,
        })
    }

    #[inline(always)]
    pub fn classify(self) -> Number {
        let may_group = (self.fraction == 3) & (self.whole <= 3) & !self.starts_with_zero;
        match self.fraction {
            0 => Number::Int { exact: true },
            _ => Number::Float { mark: b'.', may_group },
        }
    }

    #[inline(always)]
    pub fn int(self) -> Option<i64> {
        let sign = 1 - 2 * i64::from(self.is_negative);
        (self.fraction == 0).then(|| sign * i64::from(self.magnitude()))
    }

    /// Both operands of the division are exact, so it gives the nearest float.
    #[inline(always)]
    pub fn float(self) -> f64 {
        let magnitude = f64::from(self.magnitude()) / POWERS_OF_TEN[self.fraction];
        f64::from_bits(magnitude.to_bits() | u64::from(self.is_negative) << 63)
    }

    /// Joins the digits to pairs, those to fours, and those to one number.
    #[inline(always)]
    fn magnitude(self) -> u32 {
        let pairs = (self.digits * 10 + (self.digits >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
        (fours as u32) * 10_000 + (fours >> 32) as u32
    }
}

/// A bit for each byte of `word`, from the lowest, that is set where the byte is `wanted`.
#[inline(always)]
pub fn find_byte(word: [u8; 8], wanted: u8) -> u64 {
    let differences = u64::from_le_bytes(word) ^ (ONES * u64::from(wanted));
    let equal = !(((differences & !TOP_BITS) + !TOP_BITS) | differences) & TOP_BITS;
    // The product gathers the eight bits in its highest byte.
    (equal >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56
}

#[test]
fn short_numbers_read_as_all_others_do() {
    use super::numbers;
    let alphabet = ['-', '.', '0', '1', '9', ':', '/', 'é'];
    let mut cells =
        Vec::from(["99999999", "-1234567", "0.000001", "123456.7", "999.999"].map(String::from));
    for len in 0..=6 {
        let cell = |n: usize| (0..len).map(|place| alphabet[n >> (3 * place) & 7]).collect();
        cells.extend((0..1 << (3 * len)).map(cell));
    }
    for cell in &cells {
        let word = *format!("{cell}12345678").as_bytes().first_chunk().unwrap();
        let Some(short) = ShortNumber::parse(word, cell.len()) else {
            let has_bare_point =
                cell.ends_with('.') || cell.trim_start_matches('-').starts_with('.');
            assert!(has_bare_point || numbers::classify(cell).is_none(), "{cell}");
            continue;
        };
        assert_eq!(Some(short.classify()), numbers::classify(cell), "{cell}");
        assert_eq!(short.int().map(i128::from), numbers::int(cell), "{cell}");
        assert_eq!(Some(short.float().to_bits()), numbers::float(cell).map(f64::to_bits), "{cell}");
    }
}
