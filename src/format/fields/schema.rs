//! A summary of the fields of many records, which a writer keeps in the manifest.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::shape::Shape;
use super::{Map, Value, parse};
use crate::error::Result;

/// A summary stops describing a map that would take it past this many fields.
/// Maps keyed by data, such as word counts, would otherwise grow it without end.
pub(super) const MAX_FIELDS: usize = 50_000;
pub(super) const MAX_NESTED_FIELDS: usize = 1000;
pub(super) const MAX_NAME: usize = 1000;
/// The shape of a record is learned at one in this many of those that have to be parsed.
const LEARN_EVERY: u64 = 64;

/// The type that all of a field's values have, nulls aside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// It is always null.
    #[default]
    Null,
    /// [`Value::Bool`].
    Bool,
    /// [`Value::Int`].
    Int,
    /// [`Value::Float`].
    Float,
    /// [`Value::Text`].
    Text,
    /// [`Value::Bytes`].
    Bytes,
    /// [`Value::Array`], of one element type and one number of dimensions.
    Array,
    /// [`Value::List`].
    List,
    /// [`Value::Map`].
    Map,
    /// Its values differ in type, or are maps with too many names to list.
    #[serde(other)]
    Mixed,
}

/// What the records of a dataset have under one name. It displays as its type, such as
/// `array u1[28, 28]` or `list of text`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Field {
    /// The name; `item` for the values in a list.
    pub name: String,
    /// The type of the values.
    #[serde(rename = "type")]
    pub kind: Kind,
    /// How many values there are, nulls included.
    pub count: u64,
    /// How many of them are null.
    pub nulls: u64,
    /// The element type of arrays. For integers, `u8` if any is 2^63 or more. For mixed values that
    /// are all numbers, or arrays or lists of them, the type in which those meet, if it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dtype: Option<String>,
    /// The shape of arrays, with `None` for a dimension whose length varies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<Vec<Option<u64>>>,
    /// The fields of maps, by name, or the one `item` of lists that are not all empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
}

/// Summarises records as they pass.
#[derive(Debug, Serialize, Deserialize)]
pub struct Summary {
    /// Its fields stay in the order of their arrival until `finish`: inserting each at its
    /// sorted place would take quadratic time.
    root: Field,
    /// The place of each name in `root`. It is made anew for a summary that was stored.
    #[serde(skip)]
    positions: HashMap<String, usize>,
    fields_left: usize,
    #[serde(skip)]
    usual: Option<UsualNames>,
    #[serde(skip)]
    parsed: u64,
}

/// The names that the latest records have had. Another with the same is quick to check.
#[derive(Debug)]
struct UsualNames {
    shape: Shape,
    /// For each name, its place in the summary, and the [`plain_kind`] of its latest value.
    fields: Vec<(usize, Option<Kind>)>,
}

impl Summary {
    /// The summary of no records.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        let root = Field { kind: Kind::Map, ..Field::default() };
        Self { root, positions: HashMap::new(), fields_left: MAX_FIELDS, usual: None, parsed: 0 }
    }

    /// Checks a whole record, and observes it only if it is valid.
    pub(crate) fn check_and_observe(&mut self, record: &[u8]) -> Result<()> {
        if self.observe_usual(record).is_some() {
            return Ok(());
        }
        let map = parse(record)?;
        self.observe(map);
        self.parsed += 1;
        if self.parsed.is_multiple_of(LEARN_EVERY) && self.root.kind == Kind::Map {
            let mut shape = Shape::new(map.iter().map(|(name, _)| name));
            shape.read(record)?;
            let fields = map.iter().map(|(name, _)| (self.positions[name], None)).collect();
            self.usual = Some(UsualNames { shape, fields });
        }
        Ok(())
    }

    /// Observes a record if it is valid and has the usual names.
    fn observe_usual(&mut self, record: &[u8]) -> Option<()> {
        let UsualNames { shape, fields } = self.usual.as_mut()?;
        let row = shape.read(record).ok().filter(|row| !row.is_new)?;
        for ((_, kind), value) in fields.iter_mut().zip(row.values()) {
            *kind = match value.plain_float() {
                Some(_) => Some(Kind::Float),
                None => plain_kind(value.try_decode()?),
            };
        }
        for (number, &(place, kind)) in fields.iter().enumerate() {
            let field = &mut self.root.fields[place];
            match kind {
                Some(kind) if kind == field.kind && kind != Kind::Null => field.count += 1,
                Some(kind) => _ = field.count_value(kind),
                None => field.observe(row.get(number).ok()??, &mut self.fields_left),
            }
        }
        Some(())
    }

    /// Adds a record.
    pub fn observe(&mut self, record: Map) {
        self.usual = None;
        if self.root.kind == Kind::Map {
            if self.positions.is_empty() {
                self.positions.extend(self.root.fields.iter().map(|f| f.name.clone()).zip(0..));
            }
            let positions = Some(&mut self.positions);
            self.root.observe_entries(record.iter(), MAX_FIELDS, &mut self.fields_left, positions);
        }
    }

    /// `None` if the records have too many names to list.
    pub fn finish(mut self) -> Option<Vec<Field>> {
        self.root.sort_fields();
        (self.root.kind == Kind::Map).then_some(self.root.fields)
    }
}

/// The summary of two sets of records together.
pub fn merge(a: Option<Vec<Field>>, b: Option<Vec<Field>>) -> Option<Vec<Field>> {
    let root = |fields| Field { kind: Kind::Map, fields, ..Field::default() };
    let mut merged = root(a?);
    merged.merge(root(b?), MAX_FIELDS);
    (merged.kind == Kind::Map).then_some(merged.fields)
}

#[inline(always)]
pub(super) fn kind_of(value: Value) -> Kind {
    match value {
        Value::Null => Kind::Null,
        Value::Bool(_) => Kind::Bool,
        Value::Int(_) => Kind::Int,
        Value::Float(_) => Kind::Float,
        Value::Text(_) => Kind::Text,
        Value::Bytes(_) => Kind::Bytes,
        Value::Array(_) => Kind::Array,
        Value::List(_) => Kind::List,
        Value::Map(_) => Kind::Map,
    }
}

/// The kind of a value of which a summary notes nothing else.
#[inline(always)]
fn plain_kind(value: Value) -> Option<Kind> {
    match value {
        Value::Int(int) if int > i64::MAX.into() => None,
        Value::Array(_) | Value::List(_) | Value::Map(_) => None,
        _ => Some(kind_of(value)),
    }
}

/// What a summary knows of the numbers in some values, however they nest in arrays and lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Numbers {
    /// There are none, and nothing else either but nulls and empty lists.
    None,
    /// This type can hold them all.
    Of(&'static str),
    /// Some values are not numeric, or the summary does not say.
    Unknown,
}

impl Numbers {
    fn named(dtype: &str) -> Self {
        const TYPES: [&str; 12] =
            ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"];
        TYPES.into_iter().find(|&known| known == dtype).map_or(Self::Unknown, Self::Of)
    }

    /// Of a value of this kind, leaving out what arrays and lists hold.
    fn of_kind(kind: Kind) -> Self {
        match kind {
            Kind::Bool => Self::Of("b1"),
            Kind::Int => Self::Of("i8"),
            Kind::Float => Self::Of("f8"),
            Kind::Null | Kind::Array | Kind::List => Self::None,
            _ => Self::Unknown,
        }
    }

    fn of_value(value: Value) -> Self {
        match value {
            Value::Int(int) if int > i64::MAX.into() => Self::Of("u8"),
            Value::Array(array) => Self::named(array.dtype().name()),
            Value::List(list) => list.iter().map(Self::of_value).fold(Self::None, Self::meet),
            _ => Self::of_kind(kind_of(value)),
        }
    }

    /// Different integer types become `i8`, or `u8` if either is that. Other numbers become `f8`.
    fn meet(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, only) | (only, Self::None) => only,
            (Self::Of(a), Self::Of(b)) => Self::Of(match [a, b] {
                _ if a == b => a,
                both if both.iter().any(|name| name.starts_with('f')) => "f8",
                both if both.contains(&"u8") => "u8",
                _ => "i8",
            }),
            _ => Self::Unknown,
        }
    }
}

impl Field {
    pub(crate) fn numbers(&self) -> Numbers {
        match (self.kind, &self.dtype) {
            (_, Some(dtype)) => Numbers::named(dtype),
            (Kind::List, _) => self.fields.first().map_or(Numbers::None, Self::numbers),
            (kind, _) => Numbers::of_kind(kind),
        }
    }

    /// Counts a value, and returns whether it is of the one kind that all but nulls have had.
    #[inline]
    fn count_value(&mut self, kind: Kind) -> bool {
        self.count += 1;
        self.nulls += u64::from(kind == Kind::Null);
        kind != Kind::Null && self.merge_kind(kind)
    }

    fn observe(&mut self, value: Value, fields_left: &mut usize) {
        if matches!(value, Value::Array(_) | Value::List(_) | Value::Int(_))
            && ![Kind::Null, kind_of(value)].contains(&self.kind)
        {
            self.count += 1;
            return self.mix_in(Numbers::of_value(value));
        }
        if !self.count_value(kind_of(value)) {
            return;
        }
        match value {
            Value::Int(int) if int > i64::MAX.into() => {
                _ = self.dtype.get_or_insert_with(|| "u8".into())
            }
            Value::Array(array) => {
                self.observe_array(array.dtype().name(), array.shape().map(Some))
            }
            Value::List(list) => {
                self.observe_entries(list.iter().map(|item| ("item", item)), 1, fields_left, None)
            }
            Value::Map(map) => {
                self.observe_entries(map.iter(), MAX_NESTED_FIELDS, fields_left, None)
            }
            _ => {}
        }
    }

    /// Notes a value of this `kind`, and returns whether all values so far have had it.
    #[inline]
    fn merge_kind(&mut self, kind: Kind) -> bool {
        if self.kind == Kind::Null {
            self.kind = kind;
        } else if self.kind != kind {
            self.mix_in(Numbers::of_kind(kind));
        }
        self.kind != Kind::Mixed
    }

    /// Notes values of another type than those so far, which hold these `numbers`.
    #[cold]
    fn mix_in(&mut self, numbers: Numbers) {
        let (before, is_mixed) = (self.numbers(), self.kind == Kind::Mixed);
        let all = before.meet(numbers);
        if !is_mixed || all != before {
            self.set_mixed();
            if let Numbers::Of(dtype) = all {
                self.dtype = Some(dtype.into());
            }
        }
    }

    fn set_mixed(&mut self) {
        (self.kind, self.dtype, self.shape, self.fields) = (Kind::Mixed, None, None, Vec::new());
    }

    fn observe_array(&mut self, dtype: &str, shape: impl Iterator<Item = Option<u64>> + Clone) {
        let known = self.shape.get_or_insert_with(|| shape.clone().collect());
        if self.dtype.get_or_insert_with(|| dtype.into()) != dtype
            || known.len() != shape.clone().count()
        {
            return self.mix_in(Numbers::named(dtype));
        }
        for (known, length) in known.iter_mut().zip(shape) {
            *known = length.filter(|_| *known == length);
        }
    }

    fn sort_fields(&mut self) {
        self.fields.sort_by(|a, b| a.name.cmp(&b.name));
    }

    /// With `positions`, new fields go at the end. Without it, the fields are kept sorted.
    fn observe_entries<'a>(
        &mut self,
        entries: impl Iterator<Item = (&'a str, Value<'a>)>,
        max_fields: usize,
        fields_left: &mut usize,
        mut positions: Option<&mut HashMap<String, usize>>,
    ) {
        // Records mostly repeat the names of the one before, in the same order.
        let mut next = 0;
        for (name, value) in entries {
            if self.fields.get(next).is_none_or(|field| field.name != name) {
                let found = match &positions {
                    Some(positions) => positions.get(name).copied().ok_or(self.fields.len()),
                    None => self.fields.binary_search_by(|field| field.name.as_str().cmp(name)),
                };
                next = match found {
                    Ok(place) => place,
                    Err(_)
                        if self.fields.len() == max_fields
                            || *fields_left == 0
                            || name.len() > MAX_NAME =>
                    {
                        return self.set_mixed();
                    }
                    Err(place) => {
                        *fields_left -= 1;
                        if let Some(positions) = &mut positions {
                            positions.insert(name.into(), place);
                        }
                        self.fields.insert(place, Self { name: name.into(), ..Self::default() });
                        place
                    }
                };
            }
            self.fields[next].observe(value, fields_left);
            next += 1;
        }
    }

    fn merge(&mut self, other: Self, max_fields: usize) {
        self.count = self.count.saturating_add(other.count);
        self.nulls = self.nulls.saturating_add(other.nulls);
        if other.kind == Kind::Null {
            return;
        } else if other.kind == Kind::Mixed || ![Kind::Null, other.kind].contains(&self.kind) {
            return self.mix_in(other.numbers());
        }
        self.kind = other.kind;
        match (other.dtype, other.shape) {
            (Some(dtype), Some(shape)) => self.observe_array(&dtype, shape.into_iter()),
            (dtype, _) => self.dtype = self.dtype.take().or(dtype),
        }
        let known = self.fields.len();
        for field in other.fields {
            match self.fields[..known].binary_search_by(|ours| ours.name.cmp(&field.name)) {
                Ok(place) => self.fields[place].merge(field, MAX_NESTED_FIELDS),
                Err(_) if self.fields.len() >= max_fields => return self.set_mixed(),
                Err(_) => self.fields.push(field),
            }
        }
        self.sort_fields();
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{:?}", self.kind).to_lowercase())?;
        if let (Some(dtype), Some(shape)) = (&self.dtype, &self.shape) {
            let lengths = shape.iter().map(|length| length.map_or("?".into(), |n| n.to_string()));
            write!(f, " {dtype}[{}]", lengths.collect::<Vec<_>>().join(", "))?;
        }
        match (self.kind, &self.fields[..]) {
            (Kind::List, [item]) => write!(f, " of {item}"),
            (Kind::Map, fields) => {
                let fields = fields.iter().map(|field| format!("{}: {field}", field.name));
                write!(f, " {{{}}}", fields.collect::<Vec<_>>().join(", "))
            }
            _ => Ok(()),
        }
    }
}

#[test]
fn records_of_the_usual_names_are_checked_and_summarised_as_any_others() {
    let (mut quick, mut plain) = (Summary::new(), Summary::new());
    for number in 0..2000_u64 {
        let (mut builder, mut list) = (super::MapBuilder::new(), super::ListBuilder::new());
        list.push(Value::Int(number.into())).unwrap();
        let values = [
            ("big", Value::Int(if number == 700 { u64::MAX.into() } else { 1 })),
            ("list", Value::List(list.finish())),
            ("mixed", if number == 900 { Value::Bool(true) } else { Value::Float(0.5) }),
            (if number % 450 == 0 { "rare" } else { "sparse" }, Value::Null),
            ("text", if number % 3 == 0 { Value::Null } else { Value::Text("a") }),
        ];
        values.into_iter().for_each(|(name, value)| builder.insert(name, value).unwrap());
        let map = builder.finish().unwrap();
        if number % 100 == 99 {
            let mut invalid = map.as_record().to_vec();
            *invalid.last_mut().unwrap() = 0xff;
            assert!(quick.check_and_observe(&invalid).is_err());
        }
        quick.check_and_observe(map.as_record()).unwrap();
        plain.observe(map);
    }
    assert!(quick.parsed < 1500);
    assert_eq!(quick.finish(), plain.finish());
}
