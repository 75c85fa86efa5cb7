//! Reads the class names and media types of a table from its schema, and puts them into the schema of
//! an exported one. Hugging Face's `datasets` keeps them in the schema's metadata.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Fields, Schema, SchemaRef, TimeUnit};
use recshard::internal::{Feature, Features};
use recshard::{Dataset, ErrorKind};
use serde_json::{Map, Value, json};

use crate::media::{self, inside_lists, is_media_struct};
use crate::{Error, Result, Types, form, nested};

const HUGGING_FACE: &str = "huggingface";
/// Exported tables also have the note itself, since Hugging Face has no labels with gaps.
const OWN: &str = "recshard.features";

const MEDIA_TYPES: [(&str, &str); 5] = [
    ("Image", "image/*"),
    ("Audio", "audio/*"),
    ("Video", "video/*"),
    ("Pdf", "application/pdf"),
    ("Mesh", "model/*"),
];
const OTHER_MEDIA: &str = "application/octet-stream";
/// How many unused labels may be given names, so that Hugging Face can number the classes.
const MAX_GAPS: u64 = 1 << 16;

/// The features that the metadata of `schema` describes, and that its columns can still have.
pub fn of_schema(schema: &Schema) -> Features {
    let metadata = schema.metadata();
    let own = metadata.get(OWN).and_then(|note| Features::parse(note.as_bytes()));
    let features = own.or_else(|| {
        let described: Value = serde_json::from_str(metadata.get(HUGGING_FACE)?).ok()?;
        Some(read_feature(&described["info"]["features"]).fields)
    });
    fitting(features.unwrap_or_default(), schema.fields())
}

fn read_feature(described: &Value) -> Feature {
    let entries = match described {
        Value::Object(entries) => entries,
        // Before version 4, `datasets` described a list by a list of its one type.
        Value::Array(items) if items.len() == 1 => return read_feature(&items[0]),
        _ => return Feature::default(),
    };
    match described["_type"].as_str() {
        None => {
            let fields = entries.iter().map(|(name, inner)| (name.clone(), read_feature(inner)));
            Feature { fields: Features(fields.collect()), ..Feature::default() }
        }
        Some("List" | "LargeList" | "Sequence") => read_feature(&described["feature"]),
        Some("ClassLabel") => {
            let text = |name: &Value| name.as_str().map_or_else(|| name.to_string(), String::from);
            let names = described["names"].as_array().into_iter().flatten();
            Feature::of_classes(names.map(text).zip(0..))
        }
        // Whether this is really media shows in the type of its column.
        Some(kind) => {
            let known = MEDIA_TYPES.iter().find(|(name, _)| *name == kind);
            let mut options = entries.clone();
            options.retain(|key, value| !value.is_null() && (key != "decode" || *value != true));
            Feature {
                media_type: Some(known.map_or(OTHER_MEDIA, |(_, media_type)| media_type).into()),
                huggingface: Some(options.into()),
                ..Feature::default()
            }
        }
    }
}

/// Keeps the features that fit the types of `fields`, and finds a free name for the paths of media.
/// Metadata outlives casts and renames, so it can describe columns that are gone.
fn fitting(mut features: Features, fields: &Fields) -> Features {
    let mut taken = HashSet::<String>::from_iter(fields.iter().map(|field| field.name().clone()));
    let mut kept = Features::default();
    for field in fields {
        let Some(feature) = features.0.remove(field.name()) else { continue };
        let Feature { classes, labels, media_type, huggingface, fields, .. } = feature;
        let feature = match inside_lists(field.data_type()).1 {
            leaf if media_type.is_some() && is_media_struct(leaf) => {
                let mut name = format!("{}_path", field.name());
                while !taken.insert(name.clone()) {
                    name.push('_');
                }
                Feature { media_type, huggingface, path_field: Some(name), ..Feature::default() }
            }
            DataType::Struct(members) => {
                Feature { fields: fitting(fields, members), ..Feature::default() }
            }
            leaf if leaf.is_integer() => Feature { classes, labels, ..Feature::default() },
            _ => continue,
        };
        if feature != Feature::default() {
            kept.0.insert(field.name().clone(), feature);
        }
    }
    kept
}

/// Gives the batches of a dataset the form in which `datasets` recognises their features.
#[derive(Clone, Debug)]
pub struct FeatureExport {
    features: Features,
    pub schema: SchemaRef,
}

impl FeatureExport {
    /// For batches of `dataset` that have the schema `plain`. Spark gets them as they are.
    pub fn of(dataset: &Dataset, plain: SchemaRef, types: Types) -> recshard::Result<Self> {
        let features = match (types != Types::Spark).then(|| dataset.metadata()) {
            Some(Ok(metadata)) => Features::of_notes(&metadata),
            // Reading the records reports damage, or skips it.
            Some(Err(error)) if error.kind() != ErrorKind::Corrupt => return Err(error),
            _ => Features::default(),
        };
        Self::new(plain, features).map_err(|error| error.about("field"))
    }

    fn new(plain: SchemaRef, features: Features) -> Result<Self> {
        if features.is_empty() {
            return Ok(Self { features, schema: plain });
        }
        let empty = RecordBatch::new_empty(plain);
        let joined = nested::change_batch(empty, |rows| media::join(rows, &features))?;
        let fields = joined.schema_ref().fields().clone();
        let exported = fitting(features.clone(), &fields);
        let mut described = Map::new();
        for field in &fields {
            if let Some(feature) = exported.0.get(field.name())
                && let Some(description) = describe(field.data_type(), Some(feature))
            {
                described.insert(field.name().clone(), description);
            }
        }
        let mut schema = Schema::new(fields);
        if !exported.is_empty() {
            let described = json!({"info": {"features": described}}).to_string();
            let metadata = [(HUGGING_FACE.to_owned(), described), (OWN.into(), exported.to_json())];
            schema = schema.with_metadata(metadata);
        }
        Ok(Self { features, schema: Arc::new(schema) })
    }

    pub fn apply(&self, batch: RecordBatch) -> Result<RecordBatch> {
        if self.features.is_empty() {
            return Ok(batch);
        }
        let joined = nested::change_batch(batch, |rows| media::join(rows, &self.features))?;
        let (_, columns, rows) = joined.into_parts();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)
            .map_err(Error::invalid)
    }
}

/// Hugging Face's description of a column. It must spell out every type in the column, or `datasets`
/// ignores it.
fn describe(data_type: &DataType, feature: Option<&Feature>) -> Option<Value> {
    use DataType as T;
    if let Some(item) = form::item_field(data_type) {
        return Some(json!({"_type": "List", "feature": describe(item.data_type(), feature)?}));
    } else if let Some(Feature { media_type: Some(media_type), huggingface, .. }) = feature {
        let known = MEDIA_TYPES.iter().find(|(_, known)| known == media_type);
        return huggingface.clone().or_else(|| Some(json!({"_type": known?.0})));
    } else if let Some(names) = feature.filter(|_| *data_type == T::Int64).and_then(dense_names) {
        return Some(json!({"_type": "ClassLabel", "names": names}));
    }
    let unit = |unit: &TimeUnit| match unit {
        TimeUnit::Second => "s",
        TimeUnit::Millisecond => "ms",
        TimeUnit::Microsecond => "us",
        TimeUnit::Nanosecond => "ns",
    };
    let dtype = match data_type {
        T::Struct(members) => {
            let described = members.iter().map(|member| {
                let feature = feature.and_then(|feature| feature.fields.0.get(member.name()));
                Some((member.name().clone(), describe(member.data_type(), feature)?))
            });
            return described.collect::<Option<Map<_, _>>>().map(Value::Object);
        }
        T::Boolean => "bool".into(),
        T::Utf8 => "string".into(),
        T::Timestamp(own, None) => format!("timestamp[{}]", unit(own)),
        T::Duration(own) => format!("duration[{}]", unit(own)),
        T::Binary | T::Date32 => data_type.to_string().to_lowercase(),
        number if number.is_integer() || number.is_floating() => number.to_string().to_lowercase(),
        _ => return None,
    };
    Some(json!({"_type": "Value", "dtype": dtype}))
}

/// The name of each label from 0 to the last. One that no class has is named by its number.
fn dense_names(feature: &Feature) -> Option<Vec<String>> {
    let names = BTreeMap::from_iter(feature.labelled_classes());
    let last = *names.keys().last().filter(|&&last| last < names.len() as u64 + MAX_GAPS)?;
    let name = |label| names.get(&label).map_or_else(|| format!("{label}"), |&name| name.into());
    let dense = Vec::from_iter((0..=last).map(name));
    (HashSet::<&String>::from_iter(&dense).len() == dense.len()).then_some(dense)
}
