//! Decides which form a field takes as a column, and the Arrow type of each form.

use std::collections::BTreeMap;

use arrow_schema::{DataType, TimeUnit};
use recshard::fields::{Dtype, Field, Kind};

use crate::Note;
use crate::tensor::Tensor;

/// The Arrow types that columns may have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Types {
    /// Numbers and times keep their own type wherever Arrow has it.
    #[default]
    Native,
    /// Those of [`Native`](Self::Native), but with half floats widened, since DuckDB has none.
    NoHalfFloats,
    /// Only those that Spark has. Unsigned integers and half floats are widened, timestamps are
    /// in microseconds, and durations and nanosecond times are counts of their unit.
    Spark,
}

#[derive(Clone, Debug)]
pub enum Form {
    Bool,
    Int,
    /// Integers of which some are 2^63 or more.
    Unsigned,
    Float,
    Text,
    Bytes,
    /// Nested lists, one for each dimension. `dtype` is a valid name.
    Array {
        dtype: String,
        shape: Vec<Option<u64>>,
    },
    /// Lists that a schema, and not a note, shows to be arrays. A cell that is no array stays a list.
    Tensor(Tensor),
    List(Box<Form>),
    Map(Members),
    /// JSON text, because no Arrow type fits.
    Json,
}

/// The fields of a map, in the order in which a record stores them.
pub type Members = BTreeMap<String, Member>;

#[derive(Clone, Debug)]
pub struct Member {
    pub form: Form,
    /// Whether a null cell means that the field is absent. If the field can be null as well, its
    /// form is JSON, where `null` is a value.
    pub null_is_absent: bool,
}

/// The members of the records themselves.
pub fn members(notes: &[Note]) -> Members {
    notes.iter().map(|note| (note.name().into(), Member::of(note))).collect()
}

impl Member {
    pub fn of(note: &Note) -> Self {
        match note {
            Note::Field { field, absent } => Self::new(field, *absent),
            Note::Records { .. } => Self { form: Form::Bytes, null_is_absent: false },
        }
    }

    /// Whether the column becomes the same field again without a note.
    pub fn is_plain(&self) -> bool {
        !self.null_is_absent && self.form.is_plain()
    }

    fn new(field: &Field, absent: bool) -> Self {
        let form = if absent && field.nulls > 0 { Form::Json } else { Form::new(field) };
        Self { form, null_is_absent: absent }
    }
}

impl Form {
    fn new(field: &Field) -> Self {
        match (field.kind, &field.dtype, &field.shape) {
            (Kind::Bool, ..) => Self::Bool,
            (Kind::Int, None, _) => Self::Int,
            (Kind::Int, ..) => Self::Unsigned,
            (Kind::Float, ..) => Self::Float,
            (Kind::Null | Kind::Text, ..) => Self::Text,
            (Kind::Bytes, ..) => Self::Bytes,
            (Kind::Array, Some(dtype), Some(shape))
                if Dtype::parse(dtype).is_ok_and(|dtype| "biufMm".contains(dtype.kind())) =>
            {
                Self::Array { dtype: dtype.clone(), shape: shape.clone() }
            }
            (Kind::List, ..) => {
                Self::List(field.fields.first().map_or(Self::Text, Self::new).into())
            }
            (Kind::Map, ..) if !field.fields.is_empty() => {
                let maps = field.count.saturating_sub(field.nulls);
                let entry = |one: &Field| (one.name.clone(), Member::new(one, one.count < maps));
                Self::Map(field.fields.iter().map(entry).collect())
            }
            _ => Self::Json,
        }
    }

    fn is_plain(&self) -> bool {
        match self {
            Self::Array { .. } | Self::Tensor(_) | Self::Json => false,
            Self::List(item) => item.is_plain(),
            Self::Map(members) => members.values().all(Member::is_plain),
            _ => true,
        }
    }

    /// Whether `given` is the form's native type, or another layout of the same values.
    pub fn fits(&self, given: &DataType) -> bool {
        use DataType as T;
        let items = |list| item_field(list).map(arrow_schema::Field::data_type);
        match (self, given) {
            (Self::Text | Self::Json, _) => given.is_string(),
            (Self::Bytes, _) => matches!(given, T::Binary | T::LargeBinary | T::BinaryView),
            (Self::Array { dtype, shape }, _) => {
                let leaf = shape.iter().try_fold(given, |list, _| items(list));
                match (element_type(dtype, Types::Native), leaf) {
                    // Parquet has no timestamps in seconds.
                    (T::Timestamp(TimeUnit::Second, _), Some(T::Timestamp(unit, None))) => {
                        matches!(unit, TimeUnit::Second | TimeUnit::Millisecond)
                    }
                    (T::Float16, Some(T::Float32)) => true,
                    (own, leaf) => Some(&own) == leaf,
                }
            }
            (Self::List(item), _) => items(given).is_some_and(|given| item.fits(given)),
            (Self::Map(members), T::Struct(fields)) => fields.iter().all(|field| {
                members.get(field.name()).is_some_and(|one| one.form.fits(field.data_type()))
            }),
            (Self::Map(_), _) => false,
            _ => self.data_type(Types::Native) == *given,
        }
    }

    pub fn data_type(&self, types: Types) -> DataType {
        let list = |item| DataType::new_list(item, true);
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int64,
            Self::Unsigned => element_type("u8", types),
            Self::Float => DataType::Float64,
            Self::Text | Self::Json => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Array { dtype, shape } => {
                shape.iter().fold(element_type(dtype, types), |item, _| list(item))
            }
            Self::Tensor(_) => unreachable!("columns are built from notes, which give no tensors"),
            Self::List(item) => list(item.data_type(types)),
            Self::Map(members) => {
                let field = |(name, member): (&String, &Member)| {
                    arrow_schema::Field::new(name, member.form.data_type(types), true)
                };
                DataType::Struct(members.iter().map(field).collect())
            }
        }
    }
}

/// The field of the items, if the type is one of lists.
pub fn item_field(data_type: &DataType) -> Option<&arrow_schema::Field> {
    use DataType as T;
    match data_type {
        T::List(item)
        | T::LargeList(item)
        | T::ListView(item)
        | T::LargeListView(item)
        | T::FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

pub fn element_type(dtype: &str, types: Types) -> DataType {
    use DataType as T;
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    use Types::{Native, NoHalfFloats, Spark};
    match (dtype, types) {
        ("f2", NoHalfFloats) => T::Float32,
        (_, NoHalfFloats) => element_type(dtype, Native),
        ("b1", _) => T::Boolean,
        ("i1", _) => T::Int8,
        ("i2", _) | ("u1", Spark) => T::Int16,
        ("i4", _) | ("u2", Spark) => T::Int32,
        ("i8", _) | ("u4", Spark) => T::Int64,
        ("u8", Spark) => T::Decimal128(20, 0),
        ("u1", Native) => T::UInt8,
        ("u2", Native) => T::UInt16,
        ("u4", Native) => T::UInt32,
        ("u8", Native) => T::UInt64,
        ("f2", Native) => T::Float16,
        ("f4", _) | ("f2", Spark) => T::Float32,
        ("f8", _) => T::Float64,
        ("M8[D]", _) => T::Date32,
        ("M8[us]", _) | ("M8[s]" | "M8[ms]", Spark) => T::Timestamp(Microsecond, None),
        ("M8[s]", Native) => T::Timestamp(Second, None),
        ("M8[ms]", Native) => T::Timestamp(Millisecond, None),
        ("M8[ns]", Native) => T::Timestamp(Nanosecond, None),
        ("m8[s]", Native) => T::Duration(Second),
        ("m8[ms]", Native) => T::Duration(Millisecond),
        ("m8[us]", Native) => T::Duration(Microsecond),
        ("m8[ns]", Native) => T::Duration(Nanosecond),
        // Any other time is a count of its unit.
        _ => T::Int64,
    }
}

/// The element type that holds the values of an Arrow type of time. Arrow counts a timestamp in
/// UTC, whatever its zone.
pub fn time_dtype(data_type: &DataType) -> Option<&'static str> {
    use DataType as T;
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    Some(match data_type {
        T::Date32 => "M8[D]",
        T::Timestamp(Second, _) => "M8[s]",
        T::Timestamp(Millisecond, _) | T::Date64 => "M8[ms]",
        T::Timestamp(Microsecond, _) => "M8[us]",
        T::Timestamp(Nanosecond, _) => "M8[ns]",
        T::Duration(unit) | T::Time32(unit) | T::Time64(unit) => match unit {
            Second => "m8[s]",
            Millisecond => "m8[ms]",
            Microsecond => "m8[us]",
            Nanosecond => "m8[ns]",
        },
        T::Interval(arrow_schema::IntervalUnit::YearMonth) => "m8[M]",
        _ => return None,
    })
}
