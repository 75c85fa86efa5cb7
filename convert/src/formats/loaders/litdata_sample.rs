//! One sample of LitData: the size of each leaf of a tree of dicts and lists, and then the leaves. The
//! index has the shape of the tree and the serializer of each leaf.

use recshard::fields::{ListBuilder, MAX_DEPTH, MapBuilder, Value};
use serde::Deserialize;

use super::values::{self, Cursor, Result, Take, in_field, invalid};

/// The NumPy type that each of LitData's codes stands for. It cannot write those that are empty here.
const TORCH_TYPES: [&str; 21] = [
    "f4", "f4", "f8", "f8", "c8", "c8", "c16", "c16", "f2", "f2", "", "u1", "i1", "i2", "i2", "i4",
    "i4", "i8", "i8", "b1", "u2",
];
const NUMPY_TYPES: [&str; 14] =
    ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16", "b1"];

fn dtype(types: &[&'static str], code: u64) -> Result<&'static str> {
    let known = usize::try_from(code).ok().and_then(|code| types.get(code).copied());
    let unknown = || invalid(format!("arrays of LitData's type {code} cannot be read"));
    known.filter(|name| !name.is_empty()).ok_or_else(unknown)
}

#[derive(Clone, Copy, Debug)]
pub enum Leaf {
    /// Encoded media and pickles are kept as bytes too.
    Bytes,
    Text,
    Bool,
    Number(&'static str),
    Vector(&'static str),
    Numpy,
    Tensor,
    Pixels,
    Images,
    Nested,
}

impl Leaf {
    /// The leaf that a serializer such as `no_header_tensor:17` writes.
    pub fn named(serializer: &str) -> Option<Self> {
        let (name, detail) = serializer.split_once(':').unwrap_or((serializer, ""));
        let vector = |types| dtype(types, detail.parse().ok()?).ok().map(Self::Vector);
        Some(match name {
            "bytes" | "jpeg" | "image" | "tifffile" | "tiff" | "video" | "audio" | "nifti"
            | "mesh" | "pdf" | "file" | "pickle" | "graph" => Self::Bytes,
            "str" | "text" => Self::Text,
            "bool" => Self::Bool,
            "int" => Self::Number("i8"),
            "float" => Self::Number("f8"),
            "no_header_numpy" => vector(&NUMPY_TYPES)?,
            "no_header_tensor" => vector(&TORCH_TYPES)?,
            "numpy" => Self::Numpy,
            "tensor" => Self::Tensor,
            "pil" => Self::Pixels,
            "jpeg_array" => Self::Images,
            "json" => Self::Nested,
            _ => return None,
        })
    }

    fn decode(self, data: &[u8], take: Take) -> Result {
        let mut cursor = Cursor(data);
        match self {
            Self::Bytes => take(Value::Bytes(data)),
            Self::Text => take(Value::Text(values::text(data)?)),
            Self::Bool => take(Value::Bool(cursor.byte()? != 0)),
            Self::Number(dtype) => take(values::number(dtype, data)?),
            Self::Vector(dtype) => values::vector(dtype, data, take),
            Self::Numpy => shaped(cursor, &NUMPY_TYPES, u32::from_le_bytes, take),
            Self::Tensor => shaped(cursor, &TORCH_TYPES, u32::from_be_bytes, take),
            Self::Pixels => values::pixels(data, take),
            Self::Images => values::list(data, values::bytes, take),
            Self::Nested if data.first().is_none_or(|&tag| tag > b' ') => values::json(data, take),
            Self::Nested => nested(&mut cursor, 0, take).and_then(|()| cursor.finish()),
        }
    }
}

/// An array after its type, its number of dimensions and their lengths.
fn shaped(
    mut cursor: Cursor,
    types: &[&'static str],
    order: fn([u8; 4]) -> u32,
    take: Take,
) -> Result {
    let mut word = || cursor.array().map(|bytes| u64::from(order(bytes)));
    let dtype = dtype(types, word()?)?;
    let shape = (0..word()?).map(|_| word()).collect::<Result<Vec<_>>>()?;
    values::array(dtype, &shape, cursor.0, take)
}

/// The tags of LitData's binary form of JSON.
mod tag {
    pub const JSON: u8 = 0;
    pub const TEXTS: u8 = 1;
    pub const INTS: u8 = 2;
    pub const FLOATS: u8 = 3;
    pub const BOOLS: u8 = 4;
    pub const DICT: u8 = 5;
    /// A list of dicts that have the same keys.
    pub const ROWS: u8 = 6;
    pub const TEXT: u8 = 7;
    pub const INT: u8 = 8;
    pub const FLOAT: u8 = 9;
    pub const BOOL: u8 = 10;
    pub const NULL: u8 = 11;
    /// The values in `ROWS` have tags of their own.
    pub const CELL_NULL: u8 = 16;
    pub const CELL_TEXT: u8 = 17;
    pub const CELL_INT: u8 = 18;
    pub const CELL_FLOAT: u8 = 19;
    pub const CELL_BOOL: u8 = 20;
}

fn scalar<'a>(tag: u8, cursor: &mut Cursor<'a>) -> Result<Value<'a>> {
    Ok(match tag {
        tag::TEXT | tag::CELL_TEXT => Value::Text(values::text(cursor.sized()?)?),
        tag::INT | tag::CELL_INT => Value::Int(i64::from_le_bytes(cursor.array()?).into()),
        tag::FLOAT | tag::CELL_FLOAT => Value::Float(f64::from_le_bytes(cursor.array()?)),
        tag::BOOL | tag::CELL_BOOL => Value::Bool(cursor.byte()? != 0),
        tag::NULL | tag::CELL_NULL => Value::Null,
        _ => return Err(invalid(format!("no value has the tag {tag}, so the data is damaged"))),
    })
}

fn nested(cursor: &mut Cursor, depth: usize, take: Take) -> Result {
    let (mut list, mut map) = (ListBuilder::new(), MapBuilder::new());
    let item_tag = match cursor.byte()? {
        _ if depth > MAX_DEPTH => {
            return Err(invalid(format!("it nests more than {MAX_DEPTH} deep")));
        }
        tag::JSON => return values::json(cursor.sized()?, take),
        tag::TEXTS => tag::TEXT,
        tag::INTS => tag::INT,
        tag::FLOATS => tag::FLOAT,
        tag::BOOLS => tag::BOOL,
        tag::DICT => {
            for _ in 0..cursor.word()? {
                let key = values::text(cursor.sized()?)?;
                nested(cursor, depth + 1, &mut |value| Ok(map.insert(key, value)?))?;
            }
            return take(Value::Map(map.finish()?));
        }
        tag::ROWS => return rows(cursor, take),
        tag => return take(scalar(tag, cursor)?),
    };
    for _ in 0..cursor.word()? {
        list.push(scalar(item_tag, cursor)?)?;
    }
    take(Value::List(list.finish()))
}

fn rows(cursor: &mut Cursor, take: Take) -> Result {
    let (count, width) = (cursor.word()?, cursor.word()?);
    let keys = (0..width).map(|_| values::text(cursor.sized()?)).collect::<Result<Vec<_>>>()?;
    // Each row repeats the keys, so a few bytes could ask for a great deal of memory.
    let key_bytes = keys.iter().map(|key| key.len() as u64).sum::<u64>();
    if keys.is_empty() || count.saturating_mul(key_bytes) > recshard::MAX_RECORD_SIZE as u64 {
        return Err(invalid("a list of dicts has no keys, or is over the limit of 1 GiB"));
    }
    let (mut list, mut row) = (ListBuilder::new(), MapBuilder::new());
    for _ in 0..count {
        row.clear();
        for key in &keys {
            row.insert(key, scalar(cursor.byte()?, cursor)?)?;
        }
        list.push(Value::Map(row.finish()?))?;
    }
    take(Value::List(list.finish()))
}

/// A node of the index's `data_spec`, as PyTorch's pytrees write it.
#[derive(Deserialize)]
struct Spec {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(default)]
    context: serde_json::Value,
    children_spec: Vec<Spec>,
}

#[derive(Debug)]
enum Node {
    Leaf(Leaf),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    fn new(spec: Spec, leaves: &mut std::slice::Iter<Leaf>) -> Option<Self> {
        let Some(kind) = spec.kind else { return leaves.next().copied().map(Self::Leaf) };
        let children = spec.children_spec.into_iter().map(|child| Self::new(child, leaves));
        let children = children.collect::<Option<Vec<_>>>()?;
        let keys = match kind.as_str() {
            "builtins.list" | "builtins.tuple" | "collections.namedtuple" | "collections.deque" => {
                return Some(Self::List(children));
            }
            "builtins.dict" | "collections.OrderedDict" => {
                serde_json::from_str(spec.context.as_str()?).ok()?
            }
            "collections.defaultdict" => spec.context.get("dict_context")?.as_array()?.clone(),
            _ => return None,
        };
        let name =
            |key: &serde_json::Value| key.as_str().map_or_else(|| key.to_string(), String::from);
        (keys.len() == children.len())
            .then(|| Self::Map(keys.iter().map(name).zip(children).collect()))
    }

    fn decode(&self, sizes: &mut Cursor, body: &mut Cursor, take: Take) -> Result {
        match self {
            Self::Leaf(leaf) => leaf.decode(body.take(sizes.word()?)?, take),
            Self::List(items) => {
                let mut list = ListBuilder::new();
                for item in items {
                    item.decode(sizes, body, &mut |value| Ok(list.push(value)?))?;
                }
                take(Value::List(list.finish()))
            }
            Self::Map(entries) => {
                let mut map = MapBuilder::new();
                decode_entries(entries, sizes, body, &mut map)?;
                take(Value::Map(map.finish()?))
            }
        }
    }
}

fn decode_entries(
    entries: &[(String, Node)],
    sizes: &mut Cursor,
    body: &mut Cursor,
    map: &mut MapBuilder,
) -> Result {
    entries.iter().try_for_each(|(name, node)| {
        let decoded = node.decode(sizes, body, &mut |value| Ok(map.insert(name, value)?));
        decoded.map_err(|error| in_field(name, error))
    })
}

/// How all the samples of a dataset are laid out.
#[derive(Debug)]
pub struct Structure {
    /// The items of a tuple are named by their places, and a sample that is one leaf is `value`.
    fields: Vec<(String, Node)>,
    leaves: u64,
}

impl Structure {
    /// `None` if `data_spec` is not understood, or does not have these leaves.
    pub fn new(data_spec: &str, leaves: &[Leaf]) -> Option<Self> {
        let (_protocol, spec) = serde_json::from_str::<(u8, Spec)>(data_spec).ok()?;
        let mut rest = leaves.iter();
        let fields = match Node::new(spec, &mut rest)? {
            Node::Map(entries) => entries,
            Node::List(items) => (0usize..).map(|place| place.to_string()).zip(items).collect(),
            leaf => vec![("value".into(), leaf)],
        };
        rest.next().is_none().then_some(Self { fields, leaves: leaves.len() as u64 })
    }

    pub fn names(&self) -> Vec<&str> {
        self.fields.iter().map(|(name, _)| name.as_str()).collect()
    }

    pub fn decode(&self, sample: &[u8], record: &mut MapBuilder) -> Result {
        let mut body = Cursor(sample);
        let mut sizes = Cursor(body.take(4 * self.leaves)?);
        decode_entries(&self.fields, &mut sizes, &mut body, record)?;
        body.finish()
    }
}
