//! How much parity to keep.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::format::parity::SHARES;

/// The size of a dataset's parity as a share of the dataset, from 1% to 100%. The default is 10%.
///
/// It parses from text such as `10%` or `2.5%`. Without the sign, `10` and `0.1` mean 10% too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ParityShare(pub(crate) u32);

impl ParityShare {
    /// The share of `percent`, rounded to a hundredth.
    pub fn from_percent(percent: f64) -> Result<Self> {
        let share = Some((percent * 100.0).round() as u32).filter(|share| SHARES.contains(share));
        share.map(Self).ok_or_else(unusable)
    }

    /// The share in percent.
    pub fn percent(self) -> f64 {
        f64::from(self.0) / 100.0
    }

    /// This share of `bytes`, rounded up.
    pub(crate) fn of(self, bytes: u64) -> u64 {
        (u128::from(bytes) * u128::from(self.0)).div_ceil(10_000) as u64
    }
}

fn unusable() -> Error {
    Error::argument("expected a share of parity from 1% to 100%, such as 10%")
}

impl Default for ParityShare {
    fn default() -> Self {
        Self(1000)
    }
}

impl FromStr for ParityShare {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let digits = text.trim().strip_suffix('%');
        let number: f64 = digits.unwrap_or(text).trim().parse().map_err(|_| unusable())?;
        match digits {
            None if number == 1.0 => {
                Err(Error::argument("write 1% or 100%, since 1 may be either"))
            }
            None if number < 1.0 => Self::from_percent(100.0 * number),
            _ => Self::from_percent(number),
        }
    }
}

impl fmt::Display for ParityShare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.percent())
    }
}

#[test]
fn shares_parse_as_people_type_them() {
    for (text, shown) in [("10%", "10%"), (" 2.5 % ", "2.5%"), ("10", "10%"), ("0.25", "25%")] {
        assert_eq!(text.parse::<ParityShare>().unwrap().to_string(), shown);
    }
    for text in ["", "%", "1", "0", "0.5%", "101%", "-10%", "nan", "inf%", "ten", "10%%"] {
        assert!(text.parse::<ParityShare>().is_err(), "{text}");
    }
}
