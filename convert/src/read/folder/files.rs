//! A folder of files, a record for each, in the order of their paths.

use std::io::Read;
use std::path::Path;

use recshard::fields::{self, MapBuilder, Value};
use recshard::{Digest, Encoding, MAX_RECORD_SIZE};

use super::labels::{Labels, folders_at};
use super::listing::Listing;
use super::metadata::{Metadata, is_metadata};
use super::{names, splits};
use crate::error::{Error, Result};
use crate::input::{LeftOut, Sink};
use crate::options::Options;
use crate::read::content_hash::{chain, hash_contents};
use crate::read::detect::by_name;
use crate::read::location::Input;
use crate::read::open;
use crate::row_error::RowError;

/// The formats whose files usually hold many records.
const RECORD_FORMATS: [&str; 7] =
    ["arrow", "csv", "jsonl", "parquet", "tfrecord", "tsv", "webdataset"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Files(Listing);

impl Files {
    pub(super) fn new(listing: Listing) -> Self {
        Self(listing)
    }

    pub fn root(&self) -> &Path {
        &self.0.root
    }

    pub fn size(&self) -> u64 {
        self.0.entries.iter().map(|entry| entry.size).sum()
    }

    /// A checksum of the path, size and version of every file.
    pub fn version(&self) -> String {
        let (mut first, mut second) = (crc32fast::Hasher::new(), 0);
        for entry in &self.0.entries {
            let version = Input::stamp(entry.modified).or_else(|| entry.e_tag.clone());
            let line = format!("{}\0{}\0{}\0", entry.path, entry.size, version.unwrap_or_default());
            first.update(line.as_bytes());
            second = crc32c::crc32c_append(second, line.as_bytes());
        }
        format!("{:08x}{second:08x}", first.finalize())
    }

    /// A hash of all in the folder that decides its records, or `None` if it is in a bucket.
    pub fn hash_contents(
        &self,
        options: &Options,
        progress: &dyn Fn(u64),
    ) -> Result<Option<Digest>> {
        let mut hash = Digest::default();
        for entry in &self.0.entries {
            if names::exclusion(&entry.path, options).is_some() && !is_metadata(&entry.path) {
                continue;
            }
            hash = chain(hash, entry.path.as_bytes());
            // A file whose name is not UTF-8 is a bad row, and is never read.
            if let Ok(file) = self.0.input(entry) {
                let Some(own) = hash_contents(&file, options, progress)? else { return Ok(None) };
                hash = chain(hash, own.to_string().as_bytes());
            }
        }
        // Even an empty folder is a class.
        let classes =
            self.0.folders.iter().filter(|path| options.labels && !names::is_hidden(path));
        Ok(Some(classes.fold(hash, |hash, path| chain(hash, path.as_bytes()))))
    }

    pub fn read(
        &self,
        options: &Options,
        progress: &dyn Fn(u64),
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let listing = &self.0;
        let metadata = Metadata::read(listing, options, sink)?;
        let layout = Layout::new(listing, &metadata, options, sink);
        let has_metadata = !metadata.sources.is_empty();
        sink.detected(if has_metadata { "folder (with metadata)" } else { "folder" });
        sink.begin(Encoding::Fields)?;
        let (mut left_out, mut record, mut data) = (LeftOut::default(), MapBuilder::new(), vec![]);
        listing.unreadable.iter().for_each(|(path, kind)| left_out.add(kind, path));
        let (mut taken, mut record_files, mut undescribed) = (0, Vec::new(), Vec::new());
        let no_rows = vec![Vec::new()];
        for entry in &listing.entries {
            let (path, rows) = (&entry.path, metadata.rows.get(&entry.path));
            progress(entry.size);
            if metadata.sources.contains(path.as_str()) {
                continue;
            }
            let is_unlabelled = layout.labels.as_ref().is_some_and(|all| all.of(path).is_none());
            let reason = names::exclusion(path, options)
                .or(is_unlabelled.then_some("unlabelled file"))
                .or_else(|| (has_metadata && rows.is_none()).then(|| names::companion(path))?);
            if let Some(kind) = reason {
                left_out.add(kind, path);
                continue;
            }
            taken += 1;
            if by_name(path).is_some_and(|format| RECORD_FORMATS.contains(&format.name)) {
                record_files.push(path);
            }
            if has_metadata && rows.is_none() {
                undescribed.push(path);
            }
            if sink.skip_part() {
                continue;
            }
            let file = match listing.input(entry) {
                Ok(file) => file,
                Err(error) => {
                    sink.bad_row(error)?;
                    continue;
                }
            };
            // Counting needs a file's bytes only if it is small enough to be a pointer.
            let is_counted = sink.only_counts() && entry.size > open::LARGEST_POINTER;
            data.clear();
            if !is_counted {
                read_file(&file, entry.size, options, &mut data)?;
            }
            if !options.blobs
                && let Err(error) = open::refuse_pointer(&file, &data)
            {
                sink.bad_row(error)?;
                continue;
            }
            for row in rows.unwrap_or(&no_rows) {
                let fields = layout.encode(path, &data, row, &mut record);
                sink.record(fields.map_err(|error| error.at(&file))?)?;
            }
        }
        left_out.report(sink);
        if let Some(first) = undescribed.first() {
            let count = undescribed.len();
            sink.warn(&format!(
                "no metadata row names {count} of the files, such as {first}, so their columns are null"
            ));
        }
        let is_parquet = |path: &&String| super::table::part_format(path) == Some("parquet");
        if let Some(first) = record_files.first().filter(|_| !options.blobs)
            && (record_files.len() * 2 > taken || record_files.iter().any(is_parquet))
        {
            sink.warn(&format!(
                "each file became one record; to convert what is in those such as {first}, \
                 give --from or 'FOLDER/*'"
            ));
        }
        Ok(())
    }
}

/// The fields that a file's record has besides `path` and `data`.
struct Layout<'a> {
    labels: Option<Labels<'a>>,
    has_splits: bool,
    /// The name of each metadata column, and that of its field.
    columns: Vec<(&'a str, String)>,
}

impl<'a> Layout<'a> {
    fn new(
        listing: &'a Listing,
        metadata: &'a Metadata,
        options: &Options,
        sink: &mut dyn Sink,
    ) -> Self {
        let labels = options.labels.then(|| Labels::new(listing, sink));
        let has_splits = match &labels {
            Some(labels) => labels.has_splits,
            None if metadata.sources.is_empty() || metadata.columns.contains("split") => false,
            None => {
                let top = folders_at(listing, 0);
                top.len() > 1 && top.iter().all(|name| splits::is_split(name))
            }
        };
        let mut columns = Vec::new();
        for name in &metadata.columns {
            let is_taken = match name.as_str() {
                "path" | "data" => true,
                "class" | "label" => options.labels,
                "split" => has_splits,
                _ => false,
            };
            let field = if is_taken { format!("metadata_{name}") } else { name.clone() };
            if is_taken {
                sink.warn(&format!("the name {name} is taken, so that metadata column is {field}"));
            }
            columns.push((name.as_str(), field));
        }
        Self { labels, has_splits, columns }
    }

    fn encode<'r>(
        &self,
        path: &str,
        data: &[u8],
        row: &[u8],
        record: &'r mut MapBuilder,
    ) -> Result<&'r [u8], RowError> {
        // Without metadata the names come in sorted order, which saves a copy of the data.
        record.clear();
        let class = self.labels.as_ref().and_then(|labels| labels.of(path));
        if let Some((_, name)) = class {
            record.insert("class", Value::Text(name))?;
        }
        record.insert("data", Value::Bytes(data))?;
        if let Some((label, _)) = class {
            record.insert("label", Value::Int(label as i128))?;
        }
        record.insert("path", Value::Text(path))?;
        if self.has_splits {
            let top = path.split_once('/');
            record.insert("split", top.map_or(Value::Null, |(top, _)| Value::Text(top)))?;
        }
        for (name, field) in &self.columns {
            record.insert(field, fields::get(row, name)?.unwrap_or(Value::Null))?;
        }
        Ok(record.finish()?.as_record())
    }
}

fn read_file(file: &Input, size: u64, options: &Options, data: &mut Vec<u8>) -> Result<()> {
    if size > MAX_RECORD_SIZE as u64 {
        let problem = "the file is over the limit of 1 GiB; leave it out with --include";
        return Err(Error::data(format!("{file}: {problem}")));
    }
    // The spare byte lets one read both take the file and find its end.
    data.try_reserve(size as usize + 1).map_err(|_| RowError::NoMemory.at(file))?;
    let mut reader = open::raw(file, &options.cancel, &|_| {})?.take(MAX_RECORD_SIZE as u64 + 1);
    let failed =
        |cause: std::io::Error| cause.downcast().unwrap_or_else(|e| Error::reading(file, e));
    data.resize(size as usize + 1, 0);
    let count = reader.read(data).map_err(failed)?;
    data.truncate(count);
    reader.read_to_end(data).map(drop).map_err(failed)
}
