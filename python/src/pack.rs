//! The arguments of `Dataset.pack`.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use recshard::PackOptions;

use crate::encode;
use crate::errors::{self, Result};

/// The names in `field`, which is one name or a sequence of them.
pub fn field_names(field: &Bound<PyAny>) -> Result<Vec<String>> {
    let names = field.extract::<String>().map(|name| vec![name]).or_else(|_| field.extract());
    names.map_err(|_| {
        errors::argument(format_args!("the field {field} is no name or list of names"))
    })
}

/// Applies `given`, the value of `argument`: a token for all the fields, or a dict of tokens.
pub fn with_tokens(
    mut options: PackOptions,
    argument: &str,
    given: Option<&Bound<PyAny>>,
    for_all: fn(PackOptions, i128) -> PackOptions,
    for_one: fn(PackOptions, String, i128) -> PackOptions,
) -> Result<PackOptions> {
    let token = |value: &Bound<PyAny>| {
        let is_integral = |float: &f64| float.fract() == 0.0 && float.abs() < 2_f64.powi(53);
        let from_float = || Some(value.extract::<f64>().ok().filter(is_integral)? as i128);
        encode::integer(value).or_else(from_float).ok_or_else(|| {
            errors::argument(format_args!("the {argument} {value} is no integer of 64 bits"))
        })
    };
    let Some(given) = given else { return Ok(options) };
    let Ok(dict) = given.cast::<PyDict>() else { return Ok(for_all(options, token(given)?)) };
    for item in dict.items() {
        let (key, value): (Bound<PyAny>, Bound<PyAny>) = item.extract()?;
        let name = key.extract().map_err(|_| {
            errors::argument(format_args!("the key {key} in {argument} is no field's name"))
        })?;
        options = for_one(options, name, token(&value)?);
    }
    Ok(options)
}
