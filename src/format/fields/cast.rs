//! Gives numbers, times and arrays another type. A cast fails where it would change a value.

use super::{Array, Dtype, Element, Value, invalid};
use crate::error::Result;
use crate::support::buffer::try_reserve;

/// Receives a value that borrows from its maker's temporary buffers.
pub type Take<'a> = &'a mut dyn FnMut(Value) -> Result<()>;

/// The count that NumPy calls `NaT`.
pub(super) const NOT_A_TIME: i64 = i64::MIN;

/// The float that equals `int`.
pub fn to_float(int: i128) -> Result<f64> {
    let float = Some(int as f64).filter(|&float| float as i128 == int);
    float.ok_or_else(|| invalid(format!("no 64-bit float holds the integer {int} exactly")))
}

/// The plain value of an array of no dimensions that holds a bool, an integer or a float.
pub fn to_scalar(array: Array) -> Option<Value<'static>> {
    match array.elements().next().filter(|_| array.shape().next().is_none())? {
        Element::Bool(truth) => Some(Value::Bool(truth)),
        Element::Int(int) => Some(Value::Int(int)),
        Element::Float(float) => Some(Value::Float(float)),
        _ => None,
    }
}

/// Gives `take` each index of the first axis of `array`, and returns how many there are.
pub fn for_each_row<E: From<crate::Error>>(
    array: Array,
    mut take: impl FnMut(Value) -> Result<(), E>,
) -> Result<u64, E> {
    let shape = Vec::from_iter(array.shape());
    let (&length, inner) = shape.split_first().ok_or_else(|| invalid("a scalar has no rows"))?;
    let size = array.data().len() / (length as usize).max(1);
    for place in 0..length as usize {
        let row = Array::new(array.dtype(), inner, &array.data()[place * size..][..size])?;
        take(to_scalar(row).unwrap_or(Value::Array(row)))?;
    }
    Ok(length)
}

/// Gives `take` an array of the type `dtype` that equals `value`, which is an array or an empty list.
/// The list gets the lengths of `shape` after its first. An array can become `b1`, `i8`, `u8`, `f8`, or
/// a time of another unit.
pub fn to_array<E: From<crate::Error>>(
    value: Value,
    dtype: &str,
    shape: &[Option<u64>],
    take: impl FnOnce(Array) -> Result<(), E>,
) -> Result<(), E> {
    let dtype = Dtype::parse(dtype)?;
    match value {
        Value::Array(array) if array.dtype() == dtype => take(array),
        Value::Array(array) => {
            let mut data = Vec::new();
            try_reserve(&mut data, array.elements().len() * dtype.size())
                .map_err(crate::Error::from)?;
            for element in array.elements() {
                let Some(bits) = element_bits(&element, array.dtype(), dtype) else {
                    let shown = match element {
                        Element::Int(int) => int.to_string(),
                        Element::Float(float) => format!("{float:?}"),
                        _ => format!("this {}", array.dtype()),
                    };
                    return Err(invalid(format!("{dtype} cannot hold {shown} exactly")).into());
                };
                data.extend_from_slice(&bits.to_le_bytes()[..dtype.size()]);
            }
            take(Array::new(dtype, &Vec::from_iter(array.shape()), &data)?)
        }
        Value::List(list) if list.iter().next().is_none() && !shape.is_empty() => {
            let mut shape = Vec::from_iter(shape.iter().map(|length| length.unwrap_or(0)));
            shape[0] = 0;
            take(Array::new(dtype, &shape, &[])?)
        }
        _ => Err(invalid("the value is not an array").into()),
    }
}

fn element_bits(element: &Element, from: Dtype, to: Dtype) -> Option<u64> {
    let int = match *element {
        Element::Bool(truth) => truth.into(),
        Element::Int(int) => int,
        Element::Float(float) if to.name() == "f8" => return Some(float.to_bits()),
        Element::Float(float) if float.fract() == 0.0 => float as i128,
        Element::Time(ticks, _) | Element::Duration(ticks, _) if from.kind() == to.kind() => {
            if ticks == NOT_A_TIME {
                return Some(ticks as u64);
            }
            let (time, unit) =
                (i128::from(ticks) * nanoseconds(from.name())?, nanoseconds(to.name())?);
            let ticks = i64::try_from(time / unit).ok().filter(|_| time % unit == 0);
            return ticks.filter(|&ticks| ticks != NOT_A_TIME).map(|ticks| ticks as u64);
        }
        _ => return None,
    };
    match to.name() {
        "f8" => to_float(int).ok().map(f64::to_bits),
        "i8" => i64::try_from(int).ok().map(|int| int as u64),
        "u8" => u64::try_from(int).ok(),
        "b1" => u64::try_from(int).ok().filter(|&int| int < 2),
        _ => None,
    }
}

/// The length of the unit of a type of times, if it is one of those that Arrow has.
pub(super) fn nanoseconds(dtype: &str) -> Option<i128> {
    Some(match dtype.get(2..)? {
        "[D]" => 86_400_000_000_000,
        "[s]" => 1_000_000_000,
        "[ms]" => 1_000_000,
        "[us]" => 1000,
        "[ns]" => 1,
        _ => return None,
    })
}
