//! Finds the fields that hold pictures, sounds or videos, from the first bytes of a few records.

use std::collections::{BTreeMap, BTreeSet};

use recshard::fields::{self, Field, Kind, Value};
use recshard::{Dataset, Encoding, ErrorKind};
use recshard_media::MediaType;

use crate::error::Result;

/// The sample has at most this many records and, unless it has only one, about this many bytes.
const SAMPLE_RECORDS: u64 = 16;
const SAMPLE_SIZE: u64 = 16 << 20;

/// The media types of each field, with dots between nested names. Opaque records have the name "".
pub type Media = BTreeMap<String, BTreeSet<&'static str>>;

/// `fields` describes the dataset's records, if they have any.
pub fn find(dataset: &Dataset, fields: Option<&[Field]>) -> Result<Media> {
    let mut media = Media::new();
    if dataset.encoding() != Encoding::Bytes && !fields.is_some_and(may_hold_bytes) {
        return Ok(media);
    }
    let count =
        (SAMPLE_SIZE / dataset.record_size().max(1)).clamp(1, SAMPLE_RECORDS).min(dataset.len());
    for place in 0..count {
        let record = match dataset.get(place * (dataset.len() / count)) {
            // Finding damage is the job of `validate`.
            Err(error) if error.kind() == ErrorKind::Corrupt => continue,
            record => record?,
        };
        match dataset.encoding() {
            Encoding::Fields => fields::parse(&record)
                .into_iter()
                .for_each(|map| note("", Value::Map(map), &mut media)),
            _ => note("", Value::Bytes(&record), &mut media),
        }
    }
    Ok(media)
}

fn may_hold_bytes(fields: &[Field]) -> bool {
    fields.iter().any(|field| {
        matches!(field.kind, Kind::Bytes | Kind::Mixed) || may_hold_bytes(&field.fields)
    })
}

fn note(path: &str, value: Value, media: &mut Media) {
    match value {
        Value::Bytes(file) if let Some(kind) = MediaType::of(file) => {
            media.entry(path.into()).or_default().insert(kind.name());
        }
        Value::List(list) => list.iter().for_each(|item| note(path, item, media)),
        Value::Map(map) => {
            let dot = if path.is_empty() { "" } else { "." };
            map.iter().for_each(|(name, item)| note(&format!("{path}{dot}{name}"), item, media));
        }
        _ => {}
    }
}
