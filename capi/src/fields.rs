//! Records of named values, as trees of plain structs.

use std::ffi::{CString, c_char, c_int};
use std::ptr;

use recshard::fields::{self, Array, Dtype, ListBuilder, MAX_DEPTH, MapBuilder};
use recshard::{Error, ErrorKind};

use crate::pointers::{Bytes, create, destroy, output, shared, slice, text};
use crate::status::{Result, Stop, c_string, guard, invalid_argument};

/// No value.
pub const RECSHARD_NULL: c_int = 0;
/// `integer` is 0 or 1.
pub const RECSHARD_BOOL: c_int = 1;
/// `integer` is the number.
pub const RECSHARD_INT: c_int = 2;
/// `(uint64_t) integer` is the number. Reading gives this only from 2^63 on.
pub const RECSHARD_UINT: c_int = 3;
/// `real` is the number.
pub const RECSHARD_FLOAT: c_int = 4;
/// `bytes` are UTF-8.
pub const RECSHARD_TEXT: c_int = 5;
/// `bytes` are any bytes.
pub const RECSHARD_BYTES: c_int = 6;
/// `bytes` are elements of `dtype`, little-endian and with the last index changing fastest. `shape`
/// has the lengths of `count` dimensions.
pub const RECSHARD_ARRAY: c_int = 7;
/// `items` are `count` values.
pub const RECSHARD_LIST: c_int = 8;
/// `items` are `count` values with names. Reading gives them sorted by name.
pub const RECSHARD_MAP: c_int = 9;

/// One value of a record of fields. Members that its kind does not use are ignored.
#[repr(C)]
pub struct Value {
    /// One of RECSHARD_NULL to RECSHARD_MAP, which say what the other members hold.
    pub kind: c_int,
    /// Its name in UTF-8, if it is in a record or a map.
    pub name: Bytes,
    /// A bool or an integer.
    pub integer: i64,
    /// A float.
    pub real: f64,
    /// Text, bytes, or the elements of an array.
    pub bytes: Bytes,
    /// The type of an array's elements as NumPy spells it, such as "u1" or "f4".
    pub dtype: *const c_char,
    /// The length of each dimension of an array.
    pub shape: *const u64,
    /// The values of a list or a map.
    pub items: *const Value,
    /// How many dimensions or items there are.
    pub count: usize,
}

/// A parsed record. C gets a pointer to `root`, which is also one to the whole.
#[repr(C)]
struct Tree {
    root: Value,
    memory: Memory,
}

/// What the values of a tree point to, besides the record.
#[derive(Default)]
struct Memory {
    items: Vec<Vec<Value>>,
    shapes: Vec<Vec<u64>>,
    dtypes: Vec<CString>,
}

impl Memory {
    fn convert(&mut self, name: &str, value: fields::Value) -> Result<Value> {
        let of = |kind| Value {
            kind,
            name: Bytes::of(name.as_bytes()),
            integer: 0,
            real: 0.0,
            bytes: Bytes::of(&[]),
            dtype: ptr::null(),
            shape: ptr::null(),
            items: ptr::null(),
            count: 0,
        };
        Ok(match value {
            fields::Value::Null => of(RECSHARD_NULL),
            fields::Value::Bool(truth) => Value { integer: truth.into(), ..of(RECSHARD_BOOL) },
            fields::Value::Int(int) => {
                let kind = if int > i64::MAX.into() { RECSHARD_UINT } else { RECSHARD_INT };
                Value { integer: int as i64, ..of(kind) }
            }
            fields::Value::Float(real) => Value { real, ..of(RECSHARD_FLOAT) },
            fields::Value::Text(text) => {
                Value { bytes: Bytes::of(text.as_bytes()), ..of(RECSHARD_TEXT) }
            }
            fields::Value::Bytes(bytes) => Value { bytes: Bytes::of(bytes), ..of(RECSHARD_BYTES) },
            fields::Value::Array(array) => {
                let shape = self.shapes.push_mut(array.shape().collect());
                Value {
                    bytes: Bytes::of(array.data()),
                    dtype: self.dtypes.push_mut(c_string(array.dtype().name())).as_ptr(),
                    shape: shape.as_ptr(),
                    count: shape.len(),
                    ..of(RECSHARD_ARRAY)
                }
            }
            fields::Value::List(list) => {
                self.fill(of(RECSHARD_LIST), list.iter().map(|item| ("", item)))?
            }
            fields::Value::Map(map) => self.fill(of(RECSHARD_MAP), map.iter())?,
            _ => {
                return Err(
                    Error::new(ErrorKind::Unsupported, "C has no type for this value").into()
                );
            }
        })
    }

    fn fill<'a>(
        &mut self,
        parent: Value,
        entries: impl Iterator<Item = (&'a str, fields::Value<'a>)> + Clone,
    ) -> Result<Value> {
        let mut items = Vec::new();
        let reserved = items.try_reserve_exact(entries.clone().count());
        reserved.map_err(|error| Error::new(ErrorKind::TooLarge, error.to_string()))?;
        for (name, item) in entries {
            items.push(self.convert(name, item)?);
        }
        let items = self.items.push_mut(items);
        Ok(Value { items: items.as_ptr(), count: items.len(), ..parent })
    }
}

/// Parses a record of fields into a value of the kind RECSHARD_MAP. The caller owns `*out`, and frees
/// it with `recshard_fields_free`. Its names and bytes point into `data`, which must outlive them.
/// Any thread may call this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_fields_parse(
    data: *const u8,
    size: usize,
    out: *mut *mut Value,
) -> c_int {
    // SAFETY: the contract of the header.
    guard(|| unsafe {
        create(out.cast::<*mut Tree>(), || {
            let (record, mut memory) =
                (fields::parse(slice(data, size, "data")?)?, Memory::default());
            Ok(Tree { root: memory.convert("", fields::Value::Map(record))?, memory })
        })
    })
}

/// Finds the item `name` of a map, or returns RECSHARD_END if it has none. The map owns `*item`.
/// Threads may share the map.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_fields_get(
    map: *const Value,
    name: *const c_char,
    item: *mut *const Value,
) -> c_int {
    // SAFETY: the contract of the header.
    guard(|| unsafe {
        let item = output(item, ptr::null(), "item")?;
        let (map, name) = (shared(map, "map")?, text(name, "name")?);
        if map.kind != RECSHARD_MAP {
            return Err(invalid_argument("`map` is another kind of value"));
        }
        let is_named =
            |item: &&Value| item.name.get("name").is_ok_and(|own| own == name.as_bytes());
        *item = slice(map.items, map.count, "items")?.iter().find(is_named).ok_or(Stop::End)?;
        Ok(())
    })
}

/// Frees what `recshard_fields_parse` gave, with all its items. No other thread may be using it.
/// Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_fields_free(fields: *mut Value) {
    // SAFETY: `recshard_fields_parse` made this pointer of a `Tree`.
    unsafe { destroy(fields.cast::<Tree>()) }
}

/// The record of these `fields`, whose pointers must be null or valid.
pub(crate) unsafe fn encode(fields: &[Value]) -> Result<MapBuilder> {
    // SAFETY: passed on to the caller.
    unsafe { encode_map(fields, 1) }
}

unsafe fn encode_map(items: &[Value], depth: usize) -> Result<MapBuilder> {
    let mut map = MapBuilder::new();
    for item in items {
        // SAFETY: passed on to the caller.
        unsafe {
            let name = utf8(item.name.get("name")?)?;
            lend(item, depth, &mut |value| map.insert(name, value))?;
        }
    }
    Ok(map)
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    let invalid = |_| Error::new(ErrorKind::InvalidRecord, "a name or a text is not UTF-8").into();
    str::from_utf8(bytes).map_err(invalid)
}

/// Gives `take` the library's form of `value`, which lies inside `depth` lists and maps.
unsafe fn lend(
    value: &Value,
    depth: usize,
    take: &mut dyn FnMut(fields::Value) -> recshard::Result<()>,
) -> Result {
    if depth > MAX_DEPTH {
        let message = format!("lists and maps may nest at most {MAX_DEPTH} deep");
        return Err(Error::new(ErrorKind::InvalidRecord, message).into());
    }
    let mut list = ListBuilder::new();
    let mut map;
    // SAFETY: passed on to the caller.
    let value = unsafe {
        match value.kind {
            RECSHARD_NULL => fields::Value::Null,
            RECSHARD_BOOL => fields::Value::Bool(value.integer != 0),
            RECSHARD_INT => fields::Value::Int(value.integer.into()),
            RECSHARD_UINT => fields::Value::Int((value.integer as u64).into()),
            RECSHARD_FLOAT => fields::Value::Float(value.real),
            RECSHARD_TEXT => fields::Value::Text(utf8(value.bytes.get("bytes")?)?),
            RECSHARD_BYTES => fields::Value::Bytes(value.bytes.get("bytes")?),
            RECSHARD_ARRAY => fields::Value::Array(Array::new(
                Dtype::parse(text(value.dtype, "dtype")?)?,
                slice(value.shape, value.count, "shape")?,
                value.bytes.get("bytes")?,
            )?),
            RECSHARD_LIST => {
                for item in slice(value.items, value.count, "items")? {
                    lend(item, depth + 1, &mut |item| list.push(item))?;
                }
                fields::Value::List(list.finish())
            }
            RECSHARD_MAP => {
                map = encode_map(slice(value.items, value.count, "items")?, depth + 1)?;
                fields::Value::Map(map.finish()?)
            }
            kind => return Err(invalid_argument(format!("{kind} is no kind of value"))),
        }
    };
    Ok(take(value)?)
}
