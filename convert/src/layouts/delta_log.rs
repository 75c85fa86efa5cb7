//! Replays the actions of a Delta table's log, to find the files and columns that it now has.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, NaiveDateTime};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::plan::Constant;

type Columns = Vec<(String, Constant)>;

/// The features of a table that change nothing for this reader, or are refused where they are used.
const KNOWN_FEATURES: [&str; 6] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
];

type Texts = BTreeMap<String, Option<String>>;

/// A line of a commit, or a row of a checkpoint.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    add: Option<File>,
    remove: Option<File>,
    meta_data: Option<Metadata>,
    protocol: Option<Protocol>,
    sidecar: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    path: String,
    size: Option<u64>,
    partition_values: Option<Texts>,
    deletion_vector: Option<DeletionVector>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeletionVector {
    storage_type: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    schema_string: Option<String>,
    partition_columns: Option<Vec<String>>,
    configuration: Option<Texts>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Protocol {
    min_reader_version: u32,
    reader_features: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
struct Schema {
    fields: Vec<Field>,
}

#[derive(Deserialize)]
struct Field {
    name: String,
    r#type: serde_json::Value,
}

/// The state of a table after some of its commits.
#[derive(Default)]
pub struct Log {
    files: BTreeMap<String, File>,
    /// The files that the current commit adds. Its actions have no order, so these wait for its end.
    added: Vec<File>,
    metadata: Metadata,
    protocol: Protocol,
    has_sidecars: bool,
}

/// What a table holds.
pub struct Snapshot {
    /// The path of each file from the table's folder, its size, and its partition columns.
    pub files: Vec<(String, Option<u64>, Columns)>,
    /// The names of all columns.
    pub schema: Vec<String>,
}

impl Log {
    pub fn apply(&mut self, action: Action) {
        let unescape = |file: File| File {
            path: percent_decode_str(&file.path).decode_utf8_lossy().into_owned(),
            ..file
        };
        if let Some(file) = action.remove.map(unescape) {
            self.files.remove(&file.path);
        }
        self.added.extend(action.add.map(unescape));
        if let Some(metadata) = action.meta_data {
            self.metadata = metadata;
        }
        if let Some(protocol) = action.protocol {
            self.protocol = protocol;
        }
        self.has_sidecars |= action.sidecar.is_some();
    }

    /// Applies a whole commit, or says what is wrong with it and where.
    pub fn apply_commit(&mut self, commit: impl std::io::Read) -> Result<(), String> {
        for action in serde_json::Deserializer::from_reader(commit).into_iter() {
            self.apply(action.map_err(|cause| cause.to_string())?);
        }
        self.end_commit();
        Ok(())
    }

    pub fn end_commit(&mut self) {
        self.files.extend(self.added.drain(..).map(|file| (file.path.clone(), file)));
    }

    /// The table as it stands, or what keeps it from being read.
    pub fn snapshot(self) -> Result<Snapshot, String> {
        let schema: Schema = match &self.metadata.schema_string {
            Some(json) => serde_json::from_str(json)
                .map_err(|cause| format!("has a damaged schema ({cause}); get a fresh copy"))?,
            None => Schema::default(),
        };
        if let Some(feature) = self.unsupported_feature(&schema) {
            return Err(unsupported(&feature));
        }
        let mut files = Vec::new();
        for (path, file) in self.files {
            let mut columns = Vec::new();
            for name in self.metadata.partition_columns.iter().flatten() {
                let field = schema.fields.iter().find(|field| field.name == *name);
                let kind = field.and_then(|field| field.r#type.as_str()).unwrap_or("unknown");
                let text = file.partition_values.as_ref().and_then(|all| all.get(name)?.as_deref());
                let text = text.unwrap_or_default();
                let value = partition_value(text, kind).ok_or_else(|| {
                    unsupported(&format!("the partition value {name}={text} of the type {kind}"))
                })?;
                columns.push((name.clone(), value));
            }
            files.push((path, file.size, columns));
        }
        Ok(Snapshot { files, schema: schema.fields.into_iter().map(|field| field.name).collect() })
    }

    fn unsupported_feature(&self, schema: &Schema) -> Option<String> {
        let settings = self.metadata.configuration.as_ref();
        let mapping = settings.and_then(|all| all.get("delta.columnMapping.mode")?.as_deref());
        let has_vector = |file: &File| {
            let storage = file.deletion_vector.as_ref().and_then(|v| v.storage_type.as_deref());
            storage.is_some_and(|storage| !storage.is_empty())
        };
        let mut features = self.protocol.reader_features.iter().flatten();
        Some(if self.protocol.min_reader_version > 3 {
            format!("version {} of the protocol", self.protocol.min_reader_version)
        } else if let Some(name) = features.find(|name| !KNOWN_FEATURES.contains(&name.as_str())) {
            format!("the feature {name}")
        } else if mapping.is_some_and(|mode| !mode.eq_ignore_ascii_case("none")) {
            "column mapping".into()
        } else if self.files.values().any(has_vector) {
            "deletion vectors".into()
        } else if self.has_sidecars {
            "V2 checkpoints".into()
        } else if schema.fields.iter().any(|field| field.r#type == "variant") {
            "the type variant".into()
        } else if self.files.keys().any(|path| path.starts_with('/') || path.contains(":/")) {
            "files outside its folder, as a shallow clone does".into()
        } else {
            return None;
        })
    }
}

pub fn unsupported(feature: &str) -> String {
    format!("uses {feature}, which cannot be read; export the table as Parquet")
}

/// Gives the value the form that a column of this type has when it is read from Parquet.
fn partition_value(text: &str, kind: &str) -> Option<Constant> {
    Some(match kind {
        _ if text.is_empty() => Constant::Null,
        "string" => Constant::Text(text.into()),
        "byte" | "short" | "integer" | "long" => Constant::Int(text.parse().ok()?),
        "float" => Constant::float(text.parse::<f32>().ok()?.into()),
        "double" => Constant::float(text.parse().ok()?),
        "boolean" => Constant::Bool(text.parse().ok()?),
        "date" => {
            let days = text.parse::<NaiveDate>().ok()? - DateTime::UNIX_EPOCH.date_naive();
            Constant::Time("M8[D]", days.num_days().to_le_bytes())
        }
        "timestamp" | "timestamp_ntz" => {
            let time: NaiveDateTime = text.trim_end_matches('Z').replace(' ', "T").parse().ok()?;
            Constant::Time("M8[us]", time.and_utc().timestamp_micros().to_le_bytes())
        }
        _ if kind.starts_with("decimal") => Constant::Text(text.into()),
        _ => return None,
    })
}

/// Replays `commits`, which are JSON Lines, and returns the paths of the files that they keep.
pub fn replay<'a>(commits: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<String>, String> {
    let mut log = Log::default();
    for commit in commits {
        log.apply_commit(commit)?;
    }
    let files = log.snapshot()?.files;
    Ok(files.into_iter().map(|(path, ..)| path).collect())
}
