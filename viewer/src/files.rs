//! Sends a value of a record as a file, or as a thumbnail.
//!
//! The type of a file is never taken from the dataset. Bytes that start as a picture, a sound or a
//! video get that type, and all others are a download, so HTML and SVG are never rendered.

use axum::http::header::{ACCEPT_RANGES, CONTENT_DISPOSITION, CONTENT_RANGE, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use recshard::fields::Value;
use recshard_media::MediaType;
use serde::Deserialize;

use crate::cell::file_bytes;
use crate::failure::{Failure, Result};
use crate::picture;
use crate::record::Record;

const THUMBNAIL_SIDE: u32 = 384;
const LARGE_SIDE: u32 = 2048;
/// A request for a range gets at most this many bytes. A player that has paused would otherwise
/// hold on to one of the browser's six connections.
const MAX_RANGE: usize = 1 << 20;

#[derive(Deserialize)]
pub struct ValueQuery {
    pub record: u64,
    /// The value's path, with dots between its places.
    at: String,
    #[serde(default)]
    large: bool,
}

impl ValueQuery {
    fn find_in<'a>(&self, record: &'a Record) -> Result<Value<'a>> {
        let path = self.at.split('.').map(|place| place.parse().ok()).collect::<Option<Vec<_>>>();
        path.and_then(|path| record.value_at(&path))
            .ok_or_else(|| Failure::not_found("the record has no such value"))
    }
}

/// `range` is the request's header of that name.
pub fn file(record: &Record, query: &ValueQuery, range: Option<&HeaderValue>) -> Result<Response> {
    let value = query.find_in(record)?;
    let (bytes, extension) = match value {
        Value::Text(text) => (text.as_bytes(), "txt"),
        Value::Bytes(bytes) => (bytes, "bin"),
        Value::Array(array) => (array.data(), "bin"),
        _ => return Err(Failure::not_found("the value is no file")),
    };
    let (media_type, disposition, extension) = match file_bytes(value).and_then(MediaType::of) {
        Some(kind) => (kind.name(), "inline", kind.extension()),
        None => ("application/octet-stream", "attachment", extension),
    };
    let disposition = format!("{disposition}; filename=\"{}.{extension}\"", query.record);
    let headers =
        [(CONTENT_TYPE, media_type), (CONTENT_DISPOSITION, &disposition), (ACCEPT_RANGES, "bytes")];
    let Some(range) = range else { return Ok((headers, bytes.to_vec()).into_response()) };

    let ranges = http_range_header::parse_range_header(range.to_str().unwrap_or_default());
    let ranges = ranges.and_then(|ranges| ranges.validate(bytes.len() as u64)).unwrap_or_default();
    let Some(part) = ranges.first().filter(|_| !bytes.is_empty()) else {
        let whole = [(CONTENT_RANGE, format!("bytes */{}", bytes.len()))];
        return Ok((StatusCode::RANGE_NOT_SATISFIABLE, whole).into_response());
    };
    let first = *part.start() as usize;
    let last = (*part.end() as usize).min(first + MAX_RANGE - 1);
    let place = [(CONTENT_RANGE, format!("bytes {first}-{last}/{}", bytes.len()))];
    Ok((StatusCode::PARTIAL_CONTENT, headers, place, bytes[first..=last].to_vec()).into_response())
}

pub fn thumbnail(record: &Record, query: &ValueQuery) -> Result<Response> {
    let value = query.find_in(record)?;
    // The browser decodes the kinds that recshard does not, such as GIF and AVIF.
    if file_bytes(value).is_some_and(|bytes| !recshard_media::is_image(bytes)) {
        return file(record, query, None);
    }
    let file = picture::thumbnail(value, if query.large { LARGE_SIDE } else { THUMBNAIL_SIDE })?;
    let media_type = MediaType::of(&file).map_or("image/png", MediaType::name);
    Ok(([(CONTENT_TYPE, media_type)], file).into_response())
}
