//! The schema of a Delta table, and how a value from one of its files comes to follow it. A file
//! keeps the schema that the table had when the file was written.

use std::collections::HashMap;

use recshard::fields::{Array, Dtype, Element, ListBuilder, Map, MapBuilder, Value};
use serde_json::Value as Json;

use crate::row_error::RowError;

const MICROSECONDS: &str = "M8[us]";

type Take<'a> = &'a mut dyn FnMut(Value) -> Result<(), RowError>;

#[derive(Debug)]
pub enum Type {
    Bool,
    /// An integer, with the type that it has in an array.
    Int(&'static str),
    /// A float, with the type that it has in an array.
    Float(&'static str),
    /// A decimal with this many digits after the point.
    Decimal(usize),
    Text,
    Binary,
    Date,
    Timestamp,
    List(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Struct(Members),
    /// A type that only ever holds nulls.
    Void,
}

/// The columns of a table, or the members of a struct.
#[derive(Debug)]
pub struct Members {
    pub all: Vec<Member>,
    /// The place of each stored name, in lower case. Delta's names ignore case.
    places: HashMap<String, usize>,
    /// The places in the order of the names, which is that of a record.
    sorted: Vec<usize>,
}

#[derive(Debug)]
pub struct Member {
    pub name: String,
    /// Its name in the files and in the log, which differs in a table with column mapping.
    pub stored_name: String,
    pub kind: Type,
}

/// Why a schema cannot be used.
pub enum Problem {
    Damaged,
    /// It has the type of this name.
    Unsupported(String),
}

impl Members {
    /// Parses a struct type. The table has column mapping if `is_mapped`.
    pub fn parse(json: &Json, is_mapped: bool) -> Result<Self, Problem> {
        let mut all = Vec::new();
        for field in json["fields"].as_array().ok_or(Problem::Damaged)? {
            let physical = &field["metadata"]["delta.columnMapping.physicalName"];
            let name = field["name"].as_str().ok_or(Problem::Damaged)?;
            let stored_name = physical.as_str().filter(|_| is_mapped).unwrap_or(name).into();
            let kind = Type::parse(&field["type"], is_mapped)?;
            all.push(Member { name: name.into(), stored_name, kind });
        }
        Ok(Self::new(all))
    }

    pub fn new(all: Vec<Member>) -> Self {
        let places = all.iter().map(|member| member.stored_name.to_lowercase()).zip(0..).collect();
        let mut sorted = Vec::from_iter(0..all.len());
        sorted.sort_by_key(|&place| &all[place].name);
        Self { all, places, sorted }
    }

    /// The place of the member that a file calls `stored_name`.
    pub fn find(&self, stored_name: &str) -> Option<usize> {
        let place = self.places.get(stored_name);
        place.or_else(|| self.places.get(&stored_name.to_lowercase())).copied()
    }

    /// Whether [`conform`](Self::conform) would leave `map` as it is.
    pub fn fits(&self, map: Map) -> bool {
        let mut entries = map.iter();
        let is_next = |&place: &usize| {
            let Member { name, stored_name, kind } = &self.all[place];
            entries
                .next()
                .is_some_and(|(own, value)| own == name && own == stored_name && kind.fits(value))
        };
        self.sorted.iter().all(is_next) && entries.next().is_none()
    }

    /// Puts each member into `out`, as null if `map` lacks it.
    pub fn conform(&self, map: Map, out: &mut MapBuilder) -> Result<(), RowError> {
        let mut values = vec![Value::Null; self.all.len()];
        for (name, value) in map.iter() {
            if let Some(place) = self.find(name) {
                values[place] = value;
            }
        }
        self.sorted.iter().try_for_each(|&place| {
            let Member { name, kind, .. } = &self.all[place];
            let put = kind.conform(values[place], &mut |value| Ok(out.insert(name, value)?));
            put.map_err(|error| match error {
                RowError::Invalid(problem) => RowError::Invalid(format!("in {name:?}, {problem}")),
                other => other,
            })
        })
    }
}

impl Type {
    fn parse(json: &Json, is_mapped: bool) -> Result<Self, Problem> {
        let inner = |key: &str| Self::parse(&json[key], is_mapped).map(Box::new);
        let name = json.as_str().or(json["type"].as_str()).ok_or(Problem::Damaged)?;
        Ok(match name {
            "boolean" => Self::Bool,
            "byte" => Self::Int("i1"),
            "short" => Self::Int("i2"),
            "integer" => Self::Int("i4"),
            "long" => Self::Int("i8"),
            "float" => Self::Float("f4"),
            "double" => Self::Float("f8"),
            "string" => Self::Text,
            "binary" => Self::Binary,
            "date" => Self::Date,
            "timestamp" | "timestamp_ntz" => Self::Timestamp,
            "void" => Self::Void,
            "array" => Self::List(inner("elementType")?),
            "map" => Self::Map(inner("keyType")?, inner("valueType")?),
            "struct" => Self::Struct(Members::parse(json, is_mapped)?),
            "udt" => *inner("sqlType")?,
            _ => {
                let sizes = name.strip_prefix("decimal(").and_then(|rest| rest.strip_suffix(')'));
                let scale =
                    sizes.and_then(|sizes| sizes.split_once(',')?.1.trim().parse::<u8>().ok());
                Self::Decimal(scale.ok_or_else(|| Problem::Unsupported(name.into()))?.into())
            }
        })
    }

    /// The type of the array that `--arrays` makes of lists of this type.
    fn dtype(&self) -> Option<&'static str> {
        match self {
            Self::Bool => Some("b1"),
            Self::Int(dtype) | Self::Float(dtype) => Some(dtype),
            Self::List(item) => item.dtype(),
            _ => None,
        }
    }

    fn fits(&self, value: Value) -> bool {
        match (self, value) {
            (_, Value::Null)
            | (Self::Bool, Value::Bool(_))
            | (Self::Int(_), Value::Int(_))
            | (Self::Float(_), Value::Float(_))
            | (Self::Text, Value::Text(_))
            | (Self::Binary, Value::Bytes(_)) => true,
            (Self::Decimal(scale), Value::Text(digits)) => fraction(digits).len() == *scale,
            (Self::Date, Value::Array(day)) => day.dtype().name() == "M8[D]",
            (Self::Timestamp, Value::Array(time)) => time.dtype().name() == MICROSECONDS,
            (Self::List(_), Value::Array(array)) => self.dtype() == Some(array.dtype().name()),
            (Self::List(item), Value::List(list)) => list.iter().all(|value| item.fits(value)),
            (Self::Map(_, kind), Value::Map(map)) => map.iter().all(|(_, value)| kind.fits(value)),
            (Self::Struct(members), Value::Map(map)) => members.fits(map),
            _ => false,
        }
    }

    /// Gives `take` the value as it is in a file that was written with this type.
    fn conform(&self, value: Value, take: Take) -> Result<(), RowError> {
        let mismatch = || {
            let problem =
                "the value does not have the type in the table's schema; get a fresh copy";
            RowError::Invalid(problem.into())
        };
        match (self, value) {
            _ if self.fits(value) => take(value),
            (Self::Void, _) => take(Value::Null),
            (Self::Float(_), Value::Int(int)) => take(Value::Float(int as f64)),
            (Self::Decimal(scale), Value::Int(int)) => {
                take(Value::Text(&with_scale(&int.to_string(), *scale).ok_or_else(mismatch)?))
            }
            (Self::Decimal(scale), Value::Text(digits)) => {
                take(Value::Text(&with_scale(digits, *scale).ok_or_else(mismatch)?))
            }
            // Impala and old versions of Spark do not mark their strings as such.
            (Self::Text, Value::Bytes(bytes)) => {
                take(Value::Text(str::from_utf8(bytes).map_err(|_| mismatch())?))
            }
            (Self::Timestamp, Value::Array(time)) => {
                let ticks = microseconds(time).ok_or_else(mismatch)?.to_le_bytes();
                take(Value::Array(Array::new(Dtype::parse(MICROSECONDS)?, &[], &ticks)?))
            }
            (Self::List(_), Value::Array(array)) => {
                let dtype = self.dtype().ok_or_else(|| {
                    RowError::Invalid(
                        "the numbers have since become decimals; leave out --arrays".into(),
                    )
                })?;
                let (dtype, mut data) = (Dtype::parse(dtype)?, Vec::new());
                data.try_reserve(array.elements().len() * dtype.size())?;
                for element in array.elements() {
                    let bytes = match (element, dtype.name()) {
                        (Element::Float(float), "f8") => float.to_le_bytes(),
                        (Element::Int(int), "f8") => (int as f64).to_le_bytes(),
                        (Element::Int(int), _)
                            if dtype.kind() == 'i'
                                && matches!(int >> (8 * dtype.size() - 1), 0 | -1) =>
                        {
                            (int as i64).to_le_bytes()
                        }
                        _ => return Err(mismatch()),
                    };
                    data.extend_from_slice(&bytes[..dtype.size()]);
                }
                take(Value::Array(Array::new(dtype, &Vec::from_iter(array.shape()), &data)?))
            }
            (Self::List(item), Value::List(list)) => {
                let mut out = ListBuilder::new();
                for value in list.iter() {
                    item.conform(value, &mut |value| Ok(out.push(value)?))?;
                }
                take(Value::List(out.finish()))
            }
            (Self::Map(_, kind), Value::Map(map)) => {
                let mut out = MapBuilder::new();
                for (key, value) in map.iter() {
                    kind.conform(value, &mut |value| Ok(out.insert(key, value)?))?;
                }
                take(Value::Map(out.finish()?))
            }
            // A map whose keys are not text is a list of its entries.
            (Self::Map(keys, values), Value::List(entries)) => {
                let (mut out, mut pair) = (ListBuilder::new(), MapBuilder::new());
                for entry in entries.iter() {
                    let Value::Map(entry) = entry else { return Err(mismatch()) };
                    pair.clear();
                    for ((name, kind), (_, value)) in
                        [("key", keys), ("value", values)].into_iter().zip(entry.iter())
                    {
                        kind.conform(value, &mut |value| Ok(pair.insert(name, value)?))?;
                    }
                    out.push(Value::Map(pair.finish()?))?;
                }
                take(Value::List(out.finish()))
            }
            (Self::Struct(members), Value::Map(map)) => {
                let mut out = MapBuilder::new();
                members.conform(map, &mut out)?;
                take(Value::Map(out.finish()?))
            }
            _ => Err(mismatch()),
        }
    }
}

fn fraction(digits: &str) -> &str {
    digits.split_once('.').map_or("", |(_, fraction)| fraction)
}

/// Pads a decimal with zeros to `scale` digits after its point. `None` if it has more.
pub fn with_scale(digits: &str, scale: usize) -> Option<String> {
    let zeros = "0".repeat(scale.checked_sub(fraction(digits).len())?);
    let point = if scale > 0 && !digits.contains('.') { "." } else { "" };
    Some(format!("{digits}{point}{zeros}"))
}

/// A Delta timestamp has microseconds, whatever its file's unit is.
fn microseconds(time: Array) -> Option<i64> {
    let Element::Time(ticks, unit) = time.elements().next()? else { return None };
    match unit {
        "ns" => Some(ticks.div_euclid(1000)),
        "ms" => ticks.checked_mul(1000),
        "s" => ticks.checked_mul(1_000_000),
        "D" => ticks.checked_mul(86_400_000_000),
        _ => None,
    }
}
