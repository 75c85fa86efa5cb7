//! Replays the actions of a Delta table's log, to find the files and columns that it now has.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, NaiveDateTime};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::delta_deletions::DeletionVector;
use super::delta_schema::{Members, Problem, Type, with_scale};
use super::plan::Constant;

type Columns = Vec<(String, Constant)>;

/// The features of a table that this reader knows. A variant is refused where a column has one.
const KNOWN_FEATURES: [&str; 10] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];

pub const DAMAGED_SCHEMA: &str = "has no schema that can be read; get a fresh copy";

type Texts = BTreeMap<String, Option<String>>;

/// A line of a commit, or a row of a checkpoint.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    add: Option<File>,
    remove: Option<File>,
    meta_data: Option<Metadata>,
    protocol: Option<Protocol>,
    sidecar: Option<File>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    path: String,
    size: Option<u64>,
    partition_values: Option<Texts>,
    deletion_vector: Option<DeletionVector>,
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

/// The state of a table after some of its commits.
#[derive(Default)]
pub struct Log {
    files: BTreeMap<String, File>,
    /// The files that the current commit adds. Its actions have no order, so these wait for its end.
    added: Vec<File>,
    metadata: Metadata,
    protocol: Protocol,
    /// The paths of the files in which a V2 checkpoint goes on.
    pub sidecars: Vec<String>,
}

/// What a table holds.
pub struct Snapshot {
    pub files: Vec<CurrentFile>,
    /// It is `None` if the log has none.
    pub schema: Option<Schema>,
}

pub struct CurrentFile {
    /// The path from the table's folder.
    pub path: String,
    pub size: Option<u64>,
    pub partitions: Columns,
    pub deletions: Option<DeletionVector>,
}

#[derive(Debug)]
pub struct Schema {
    /// The names of all columns, in order.
    pub names: Vec<String>,
    /// The columns whose values the files hold. Those of partitions are in the log.
    pub members: Members,
    pub is_mapped_by_id: bool,
    /// It changes when the schema does.
    pub checksum: u32,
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
        self.sidecars.extend(action.sidecar.map(|file| unescape(file).path));
    }

    /// Applies the actions in a file of JSON, or says what is wrong with it and where.
    pub fn apply_all(&mut self, actions: &[u8]) -> Result<(), String> {
        for action in serde_json::Deserializer::from_slice(actions).into_iter() {
            self.apply(action.map_err(|cause| cause.to_string())?);
        }
        Ok(())
    }

    pub fn end_commit(&mut self) {
        self.files.extend(self.added.drain(..).map(|file| (file.path.clone(), file)));
    }

    /// The table as it stands, or what keeps it from being read.
    pub fn snapshot(self) -> Result<Snapshot, String> {
        if let Some(feature) = self.unsupported_feature() {
            return Err(unsupported(&feature));
        }
        let Metadata { schema_string, partition_columns, configuration } = self.metadata;
        let mode = configuration.and_then(|mut all| all.remove("delta.columnMapping.mode")?);
        let has_mode = |name| mode.as_ref().is_some_and(|mode| mode.eq_ignore_ascii_case(name));
        let (text, keys) = (schema_string.as_deref(), partition_columns.unwrap_or_default());
        let members = serde_json::from_str(text.unwrap_or(r#"{"fields": []}"#))
            .map_err(|_| Problem::Damaged)
            .and_then(|json| Members::parse(&json, has_mode("name") || has_mode("id")))
            .map_err(|problem| match problem {
                Problem::Damaged => DAMAGED_SCHEMA.into(),
                Problem::Unsupported(name) => unsupported(&format!("the type {name}")),
            })?;
        let names = Vec::from_iter(members.all.iter().map(|member| member.name.clone()));
        let is_key = |name: &str| keys.iter().any(|key| key.eq_ignore_ascii_case(name));
        let (partitions, stored): (Vec<_>, _) =
            members.all.into_iter().partition(|member| is_key(&member.name));
        if partitions.len() != keys.len() {
            return Err(DAMAGED_SCHEMA.into());
        }
        let mut files = Vec::new();
        for File { path, size, partition_values, deletion_vector } in self.files.into_values() {
            let (values, mut columns) = (partition_values.unwrap_or_default(), Vec::new());
            for member in &partitions {
                let text =
                    values.iter().find(|(key, _)| key.eq_ignore_ascii_case(&member.stored_name));
                let text = text.and_then(|(_, text)| text.as_deref()).unwrap_or_default();
                let value = partition_value(text, &member.kind).ok_or_else(|| {
                    unsupported(&format!("the partition value {}={text}", member.name))
                })?;
                columns.push((member.name.clone(), value));
            }
            let deletions = deletion_vector.filter(|vector| !vector.is_empty());
            files.push(CurrentFile { path, size, partitions: columns, deletions });
        }
        let schema = text.map(|text| Schema {
            names,
            members: Members::new(stored),
            is_mapped_by_id: has_mode("id"),
            checksum: crc32fast::hash(text.as_bytes()),
        });
        Ok(Snapshot { files, schema })
    }

    fn unsupported_feature(&self) -> Option<String> {
        let mut features = self.protocol.reader_features.iter().flatten();
        Some(if self.protocol.min_reader_version > 3 {
            format!("version {} of the protocol", self.protocol.min_reader_version)
        } else if let Some(name) = features.find(|name| !KNOWN_FEATURES.contains(&name.as_str())) {
            format!("the feature {name}")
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
fn partition_value(text: &str, kind: &Type) -> Option<Constant> {
    Some(match kind {
        _ if text.is_empty() => Constant::Null,
        Type::Text => Constant::Text(text.into()),
        Type::Int(_) => Constant::Int(text.parse().ok()?),
        Type::Float("f4") => Constant::float(text.parse::<f32>().ok()?.into()),
        Type::Float(_) => Constant::float(text.parse().ok()?),
        Type::Bool => Constant::Bool(text.parse().ok()?),
        Type::Date => {
            let days = text.parse::<NaiveDate>().ok()? - DateTime::UNIX_EPOCH.date_naive();
            Constant::Time("M8[D]", days.num_days().to_le_bytes())
        }
        Type::Timestamp => {
            // The column may have been one of dates.
            let midnight = text.parse::<NaiveDate>().map(NaiveDateTime::from);
            let time =
                midnight.or_else(|_| text.trim_end_matches('Z').replace(' ', "T").parse()).ok()?;
            Constant::Time("M8[us]", time.and_utc().timestamp_micros().to_le_bytes())
        }
        // Java writes a small decimal with an exponent.
        Type::Decimal(scale) => Constant::Text(match text.split_once("E-") {
            Some((digits, exponent)) => {
                let (sign, digits) = digits.split_at(usize::from(digits.starts_with('-')));
                let zeros = "0".repeat(exponent.parse::<u8>().ok()?.checked_sub(1)?.into());
                with_scale(&format!("{sign}0.{zeros}{}", digits.replace('.', "")), *scale)?
            }
            None => with_scale(text, *scale)?,
        }),
        _ => return None,
    })
}

/// Replays `commits`, which are JSON Lines, and returns the paths of the files that they keep.
pub fn replay<'a>(commits: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<String>, String> {
    let mut log = Log::default();
    for commit in commits {
        log.apply_all(commit)?;
        log.end_commit();
    }
    let files = log.snapshot()?.files;
    Ok(files.into_iter().map(|file| file.path).collect())
}
