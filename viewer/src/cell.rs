//! Describes the values of a record for display. A description has a bounded size, whatever the
//! record's, and says how much it leaves out.

use recshard::fields::{Array, Element, Value};
use recshard::internal::{Feature, Features};
use recshard_convert::internal::write_json;
use recshard_media::MediaType;
use serde::Serialize;

use crate::picture::PixelLayout;
use crate::record::Record;

/// One value. Numbers are text, since JavaScript would round those above 2^53. `at` is the value's
/// path for [`Record::value_at`].
#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Cell {
    Null,
    /// A number, a truth value or a time, with the name of the class that it stands for.
    Scalar {
        text: String,
        r#type: String,
        class: Option<String>,
    },
    Text {
        text: String,
        bytes: usize,
        is_cut: bool,
        at: Vec<usize>,
    },
    /// The file of a picture, a sound or a video.
    Media {
        media_type: &'static str,
        bytes: usize,
        at: Vec<usize>,
    },
    /// Bytes of no known kind. `head` is how they start.
    Bytes {
        head: Vec<u8>,
        bytes: usize,
        at: Vec<usize>,
    },
    /// `items` are the first of its `length` elements.
    Array {
        dtype: String,
        shape: Vec<u64>,
        length: usize,
        items: Vec<String>,
        is_picture: bool,
        at: Vec<usize>,
    },
    List {
        items: Vec<Cell>,
        length: usize,
    },
    Map {
        entries: Vec<(String, Cell)>,
        length: usize,
    },
}

/// How much of a record is described.
#[derive(Clone, Copy)]
pub struct Limits {
    fields: usize,
    /// The most items of one list, map or array.
    items: usize,
    text_bytes: usize,
    hex_bytes: usize,
    /// The most items and bytes of one field, with all that is nested in it.
    field_size: usize,
}

impl Limits {
    /// For one of many rows.
    pub const ROW: Self =
        Self { fields: 100, items: 24, text_bytes: 600, hex_bytes: 24, field_size: 1200 };
    /// For a record that is shown alone.
    pub const WHOLE: Self = Self {
        fields: 50_000,
        items: 8192,
        text_bytes: 1 << 20,
        hex_bytes: 4096,
        field_size: 1 << 20,
    };
}

/// A list or a map counts as this much of a field's size, and so does each item in it.
const ITEM_SIZE: usize = 16;
/// The fields of one record together take about this many times the size of one.
const RECORD_SIZE: usize = 16;

/// The first fields of `record`, and how many it has. `features` has the names of classes.
pub fn describe(
    record: &Record,
    features: &Features,
    limits: Limits,
) -> (Vec<(String, Cell)>, usize) {
    let fields = record.fields();
    let (mut cells, mut room) = (Vec::new(), limits.field_size * RECORD_SIZE);
    for (place, &(name, value)) in fields.iter().enumerate().take(limits.fields) {
        let given = limits.field_size.min(room).max(Limits::ROW.field_size);
        let mut describer = Describer { limits, room: given, path: vec![place] };
        cells.push((name.into(), describer.cell(value, features.0.get(name))));
        room = room.saturating_sub(given - describer.room);
    }
    (cells, fields.len())
}

/// The bytes of a value that may hold a file.
pub fn file_bytes(value: Value<'_>) -> Option<&[u8]> {
    match value {
        Value::Bytes(bytes) => Some(bytes),
        Value::Array(array) if array.dtype().name() == "u1" && array.shape().count() == 1 => {
            Some(array.data())
        }
        _ => None,
    }
}

/// The name of the class that `value` stands for.
pub fn class_name<'a>(value: Value, feature: Option<&'a Feature>) -> Option<&'a str> {
    let label = match value {
        Value::Int(label) => label,
        Value::Array(array) if array.shape().count() == 0 => match array.elements().next()? {
            Element::Int(label) => label,
            _ => return None,
        },
        _ => return None,
    };
    feature?.labelled_classes().find(|&(own, _)| i128::from(own) == label).map(|(_, name)| name)
}

/// A number, a truth value or a time as text.
pub fn spell(value: Value) -> String {
    match value {
        Value::Float(float) => format!("{float:?}"),
        Value::Array(array) => spell_element(&array, 0),
        _ => to_json(value),
    }
}

fn scalar_type(value: Value<'_>) -> &str {
    match value {
        Value::Bool(_) => "bool",
        Value::Int(_) => "int",
        Value::Array(array) => array.dtype().name(),
        _ => "float",
    }
}

fn spell_element(array: &Array, place: usize) -> String {
    let (dtype, size) = (array.dtype(), array.dtype().size());
    let bytes = &array.data()[place * size..][..size];
    match dtype.element(bytes) {
        Element::Float(float) if size < 8 => format!("{:?}", float as f32),
        Element::Float(float) => format!("{float:?}"),
        Element::Bytes(bytes) => bytes[..bytes.len().min(200)].escape_ascii().to_string(),
        Element::Text(text) => text[..text.floor_char_boundary(200)].into(),
        Element::Duration(ticks, unit) if ticks != i64::MIN => format!("{ticks} {unit}"),
        _ => Array::new(dtype, &[], bytes)
            .map(|one| to_json(Value::Array(one)).trim_matches('"').into())
            .unwrap_or_default(),
    }
}

fn to_json(value: Value) -> String {
    let mut json = Vec::new();
    write_json(value, &mut json).expect("memory takes any JSON");
    String::from_utf8_lossy(&json).into()
}

/// Describes one field.
struct Describer {
    limits: Limits,
    /// What is left of the field's size.
    room: usize,
    path: Vec<usize>,
}

impl Describer {
    fn cell(&mut self, value: Value, feature: Option<&Feature>) -> Cell {
        self.spend(ITEM_SIZE);
        if let Some(file) = file_bytes(value)
            && let Some(kind) = MediaType::of(file)
        {
            return Cell::Media {
                media_type: kind.name(),
                bytes: file.len(),
                at: self.path.clone(),
            };
        }
        match value {
            Value::Null => Cell::Null,
            Value::Text(text) => self.text(text),
            Value::Bytes(bytes) => self.bytes(bytes),
            Value::Array(array) if array.shape().count() > 0 => self.array(&array),
            Value::List(list) => {
                let items = list.iter().enumerate();
                let items = items.map_while(|(place, item)| self.item(place, item, feature));
                Cell::List { items: items.collect(), length: list.iter().count() }
            }
            Value::Map(map) => {
                let entries = map.iter().enumerate().map_while(|(place, (name, item))| {
                    let feature = feature.and_then(|outer| outer.fields.0.get(name));
                    Some((name.into(), self.item(place, item, feature)?))
                });
                Cell::Map { entries: entries.collect(), length: map.iter().count() }
            }
            Value::Array(array) if let Some(Element::Text(text)) = array.elements().next() => {
                self.text(&text)
            }
            _ => Cell::Scalar {
                text: spell(value),
                r#type: scalar_type(value).into(),
                class: class_name(value, feature).map(Into::into),
            },
        }
    }

    /// The item at `place` in a list or a map, if there is room for it.
    fn item(&mut self, place: usize, value: Value, feature: Option<&Feature>) -> Option<Cell> {
        (place < self.limits.items && self.room > 0).then(|| {
            self.path.push(place);
            let cell = self.cell(value, feature);
            self.path.pop();
            cell
        })
    }

    fn spend(&mut self, size: usize) {
        self.room = self.room.saturating_sub(size);
    }

    fn text(&mut self, text: &str) -> Cell {
        let most = self.limits.text_bytes.min(self.room.max(Limits::ROW.text_bytes));
        let shown = &text[..text.floor_char_boundary(most)];
        self.spend(shown.len());
        let is_cut = shown.len() < text.len();
        Cell::Text { text: shown.into(), bytes: text.len(), is_cut, at: self.path.clone() }
    }

    /// Bytes that are printable UTF-8, such as the `txt` of a WebDataset, are shown as text.
    fn bytes(&mut self, bytes: &[u8]) -> Cell {
        let is_printable = |text: &str| text.bytes().all(|c| c >= b' ' || c.is_ascii_whitespace());
        if let Ok(text) = str::from_utf8(bytes)
            && is_printable(text)
        {
            return self.text(text);
        }
        let head = bytes[..bytes.len().min(self.limits.hex_bytes)].to_vec();
        self.spend(head.len());
        Cell::Bytes { head, bytes: bytes.len(), at: self.path.clone() }
    }

    fn array(&mut self, array: &Array) -> Cell {
        let length = array.elements().len();
        let shown = 0..length.min(self.limits.items);
        let items = Vec::from_iter(shown.map(|place| spell_element(array, place)));
        self.spend(items.iter().map(String::len).sum());
        Cell::Array {
            dtype: array.dtype().to_string(),
            shape: array.shape().collect(),
            length,
            items,
            is_picture: PixelLayout::of(array).is_some(),
            at: self.path.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use recshard::Encoding;

    use super::*;

    fn row(record: impl Into<Vec<u8>>, encoding: Encoding) -> serde_json::Value {
        let record = Record::new(record.into(), encoding);
        serde_json::json!(describe(&record, &Features::default(), Limits::ROW).0)
    }

    #[test]
    fn numbers_keep_every_digit() {
        let cells = row(r#"{"id": 18446744073709551615, "x": -0.0}"#, Encoding::Json);
        assert_eq!(cells[0][1]["text"], "18446744073709551615");
        assert_eq!(cells[1][1]["text"], "-0.0");
    }

    #[test]
    fn json_that_fields_would_change_stays_text() {
        let json = r#"{"a": 1, "a": 2}"#;
        assert_eq!(row(json, Encoding::Json)[0][1]["text"], json);
    }

    #[test]
    fn text_is_cut_between_characters() {
        let cell = &row(format!("a{}", "é".repeat(1000)), Encoding::Text)[0][1];
        assert_eq!(cell["text"], format!("a{}", "é".repeat(299)));
        assert_eq!((&cell["is_cut"], &cell["bytes"]), (&true.into(), &2001.into()));
    }

    #[test]
    fn a_row_is_small_however_its_lists_nest() {
        let nested =
            (0..4).fold("1".to_owned(), |inner, _| format!("[{}]", vec![inner; 24].join(",")));
        let cells = row(format!(r#"{{"a": {nested}}}"#), Encoding::Json);
        assert_eq!(cells[0][1]["length"], 24);
        assert!(cells.to_string().len() < 5000);
    }
}
