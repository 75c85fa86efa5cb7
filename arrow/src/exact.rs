//! Casts to the element types of arrays, which fail rather than change a value.

use arrow_array::temporal_conversions::timestamp_s_to_datetime;
use arrow_schema::DataType;
use chrono::{Datelike, NaiveTime};
use half::f16;
use recshard::fields::{Dtype, Element, Value};

use crate::{Error, Result, Types, form};

/// The count that NumPy calls `NaT`.
pub const NOT_A_TIME: i64 = i64::MIN;

/// Appends `value` to `out` as one element of the type `dtype`.
pub fn put_element(value: Value, dtype: Dtype, out: &mut Vec<u8>) -> Result<()> {
    let Some(bits) = element_bits(value, dtype) else {
        let value = match value {
            Value::Array(time) => format!("this {}", time.dtype()),
            Value::Text(_) | Value::Bytes(_) => "a string".into(),
            Value::List(_) | Value::Map(_) => "a list or a map".into(),
            Value::Float(float) => format!("{float:?}"),
            number => crate::json::to_string(number),
        };
        return Err(Error::mismatch(format_args!("{dtype} cannot hold {value} exactly")));
    };
    out.try_reserve(dtype.size())?;
    out.extend_from_slice(&bits.to_le_bytes()[..dtype.size()]);
    Ok(())
}

fn element_bits(value: Value, dtype: Dtype) -> Option<i128> {
    if let Value::Array(array) = value {
        return match array.elements().next()? {
            Element::Time(ticks, _) | Element::Duration(ticks, _) => {
                time(ticks, array.dtype().name(), dtype.name()).map(i128::from)
            }
            _ => None,
        };
    }
    // Each is `None` where that type cannot hold the number. The casts saturate.
    let (int, float) = match value {
        Value::Bool(truth) => (Some(truth.into()), Some(u8::from(truth).into())),
        Value::Int(int) => (Some(int), (int as f64 as i128 == int).then_some(int as f64)),
        Value::Float(float) => ((float.fract() == 0.0).then_some(float as i128), Some(float)),
        _ => return None,
    };
    let bits = 8 * dtype.size();
    let range = match dtype.kind() {
        'f' => return float_bits(float?, dtype.size()).map(i128::from),
        'b' => 0..2,
        'u' => 0..1 << bits,
        // A number is a count only for those times that a column may hold as counts.
        'M' if form::element_type(dtype.name(), Types::Spark) != DataType::Int64 => return None,
        _ => -(1 << (bits - 1))..1 << (bits - 1),
    };
    int.filter(|int| range.contains(int))
}

fn float_bits(float: f64, size: usize) -> Option<u64> {
    let (bits, kept) = match size {
        2 => (f16::from_f64(float).to_bits().into(), f16::from_f64(float).to_f64()),
        4 => ((float as f32).to_bits().into(), f64::from(float as f32)),
        _ => (float.to_bits(), float),
    };
    (kept == float || float.is_nan()).then_some(bits)
}

/// The number that the digits of a decimal spell, if an integer or a float is exactly that.
pub fn decimal(digits: &str) -> Option<Value<'static>> {
    fn trim(digits: &str) -> &str {
        digits.trim_end_matches('0').trim_end_matches('.')
    }
    let digits = if digits.contains('.') { trim(digits) } else { digits };
    if let Ok(int) = digits.parse() {
        return Some(Value::Int(int));
    }
    // No float has more than 1,074 digits after the point.
    let float: f64 = digits.parse().ok()?;
    (trim(&format!("{float:.1074}")) == digits).then_some(Value::Float(float))
}

/// A count of the type `from`, such as `M8[s]`, as a count of the type `to`.
pub fn time(ticks: i64, from: &str, to: &str) -> Option<i64> {
    if from[..2] != to[..2] {
        return None;
    } else if from == to || ticks == NOT_A_TIME {
        return Some(ticks);
    }
    let count = match to {
        "M8[M]" => months_since_1970(time(ticks, from, "M8[s]")?)?,
        "M8[Y]" => divide(months_since_1970(time(ticks, from, "M8[s]")?)?, 12)?,
        _ => divide(attoseconds(from)?.checked_mul(ticks.into())?, attoseconds(to)?)?,
    };
    i64::try_from(count).ok().filter(|&count| count != NOT_A_TIME)
}

fn divide(count: i128, unit: i128) -> Option<i128> {
    (count % unit == 0).then_some(count / unit)
}

/// `None` unless the time is the very start of a month.
fn months_since_1970(seconds: i64) -> Option<i128> {
    let time = timestamp_s_to_datetime(seconds)?;
    let months = i128::from(time.year() - 1970) * 12 + i128::from(time.month0());
    (time.day() == 1 && time.time() == NaiveTime::MIN).then_some(months)
}

/// The length of a type's unit. As in NumPy, durations count in the mean Gregorian year.
fn attoseconds(dtype: &str) -> Option<i128> {
    const SECOND: i128 = 10i128.pow(18);
    Some(match &dtype[2..] {
        "[Y]" => 31_556_952 * SECOND,
        "[M]" => 2_629_746 * SECOND,
        "[W]" => 604_800 * SECOND,
        "[D]" => 86_400 * SECOND,
        "[h]" => 3600 * SECOND,
        "[m]" => 60 * SECOND,
        "[s]" => SECOND,
        "[ms]" => 10i128.pow(15),
        "[us]" => 10i128.pow(12),
        "[ns]" => 10i128.pow(9),
        "[ps]" => 10i128.pow(6),
        "[fs]" => 1000,
        "[as]" => 1,
        _ => return None,
    })
}
