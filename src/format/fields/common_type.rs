//! Finds the one type in which all the values of a column meet, and gives values that type.
//!
//! A [summary](super::schema) says only that a column is mixed. Here integers meet floats, arrays
//! meet arrays of other element types, times meet times of other units, an empty list meets any
//! array, and an array meets other lists as the list of its rows.

use std::collections::{BTreeMap, BTreeSet};

use super::cast::{self, NOT_A_TIME, Take};
use super::schema::{MAX_FIELDS, MAX_NAME, MAX_NESTED_FIELDS, kind_of};
use super::{Array, Field, Kind, ListBuilder, Map, MapBuilder, Value};
use crate::error::{Error, Result};

/// The common types of the fields of many records.
#[derive(Debug)]
pub struct CommonTypes {
    columns: BTreeMap<String, Column>,
    /// How many more names may be remembered, at all levels together.
    room: usize,
    is_complete: bool,
}

/// The values under one name.
#[derive(Debug, Default)]
struct Column {
    kind: Kind,
    count: u64,
    nulls: u64,
    /// Whether some values, here or further inside, have another type than the common one.
    differs: bool,
    /// The element types of arrays. For integers, it has `u8` if any is 2^63 or more.
    dtypes: BTreeSet<String>,
    shape: Vec<Option<u64>>,
    /// The largest magnitude of a time, in nanoseconds.
    latest: i128,
    /// The members of maps, or the one `item` of lists.
    inner: BTreeMap<String, Column>,
    /// Whether the maps have too many names to list, as those that are keyed by data do.
    is_opaque: bool,
}

/// A value that meets the earlier ones of its column in no type.
#[derive(Debug)]
pub struct Clash {
    /// The names that lead to the value, with dots between them.
    pub path: String,
    /// The type of the value, and that of the earlier ones.
    pub types: (Field, Field),
}

type Clashes = Option<Box<Clash>>;

impl Default for CommonTypes {
    fn default() -> Self {
        Self { columns: BTreeMap::new(), room: MAX_FIELDS, is_complete: true }
    }
}

impl CommonTypes {
    /// Adds a record. It returns the first clash that the record causes, whose column is then mixed.
    pub fn observe(&mut self, record: Map) -> Option<Box<Clash>> {
        let mut clash = None;
        for (name, value) in record.iter() {
            let seen = observe_in(&mut self.columns, MAX_FIELDS, name, value, &mut self.room);
            self.is_complete &= seen.is_some();
            clash = clash.or(seen.and_then(|(_, clash)| clash));
        }
        clash
    }

    /// Whether all names are listed. That fails only if the records have too many.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// The summary that the records have once they conform.
    pub fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|(name, column)| column.field(name)).collect()
    }

    /// Forgets the columns that need no change, and those that `is_wanted` refuses. It returns `None`
    /// if that leaves none.
    pub fn changes(mut self, is_wanted: impl Fn(&str) -> bool) -> Option<Self> {
        self.columns.retain(|name, column| column.differs && is_wanted(name));
        (!self.columns.is_empty()).then_some(self)
    }

    /// Gives each value of `record` the type of its column. An error starts with the column's name.
    pub fn conform<'a>(&self, record: Map, out: &'a mut MapBuilder) -> Result<&'a [u8]> {
        out.clear();
        conform_members(&self.columns, record, out)?;
        Ok(out.finish()?.as_record())
    }
}

/// Adds a value to the column `name`, and returns whether that column differs. It returns `None` if
/// there is no room for the name.
fn observe_in(
    columns: &mut BTreeMap<String, Column>,
    limit: usize,
    name: &str,
    value: Value,
    room: &mut usize,
) -> Option<(bool, Clashes)> {
    let is_full = columns.len() >= limit || name.len() > MAX_NAME;
    let column = match columns.get_mut(name) {
        Some(column) => column,
        None => {
            *room = room.checked_sub(1).filter(|_| !is_full)?;
            columns.entry(name.into()).or_default()
        }
    };
    let mut clash = column.observe(value, room);
    if let Some(Clash { path, .. }) = clash.as_deref_mut() {
        *path = if path.is_empty() { name.into() } else { format!("{name}.{path}") };
    }
    Some((column.differs, clash))
}

fn conform_members(
    columns: &BTreeMap<String, Column>,
    map: Map,
    out: &mut MapBuilder,
) -> Result<()> {
    map.iter().try_for_each(|(name, value)| match columns.get(name) {
        Some(column) => column
            .conform(value, &mut |value| out.insert(name, value))
            .map_err(|error| Error::new(error.kind(), format!("{name}: {error}"))),
        None => out.insert(name, value),
    })
}

/// Element types meet only within one of these families.
fn family(dtype: &str) -> &str {
    match dtype.as_bytes()[0] {
        b'i' | b'u' | b'f' => "number",
        b'M' | b'm' if cast::nanoseconds(dtype).is_some() => &dtype[..2],
        _ => dtype,
    }
}

impl Column {
    fn observe(&mut self, value: Value, room: &mut usize) -> Clashes {
        self.count += 1;
        self.nulls += u64::from(matches!(value, Value::Null));
        let (kind, before) = (kind_of(value), self.kind);
        if kind == Kind::Null || before == Kind::Mixed {
            return None;
        } else if before == Kind::Null {
            self.kind = kind;
        } else if kind != before {
            self.differs = true;
        }
        match (self.kind, value) {
            (Kind::Int, Value::Int(int)) if int > i64::MAX.into() => {
                _ = self.dtypes.insert("u8".into())
            }
            (Kind::Int, Value::Float(_)) => {
                (self.kind, self.dtypes) = (Kind::Float, BTreeSet::new())
            }
            (Kind::Float, Value::Int(_)) => {}
            (Kind::Map, Value::Map(map)) => return self.observe_inner(map.iter(), room),
            (Kind::List, Value::List(list)) => {
                return self.observe_inner(list.iter().map(|item| ("item", item)), room);
            }
            (Kind::Array, Value::List(list)) if !self.shape.is_empty() => {
                if list.iter().next().is_some() {
                    self.become_list();
                    return self.observe_inner(list.iter().map(|item| ("item", item)), room);
                }
                self.shape[0] = self.shape[0].filter(|&length| length == 0);
            }
            (Kind::List, Value::Array(array)) if array.shape().next().is_some() => {
                return self.observe_among_lists(array, room);
            }
            (Kind::Array, Value::Array(array)) if self.observe_array(array) => {}
            (own, _) if own == kind && own != Kind::Array => {}
            _ => {
                let mut alone = Self::default();
                alone.observe(value, &mut { MAX_FIELDS });
                let types = (alone.field(""), self.field(""));
                *self = Self {
                    kind: Kind::Mixed,
                    count: self.count,
                    nulls: self.nulls,
                    ..Self::default()
                };
                return Some(Box::new(Clash { path: String::new(), types }));
            }
        }
        None
    }

    fn observe_inner<'a>(
        &mut self,
        entries: impl Iterator<Item = (&'a str, Value<'a>)>,
        room: &mut usize,
    ) -> Clashes {
        let mut first = None;
        for (name, value) in entries {
            if self.is_opaque {
                return None;
            }
            match observe_in(&mut self.inner, MAX_NESTED_FIELDS, name, value, room) {
                Some((differs, clash)) => {
                    (self.differs, first) = (self.differs | differs, first.or(clash))
                }
                None => (self.is_opaque, self.inner, first) = (true, BTreeMap::new(), None),
            }
        }
        first
    }

    /// Lists that were all empty take the type of the array. Otherwise it counts as a list of its rows.
    fn observe_among_lists(&mut self, array: Array, room: &mut usize) -> Clashes {
        if self.inner.is_empty() && !self.is_opaque {
            self.kind = Kind::Array;
            self.observe_array(array);
            self.shape[0] = self.shape[0].filter(|&length| length == 0);
            return None;
        }
        let mut first = None;
        let observed = cast::for_each_row::<Error>(array, |row| {
            first = first.take().or(self.observe_inner([("item", row)].into_iter(), room));
            Ok(())
        });
        observed.ok().and(first)
    }

    /// Returns whether the array meets the earlier ones.
    fn observe_array(&mut self, array: Array) -> bool {
        let dtype = array.dtype().name();
        match self.dtypes.first() {
            None => self.shape = array.shape().map(Some).collect(),
            Some(first)
                if family(first) == family(dtype) && self.shape.len() == array.shape().count() => {}
            Some(_) => return false,
        }
        if !self.dtypes.contains(dtype) {
            self.differs |= !self.dtypes.is_empty();
            self.dtypes.insert(dtype.into());
        }
        for (known, length) in self.shape.iter_mut().zip(array.shape()) {
            *known = known.filter(|&known| known == length);
        }
        if let Some(unit) = cast::nanoseconds(dtype) {
            let ticks = array.data().as_chunks().0.iter().map(|&bytes| i64::from_le_bytes(bytes));
            let most = ticks.filter(|&ticks| ticks != NOT_A_TIME).map(i64::abs).max().unwrap_or(0);
            self.latest = self.latest.max(i128::from(most) * unit);
        }
        true
    }

    /// Turns a column of arrays into one of the lists of their rows.
    fn become_list(&mut self) {
        let (dtype, shape) = (self.dtype().unwrap_or_default().to_owned(), self.shape.split_off(1));
        let (dtypes, latest) = (std::mem::take(&mut self.dtypes), self.latest);
        let mut item =
            Self { kind: Kind::Array, differs: true, dtypes, shape, latest, ..Self::default() };
        if item.shape.is_empty() && (dtype == "b1" || family(&dtype) == "number") {
            item.dtypes.retain(|own| own == "u8" && dtype == "u8");
            item.kind = match dtype.as_bytes()[0] {
                b'b' => Kind::Bool,
                b'f' => Kind::Float,
                _ => Kind::Int,
            };
        }
        (self.kind, self.shape) = (Kind::List, Vec::new());
        self.inner.insert("item".into(), item);
    }

    /// The element type in which the arrays meet. For times it has the finest of their units that can
    /// count up to all of them.
    fn dtype(&self) -> Option<&str> {
        let (all, first) = (self.dtypes.iter().map(String::as_str), self.dtypes.first()?);
        if self.dtypes.len() == 1 {
            Some(first)
        } else if family(first) != "number" {
            let reaches = |unit: &i128| self.latest / unit <= i64::MAX.into();
            all.min_by_key(|dtype| cast::nanoseconds(dtype).filter(reaches).unwrap_or(i128::MAX))
        } else if first.starts_with('f') {
            Some("f8")
        } else {
            Some(if self.dtypes.contains("u8") { "u8" } else { "i8" })
        }
    }

    fn field(&self, name: &str) -> Field {
        Field {
            name: name.into(),
            kind: if self.is_opaque && self.kind == Kind::List { Kind::Mixed } else { self.kind },
            count: self.count,
            nulls: self.nulls,
            dtype: self.dtype().map(String::from),
            shape: (self.kind == Kind::Array).then(|| self.shape.clone()),
            fields: self.inner.iter().map(|(name, column)| column.field(name)).collect(),
        }
    }

    fn conform(&self, value: Value, take: Take) -> Result<()> {
        match (self.kind, value, self.inner.get("item")) {
            _ if !self.differs => take(value),
            (Kind::Float, Value::Int(int), _) => take(Value::Float(cast::to_float(int)?)),
            (Kind::Array, Value::Array(_) | Value::List(_), _) => {
                let dtype = self.dtype().unwrap_or_default();
                cast::to_array(value, dtype, &self.shape, |array| take(Value::Array(array)))
            }
            (Kind::List, Value::List(_) | Value::Array(_), Some(item)) => {
                let mut list = ListBuilder::new();
                let mut push = |value: Value| match value {
                    // A plain list can hold this beside floats, so only a column of Arrow refuses it.
                    Value::Int(int) if cast::to_float(int).is_err() => list.push(value),
                    _ => item.conform(value, &mut |value| list.push(value)),
                };
                match value {
                    Value::Array(array) => _ = cast::for_each_row(array, push)?,
                    Value::List(items) => items.iter().try_for_each(&mut push)?,
                    _ => {}
                }
                take(Value::List(list.finish()))
            }
            (Kind::Map, Value::Map(map), _) => {
                let mut out = MapBuilder::new();
                conform_members(&self.inner, map, &mut out)?;
                take(Value::Map(out.finish()?))
            }
            _ => take(value),
        }
    }
}
