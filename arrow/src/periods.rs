//! The periods of pandas, which are stored as counts of their frequency since 1970.

use arrow_array::types::{Date32Type, Int64Type};
use arrow_array::{Array, Int64Array};
use arrow_data::ArrayData;
use arrow_schema::{DataType, TimeUnit};
use chrono::NaiveDate;

use crate::{Error, Result};

const MONTHS: [&str; 12] =
    ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

/// Period `n` starts `n * length + first` of these units after the start of 1970.
#[derive(Clone, Copy)]
pub struct Frequency {
    unit: Unit,
    length: i64,
    first: i64,
}

#[derive(Clone, Copy)]
enum Unit {
    Month,
    Day,
    BusinessDay,
    Time(TimeUnit),
}

impl Frequency {
    /// Reads a name such as `Q-NOV`, in the spelling of any release of pandas. A multiple, as in
    /// `2M`, makes periods longer but does not change how they are counted.
    pub fn parse(name: &str) -> Option<Self> {
        use TimeUnit::{Microsecond, Millisecond, Nanosecond};
        let name = name.trim_start_matches(|c: char| c.is_ascii_digit());
        let (name, end) = name.split_once('-').unwrap_or((name, ""));
        let place = |names: &[&str]| Some(names.iter().position(|name| *name == end)? as i64);
        let (unit, length, first) = match name {
            "Y" | "A" => (Unit::Month, 12, place(&MONTHS)? - 11),
            "Q" => (Unit::Month, 3, place(&MONTHS)? - 11),
            "M" => (Unit::Month, 1, 0),
            "W" => (Unit::Day, 7, place(&WEEKDAYS)? - 10),
            "D" => (Unit::Day, 1, 0),
            "B" => (Unit::BusinessDay, 1, 0),
            "h" | "H" => (Unit::Time(Millisecond), 3_600_000, 0),
            "min" | "T" => (Unit::Time(Millisecond), 60_000, 0),
            "s" | "S" => (Unit::Time(Millisecond), 1000, 0),
            "ms" | "L" => (Unit::Time(Millisecond), 1, 0),
            "us" | "U" => (Unit::Time(Microsecond), 1, 0),
            "ns" | "N" => (Unit::Time(Nanosecond), 1, 0),
            _ => return None,
        };
        Some(Self { unit, length, first })
    }

    /// When each period starts: a date, or a timestamp for periods shorter than a day.
    pub fn starts(self, periods: &Int64Array) -> Result<ArrayData> {
        let too_far = || Error::invalid("a pandas period lies too far from 1970; make text of it");
        let start = |period| self.start(period).ok_or_else(too_far);
        let Unit::Time(unit) = self.unit else {
            let day = |period| i32::try_from(start(period)?).map_err(|_| too_far());
            return Ok(periods.try_unary::<_, Date32Type, _>(day)?.into_data());
        };
        let times = periods.try_unary::<_, Int64Type, _>(start)?.into_data().into_builder();
        times.data_type(DataType::Timestamp(unit, None)).build().map_err(Error::invalid)
    }

    /// The start in days, or in the unit of a time.
    fn start(self, period: i64) -> Option<i64> {
        let count = period.checked_mul(self.length)?.checked_add(self.first)?;
        match self.unit {
            Unit::Month => {
                let year = i32::try_from(1970 + count.div_euclid(12)).ok()?;
                let date = NaiveDate::from_ymd_opt(year, count.rem_euclid(12) as u32 + 1, 1)?;
                Some(date.to_epoch_days().into())
            }
            // 1970 began on a Thursday, three days into its week.
            Unit::BusinessDay => {
                let count = count.checked_add(3)?;
                count.div_euclid(5).checked_mul(7)?.checked_add(count.rem_euclid(5) - 3)
            }
            Unit::Day | Unit::Time(_) => Some(count),
        }
    }
}
