//! Arrow's extension types, whose stored values may mean something other than they seem to.
//!
//! Each is kept as it is stored, turned into a plain type, or refused. One that is not known here is
//! refused, since nothing tells whether its stored values are its meaning.

use std::iter::repeat_n;

use arrow_array::types::Int8Type;
use arrow_array::{Array, BooleanArray, PrimitiveArray, RecordBatch, StringArray};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, FieldRef};

use crate::nested::{self, Column};
use crate::periods::Frequency;
use crate::{Error, Result, tensor};

/// An extension type that becomes a plain one.
enum Extension {
    Bool8,
    Period(Frequency),
    /// An interval of pandas, with the ends at which it is closed.
    Interval(String),
}

impl Extension {
    /// `None` if the stored values of `field` need no change.
    fn of(field: &Field) -> Result<Option<Self>> {
        let Some(name) = field.extension_type_name() else { return Ok(None) };
        let metadata = field.extension_type_metadata().unwrap_or_default();
        let metadata: serde_json::Value = serde_json::from_str(metadata).unwrap_or_default();
        let text = |key: &str| metadata[key].as_str().unwrap_or_default();
        let stored = match field.data_type() {
            DataType::Dictionary(_, values) => values,
            other => other,
        };
        let refuse = |what: String, remedy: &str| {
            Err(Error::invalid(format_args!("{what} cannot be stored; {remedy}, or leave it out")))
        };
        match (name, stored) {
            ("arrow.bool8", DataType::Int8) => Ok(Some(Self::Bool8)),
            ("pandas.period", DataType::Int64) => match Frequency::parse(text("freq")) {
                Some(frequency) => Ok(Some(Self::Period(frequency))),
                None => refuse(
                    format!("a pandas period of the frequency {:?}", text("freq")),
                    "make timestamps of the column",
                ),
            },
            ("pandas.interval", DataType::Struct(_)) => {
                Ok(Some(Self::Interval(text("closed").into())))
            }
            ("arrow.parquet.variant" | "parquet.variant", _) => {
                refuse("a variant".into(), "cast the column to JSON text")
            }
            ("arrow.opaque", _) => refuse(
                format!("the opaque type {:?} of {:?}", text("type_name"), text("vendor_name")),
                "cast the column to a plain type there",
            ),
            ("arrow.json" | "arrow.uuid" | "arrow.timestamp_with_offset" | "ogc.wkb", _) => {
                Ok(None)
            }
            ("arrow.variable_shape_tensor", _) if metadata["permutation"].is_null() => Ok(None),
            _ if tensor::is_tensor(name) || name.starts_with("geoarrow.") => Ok(None),
            _ => refuse(
                format!("the extension type {name:?}"),
                "cast the column to a plain type, such as its storage type",
            ),
        }
    }

    fn decode(&self, data: &ArrayData) -> Result<ArrayData> {
        if let DataType::Dictionary(..) = data.data_type() {
            let (field, values) = nested::children(data).swap_remove(0);
            return nested::with_children(
                data,
                vec![nested::retyped(&field, self.decode(&values)?)],
            );
        }
        match self {
            Self::Bool8 => {
                let bytes = PrimitiveArray::<Int8Type>::from(data.clone());
                Ok(BooleanArray::from_unary(&bytes, |byte| byte != 0).into_data())
            }
            Self::Period(frequency) => frequency.starts(&data.clone().into()),
            Self::Interval(closed) => {
                let closed = StringArray::from_iter_values(repeat_n(closed, data.len()));
                let mut members = nested::children(data);
                members.push((Field::new("closed", DataType::Utf8, true).into(), closed.into()));
                nested::with_children(data, members)
            }
        }
    }
}

/// Whether [`decode`] would change any of `fields`. It fails if that would refuse one.
pub fn check(fields: &[FieldRef]) -> Result<bool> {
    let mut changes = false;
    for field in fields {
        let in_field = |error: Error| error.in_field(field.name());
        changes |= Extension::of(field).map_err(in_field)?.is_some();
        changes |= check(&nested::child_fields(field.data_type())).map_err(in_field)?;
    }
    Ok(changes)
}

/// The batch with plain types in place of the extension types that need it, at any depth.
pub fn decode(batch: RecordBatch) -> Result<RecordBatch> {
    match check(batch.schema_ref().fields())? {
        true => nested::change_batch(batch, decode_children),
        false => Ok(batch),
    }
}

fn decode_children(data: &ArrayData) -> Result<ArrayData> {
    if !check(&nested::child_fields(data.data_type()))? {
        return Ok(data.clone());
    }
    let decode = |(field, data): Column| {
        decode_column(&field, &data).map_err(|error| error.in_field(field.name()))
    };
    let children = nested::children(data).into_iter().map(decode).collect::<Result<_>>()?;
    nested::with_children(data, children)
}

fn decode_column(field: &Field, data: &ArrayData) -> Result<Column> {
    let data = decode_children(data)?;
    Ok(match Extension::of(field)? {
        Some(extension) => {
            let plain = Field::new(field.name(), DataType::Null, field.is_nullable());
            nested::retyped(&plain, extension.decode(&data)?)
        }
        None => nested::retyped(field, data),
    })
}
