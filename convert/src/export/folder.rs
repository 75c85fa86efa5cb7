//! A folder of files: one for each picture, sound or video, under the name that its record gives it.
//! The other fields form the rows of `metadata.jsonl`, as in the media folders of Hugging Face.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use recshard::Encoding;
use recshard::fields::{ListBuilder, Map, MapBuilder, Value};
use recshard_media::MediaType;

use super::exporter::{
    ExportFormat, Exporter, Method, WarnOnce, parse_fields, record_extension, write_parts,
};
use super::{json, member_names};
use crate::error::{Error, Result};
use crate::event::Warning;
use crate::media_names::is_media_extension;
use crate::tree::paths;

pub const FORMAT: ExportFormat = ExportFormat {
    name: "folder",
    aliases: &[],
    about: "A file for each picture, sound or video, and the other fields in metadata.jsonl",
    is_binary: false,
    method: Method::Folder(|encoding, root| {
        let (root, renaming) = (root.into(), WarnOnce::default());
        Box::new(Folder { encoding, root, main_field: None, records: 0, files: 0, renaming })
    }),
};

/// The name of the file that takes what a folder's [`Exporter`] writes to its output.
pub const METADATA: &str = "metadata.jsonl";
const FILE_NAME: &str = "file_name";
/// A file's name has at most this many bytes, which leaves room for a number within the usual 255.
const MAX_NAME: usize = 230;

struct Folder {
    encoding: Encoding,
    root: PathBuf,
    /// The field whose column is `file_name`: `data`, or else the first that has held a file.
    main_field: Option<String>,
    records: u64,
    files: u64,
    renaming: WarnOnce,
}

/// The record that is being written.
#[derive(Clone, Copy)]
struct Sample<'a> {
    number: u64,
    /// How the names of its files start, unless they have their own.
    stem: &'a str,
    /// Whether it may use the equal file of an earlier record. Without a row it would leave no trace.
    has_row: bool,
}

impl Folder {
    /// Writes the files in `map`, and returns its entries with names in place of those files.
    /// `prefix` is the path of fields that leads to it, with a dot after each.
    fn write_map(&mut self, sample: Sample, prefix: &str, map: Map) -> Result<MapBuilder> {
        let (mut row, mut implied) = (MapBuilder::new(), Vec::new());
        for (name, value) in map.iter() {
            let field = format!("{prefix}{name}");
            match value {
                Value::Bytes(bytes) if is_file(name, bytes, map) => {
                    let given = given_name(name, map);
                    let written = self.write_file(sample, &field, given, bytes)?;
                    let is_main = prefix.is_empty()
                        && *self.main_field.get_or_insert_with(|| name.into()) == name;
                    // The field with the file's name sorts after the file's own.
                    implied.extend((given == Some(&written)).then(|| path_field(name)));
                    let column =
                        if is_main { FILE_NAME.into() } else { format!("{name}_file_name") };
                    row.insert(&column, Value::Text(&written))?;
                }
                Value::List(_) | Value::Map(_) => {
                    let (mut holder, before) = (ListBuilder::new(), self.files);
                    self.write_nested(sample, &field, value, &mut holder)?;
                    let lists_files = self.files > before && matches!(value, Value::List(_));
                    let column =
                        if lists_files { format!("{name}_file_names") } else { name.into() };
                    holder.finish().iter().try_for_each(|value| row.insert(&column, value))?;
                }
                _ if implied.iter().any(|field| field == name) => {}
                _ if field == FILE_NAME => row.insert("original_file_name", value)?,
                _ => row.insert(name, value)?,
            }
        }
        Ok(row)
    }

    /// Writes the files in `value`, and adds it to `out` with names in their place.
    fn write_nested(
        &mut self,
        sample: Sample,
        field: &str,
        value: Value,
        out: &mut ListBuilder,
    ) -> Result<()> {
        Ok(match value {
            Value::Bytes(bytes) if MediaType::of(bytes).is_some() => {
                out.push(Value::Text(&self.write_file(sample, field, None, bytes)?))
            }
            Value::List(list) => {
                let mut items = ListBuilder::new();
                for (place, item) in list.iter().enumerate() {
                    self.write_nested(sample, &format!("{field}.{place}"), item, &mut items)?;
                }
                out.push(Value::List(items.finish()))
            }
            Value::Map(map) => {
                out.push(Value::Map(self.write_map(sample, &format!("{field}."), map)?.finish()?))
            }
            _ => out.push(value),
        }?)
    }

    /// Writes `bytes` under the `given` name if that is safe and free, and returns the name used.
    fn write_file(
        &mut self,
        sample: Sample,
        field: &str,
        given: Option<&str>,
        bytes: &[u8],
    ) -> Result<String> {
        let sniffed = MediaType::of(bytes).map_or("bin", MediaType::extension);
        let wanted = match given {
            Some(name) => name.into(),
            None if names_media(field) => format!("{}.{field}", sample.stem),
            None => format!("{}.{field}.{sniffed}", sample.stem),
        };
        let safe = member_names::file_path(&wanted);
        let (stem, extension) = match safe.rsplit_once('.') {
            Some((stem, extension)) if !extension.contains('/') => (stem, format!(".{extension}")),
            _ => (&*safe, String::new()),
        };
        let number = sample.number;
        let names = [safe.clone(), format!("{stem}-{number}{extension}")].into_iter();
        let names = names.filter(|name| {
            let is_reserved =
                name.split('/').next().is_some_and(|top| top.eq_ignore_ascii_case(METADATA));
            !safe.is_empty() && !is_reserved && name.split('/').all(|part| part.len() <= MAX_NAME)
        });
        for name in names.chain((0..).map(|attempt| format!("{number:09}-{attempt}.{sniffed}"))) {
            if self.create(&name, bytes, sample.has_row)? {
                if name != wanted {
                    self.renaming.warn(number, format_args!("the name {wanted:?} became {name:?}"));
                }
                return Ok(name);
            }
        }
        unreachable!("the numbered names never run out")
    }

    /// Returns false if the file system refuses the name, or has a file there that cannot be shared.
    fn create(&mut self, name: &str, bytes: &[u8], may_share: bool) -> Result<bool> {
        use io::ErrorKind::{AlreadyExists, InvalidFilename, NotADirectory};
        let path = self.root.join(name);
        let created = fs::create_dir_all(path.parent().unwrap_or(&self.root))
            .and_then(|()| File::create_new(&path))
            .and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()));
        let is_there = match created {
            Ok(()) => true,
            Err(cause)
                if matches!(cause.kind(), AlreadyExists | InvalidFilename | NotADirectory) =>
            {
                may_share && has_contents(&path, bytes)
            }
            Err(cause) => {
                return Err(Error::io(format!("{name}: cannot write: {cause}")).caused_by(cause));
            }
        };
        self.files += u64::from(is_there);
        Ok(is_there)
    }
}

impl Exporter for Folder {
    fn write(&mut self, number: u64, record: &[u8], out: &mut dyn Write) -> Result<()> {
        self.records += 1;
        let numbered = format!("{number:09}");
        if self.encoding != Encoding::Fields {
            let name = format!("{numbered}.{}", record_extension(self.encoding, record));
            return self
                .write_file(Sample { number, stem: "", has_row: false }, "", Some(&name), record)
                .map(drop);
        }
        let fields = parse_fields(number, record)?;
        let stem = if let Some(Value::Text(key)) = fields.get("__key__") { key } else { &numbered };
        if self.main_field.is_none()
            && let Some(Value::Bytes(data)) = fields.get("data")
            && is_file("data", data, fields)
        {
            self.main_field = Some("data".into());
        }
        // Two fields may be no more than a file and its name.
        let has_row = fields.iter().count() > 2;
        let mut row = self.write_map(Sample { number, stem, has_row }, "", fields)?;
        let row = row.finish().map_err(|error| {
            Error::data(format!("record {number}: {error}; leave a field out with --fields"))
        })?;
        // A row that has only a file's name says nothing that the folder does not.
        if row.iter().any(|(name, _)| name != FILE_NAME) {
            json::write(Value::Map(row), &mut *out).map_err(Error::writing)?;
            write_parts(out, &[b"\n"])?;
        }
        Ok(())
    }

    fn finish(&mut self, _: &mut dyn Write) -> Result<()> {
        if self.records > 0 && self.files == 0 {
            return Err(Error::usage(
                "no record holds a picture, a sound or a video; use --to jsonl".into(),
            ));
        }
        Ok(())
    }

    fn take_warning(&mut self) -> Option<Warning> {
        self.renaming.pending.take()
    }
}

/// Whether the field `name` of `map`, which holds `bytes`, becomes a file.
fn is_file(name: &str, bytes: &[u8], map: Map) -> bool {
    MediaType::of(bytes).is_some() || names_media(name) || given_name(name, map).is_some()
}

fn names_media(field: &str) -> bool {
    is_media_extension(&paths::extension(&format!("file.{field}")))
}

/// The field in which `convert` stores the name of the file that the field `name` holds.
fn path_field(name: &str) -> String {
    if matches!(name, "data" | "bytes") { "path".into() } else { format!("{name}_path") }
}

fn given_name<'a>(name: &str, map: Map<'a>) -> Option<&'a str> {
    if let Some(Value::Text(path)) = map.get(&path_field(name)) { Some(path) } else { None }
}

fn has_contents(path: &Path, bytes: &[u8]) -> bool {
    path.metadata().is_ok_and(|found| found.len() == bytes.len() as u64)
        && fs::read(path).is_ok_and(|contents| contents == bytes)
}
