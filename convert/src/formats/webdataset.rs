//! WebDataset: a tar file whose adjacent members of one key are a sample.

use std::cell::Cell;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};

use recshard::fields::{MapBuilder, Value};
use recshard::internal::json::Parser;
use recshard::{Encoding, MAX_RECORD_SIZE};
use tar::EntryType;

use crate::error::{Error, Result};
use crate::input::{Confidence, Format, Head, LeftOut, Reader, Sink, Source};
use crate::options::Options;
use crate::row_error::RowError;
use crate::syntax::BOM;

pub const FORMAT: Format = Format {
    name: "webdataset",
    about: "A WebDataset tar, a record for each sample",
    extensions: &["tar", "tgz"],
    sniff,
    is_text: false,
    reader: Reader::Single(read),
};

const BLOCK: u64 = 512;
/// The magic of the `._` files in which macOS keeps the attributes of another file.
const APPLE_DOUBLE: &[u8] = b"\0\x05\x16\x07";
/// How many keys are remembered, to notice members that lie apart.
const MAX_KEYS: usize = 1 << 17;
/// The longest name of a member, which is far more than any file system allows.
const MAX_NAME: usize = 64 << 10;
/// The most bytes that one member's headers may take, with its long name and its attributes.
const MAX_HEADERS: u64 = 16 << 20;

fn sniff(head: Head) -> Confidence {
    let Some(block) = head.bytes.get(..BLOCK as usize) else { return Confidence::None };
    let mut header = tar::Header::from_byte_slice(block).clone();
    let stated = header.cksum().ok();
    header.set_cksum();
    if stated == header.cksum().ok() { Confidence::Certain } else { Confidence::None }
}

fn read(source: &mut Source, options: &Options, sink: &mut dyn Sink) -> Result<()> {
    sink.begin(Encoding::Fields)?;
    let input = source.name().to_owned();
    let (mut sample, mut left_out) = (Sample::default(), LeftOut::default());
    let mut earlier = EarlierKeys::default();
    let (mut data, mut end) = (Vec::new(), 0);
    let damaged = |end, cause: io::Error| {
        cause.downcast().unwrap_or_else(|cause: io::Error| {
            if cause.kind() == io::ErrorKind::OutOfMemory {
                return RowError::NoMemory.at(&input);
            }
            let problem = format!("the tar file is damaged or cut short ({cause})");
            Error::data(format!("{input}: offset {end}: {problem}; get a fresh copy"))
        })
    };
    let headers = Cell::new(Some(Headers { start: 0, size: 0 }));
    let mut archive = tar::Archive::new(LimitedHeaders { source, headers: &headers });
    // End markers are skipped, so that concatenated tar files are read whole.
    archive.set_ignore_zeros(true);
    for entry in archive.entries().map_err(|cause| damaged(end, cause))? {
        let mut entry = entry.map_err(|cause| damaged(end, cause))?;
        headers.set(None);
        if entry.path_bytes().len() > MAX_NAME {
            return Err(Error::data(format!(
                "{input}: offset {}: a member's name is over the limit of 64 KiB; rename it",
                entry.raw_header_position()
            )));
        }
        let (path, kind, size) =
            (entry.path_bytes().into_owned(), entry.header().entry_type(), entry.size());
        let (name, start) = (String::from_utf8_lossy(&path), entry.raw_file_position());
        // A sparse file's size is not what it takes in the archive.
        end = start.saturating_add(if kind.is_gnu_sparse() { 0 } else { size });
        if !kind.is_pax_global_extensions() && is_pax_sparse(&mut entry) {
            return Err(Error::data(format!(
                "{input}: {name}: a sparse member of a PAX tar cannot be read; \
                 unpack the tar, and pack it without --sparse"
            )));
        }
        data.clear();
        if name.rsplit('/').next().is_some_and(|last| last.starts_with("._")) {
            let mut magic = entry.by_ref().take(APPLE_DOUBLE.len() as u64);
            magic.read_to_end(&mut data).map_err(|cause| damaged(start, cause))?;
        }
        match (kind, split_name(&name)) {
            (EntryType::Directory | EntryType::XGlobalHeader, _) => {}
            _ if data == APPLE_DOUBLE => left_out.add("AppleDouble file", &name),
            (EntryType::Link | EntryType::Symlink, _) => left_out.add("link", &name),
            (
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse,
                Some((key, extension)),
            ) => {
                if sample.key.as_deref() == Some(key) {
                    sample.lone_table = None;
                } else {
                    sample.emit(&input, sink)?;
                    let is_table = options.format.is_none() && is_no_sample(&name);
                    sample.lone_table = is_table.then(|| name.to_string());
                    sample.key = Some(key.into());
                    earlier.note(key, extension, sink);
                }
                sample.size = sample.size.saturating_add(size);
                if sample.size > MAX_RECORD_SIZE as u64 {
                    return Err(Error::data(format!(
                        "{input}: {name}: the sample is over the limit of 1 GiB"
                    )));
                }
                entry.read_to_end(&mut data).map_err(|cause| damaged(start, cause))?;
                if data.len() as u64 != size {
                    return Err(damaged(start, io::Error::other(format!("inside {name}"))));
                }
                sample.has_bad_name |= str::from_utf8(&path).is_err();
                match sample.add(&extension.to_lowercase(), &data, options) {
                    Ok(()) => {}
                    Err(RowError::Invalid(problem)) => {
                        sample.bad_member.get_or_insert(Error::data(format!(
                            "{input}: {name}: {problem}; convert it without --parse-json, or see --skip-bad"
                        )));
                    }
                    Err(error) => return Err(error.at(format_args!("{input}: {name}"))),
                }
            }
            (EntryType::Regular, None) => left_out.add("unmatched name", &name),
            _ => left_out.add("special file", &name),
        }
        let stored = if kind.is_gnu_sparse() { entry.header().entry_size().ok() } else { None };
        let start = start.saturating_add(stored.unwrap_or(size));
        headers.set(Some(Headers { start, size: 0 }));
    }
    if source.offset() > 0 && source.offset().saturating_sub(end) < BLOCK {
        return Err(damaged(end, io::Error::other("its end marker is missing")));
    }
    sample.emit(&input, sink)?;
    left_out.report(sink);
    Ok(())
}

/// Where the headers of the next member can start, and how many bytes of them have been read.
#[derive(Clone, Copy)]
struct Headers {
    start: u64,
    size: u64,
}

/// Refuses overlong headers, which the tar crate would hold in memory whatever their size.
struct LimitedHeaders<'a, 'b> {
    source: &'a mut Source<'b>,
    /// `None` while the data of a member is read.
    headers: &'a Cell<Option<Headers>>,
}

impl Read for LimitedHeaders<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let offset = self.source.offset();
        let count = self.source.read(buffer)?;
        let Some(Headers { start, size }) = self.headers.get().filter(|h| offset >= h.start) else {
            return Ok(count);
        };
        // Any number of zeros may lie between two members.
        if size == 0 && buffer[..count].iter().all(|&byte| byte == 0) {
            return Ok(count);
        } else if size > MAX_HEADERS {
            return Err(io::Error::other(self.source.invalid_at(
                format_args!("offset {}", offset - size),
                "a member's name and attributes are over the limit of 16 MiB; rename it, or pack \
                 it without its attributes",
            )));
        }
        self.headers.set(Some(Headers { start, size: size + count as u64 }));
        Ok(count)
    }
}

pub fn is_pax_sparse(entry: &mut tar::Entry<impl Read>) -> bool {
    let mut extensions = entry.pax_extensions().ok().flatten().into_iter().flatten().flatten();
    extensions.any(|extension| extension.key_bytes().starts_with(b"GNU.sparse."))
}

/// The hashes of the first samples' keys, each with that of its first extension.
#[derive(Default)]
struct EarlierKeys {
    hasher: RandomState,
    extensions: HashMap<u64, u64>,
    has_warned: bool,
}

impl EarlierKeys {
    /// Warns once of a sample that goes on with an earlier one. A key that comes again with the
    /// same first extension is another sample, as in joined tars that each count from 0.
    fn note(&mut self, key: &str, extension: &str, sink: &mut dyn Sink) {
        let (hash, extension) = (self.hasher.hash_one(key), self.hasher.hash_one(extension));
        match self.extensions.get(&hash) {
            Some(&first) if first != extension && !self.has_warned => {
                self.has_warned = true;
                sink.warn(&format!(
                    "the members of sample {key:?} are not adjacent, so it and others like it \
                     became several records; pack the files with `tar --sort=name`"
                ));
            }
            None if self.extensions.len() < MAX_KEYS => {
                self.extensions.insert(hash, extension);
            }
            _ => {}
        }
    }
}

/// Splits a member's name into its key and extension, as the webdataset package does.
pub fn split_name(name: &str) -> Option<(&str, &str)> {
    let top = name.split('/').next()?;
    let last = name.rfind('/').map_or(0, |slash| slash + 1);
    let dot = last + name[last..].find('.')?;
    // That package accepts an empty stem inside a folder whose own name has no dot.
    let has_stem = dot > last || (last > 0 && !name[..last - 1].rsplit('/').next()?.contains('.'));
    let is_meta = top.len() >= 4 && top.starts_with("__") && top.ends_with("__");
    (has_stem && !is_meta).then(|| (&name[..dot], &name[dot + 1..]))
}

/// Whether a member of this name, with no other of its key, is a table or describes a folder. A tar
/// that has such a member holds a folder, and not samples.
pub fn is_no_sample(path: &str) -> bool {
    const TABLES: [&str; 11] = [
        "arrow", "csv", "feather", "jsonl", "mds", "ndjson", "parquet", "recs", "tar", "tfrecord",
        "tsv",
    ];
    const INDEXES: [&str; 4] = ["index.json", "state.json", "dataset_dict.json", "_SUCCESS"];
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_table = name
        .split('.')
        .skip(1)
        .any(|extension| TABLES.iter().any(|t| t.eq_ignore_ascii_case(extension)));
    !name.starts_with('.') && (is_table || INDEXES.contains(&name) || path.contains("_delta_log/"))
}

#[derive(Default)]
struct Sample {
    /// The name of its one member, while it has only one and that [is no sample](is_no_sample).
    lone_table: Option<String>,
    key: Option<String>,
    fields: MapBuilder,
    size: u64,
    has_bad_name: bool,
    /// The error of the first member that could not be parsed.
    bad_member: Option<Error>,
}

impl Sample {
    /// Adds a member. With `--parse-json`, its last extension says how to decode it, as it does for the
    /// webdataset package.
    fn add(&mut self, name: &str, data: &[u8], options: &Options) -> Result<(), RowError> {
        let mut insert = |value: Value| self.fields.insert(name, value);
        let invalid = |problem: &str| RowError::Invalid(problem.into());
        let text = || simdutf8::basic::from_utf8(data).map_err(|_| invalid("it is not UTF-8"));
        Ok(match name.rsplit('.').next().filter(|_| options.parse_json) {
            Some("json") => Parser::new(data.strip_prefix(BOM).unwrap_or(data), options.arrays)
                .field(&mut insert),
            Some("cls") => insert(Value::Int(
                text()?.trim().parse().map_err(|_| invalid("it is not an integer"))?,
            )),
            Some("txt") => insert(Value::Text(text()?)),
            _ => insert(Value::Bytes(data)),
        }?)
    }

    fn emit(&mut self, input: &str, sink: &mut dyn Sink) -> Result<()> {
        let Some(key) = self.key.take() else { return Ok(()) };
        if let Some(name) = &self.lone_table {
            return Err(Error::usage(format!(
                "{input}: {name} is a table or an index among samples; give --include '*' to read \
                 the tar as a folder, or --from webdataset to make one record of that member"
            )));
        }
        let bad = |problem: &str| {
            Error::data(format!("{input}: sample {key:?}: {problem}; rename it, or see --skip-bad"))
        };
        self.fields
            .insert("__key__", Value::Text(&key))
            .map_err(|e| RowError::from(e).at(input))?;
        let bad_member = self.bad_member.take();
        match self.fields.finish().map_err(RowError::from) {
            _ if let Some(error) = bad_member => sink.bad_row(error)?,
            _ if self.has_bad_name => sink.bad_row(bad("a name is not UTF-8"))?,
            Ok(fields) => sink.record(fields.as_record())?,
            Err(RowError::Invalid(twice)) => {
                sink.bad_row(bad(&format!("duplicate extension: {twice}")))?
            }
            Err(error) => return Err(error.at(input)),
        }
        self.fields.clear();
        (self.size, self.has_bad_name) = (0, false);
        Ok(())
    }
}
