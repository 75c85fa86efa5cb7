//! Compares the schemas of Parquet and Arrow parts, and reads none of their rows.

use std::collections::{HashMap, HashSet};

use arrow_schema::{DataType, SchemaRef};

use crate::detect::{Content, by_name, identify};
use crate::error::{Error, Result};
use crate::input::Source;
use crate::layouts::Plan;
use crate::options::Options;
use crate::panics;
use crate::tree::{File, Kind};

/// A schema of an Arrow stream that claims to be larger is left to the reader.
const MAX_SCHEMA: usize = 64 << 20;

/// Whether some column has one type in one part, and another in another. It fails if a folder
/// or a glob has parts that are plainly of different tables.
pub fn differ(plan: &Plan, options: &Options) -> Result<bool> {
    let files = plan.parts().filter(|part| part.decoder.is_none()).map(|part| &part.file);
    let mut files = files.filter(|file| {
        !file.is_stream() && matches!(named_format(file, options), None | Some("parquet" | "arrow"))
    });
    if files.clone().nth(1).is_none() {
        return Ok(false);
    }
    let mut types = HashMap::<String, DataType>::new();
    let is_kept = |name: &String| options.fields.is_empty() || options.fields.contains(name);
    let (mut first, mut do_differ) = (None, false);
    for file in &mut files {
        options.cancel.check()?;
        // The conversion says what is wrong with a part that has no schema.
        let Some(schema) = schema(file, options) else {
            match named_format(file, options).is_none() && file.size() > 0 {
                true => break,
                false => continue,
            }
        };
        if file.tree().kind != Kind::Named && !options.unmarked {
            check_same_table(first.get_or_insert((file, schema.clone())), (file, &schema))?;
        }
        for column in schema.fields().iter().filter(|column| is_kept(column.name())) {
            let own = column.data_type();
            if !own.is_null()
                && !types
                    .entry(column.name().clone())
                    .or_insert_with(|| own.clone())
                    .equals_datatype(own)
            {
                do_differ = true;
            }
        }
    }
    Ok(do_differ)
}

/// Parts of one table may gain and lose columns, but the narrower shares most of its own.
fn check_same_table(
    (first, columns): &(&File, SchemaRef),
    (other, its): (&File, &SchemaRef),
) -> Result<()> {
    let names = HashSet::<&String>::from_iter(columns.fields().iter().map(|column| column.name()));
    let shared = its.fields().iter().filter(|column| names.contains(column.name())).count();
    if 2 * shared >= names.len().min(its.fields().len()) {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{first} and {other} share few columns, and so seem to be different tables; choose one with \
         --include, or join them with --unmarked"
    )))
}

fn named_format<'a>(file: &File, options: &'a Options) -> Option<&'a str> {
    options.format.as_deref().or_else(|| Some(by_name(file.path())?.name))
}

fn schema(file: &File, options: &Options) -> Option<SchemaRef> {
    #[cfg(all(feature = "parquet", feature = "object-store"))]
    if file.tree().is_remote()
        && named_format(file, options) != Some("arrow")
        && let Some(schema) = remote_footer(file, options).and_then(crate::formats::parquet::schema)
    {
        return Some(schema);
    }
    match identify(file.open(&options.cancel, &|_| {}).ok()?, options).ok()? {
        #[cfg(feature = "parquet")]
        (mut source, Content::Records(format)) if format.name == "parquet" => {
            crate::formats::parquet::schema(source.seekable().ok()?)
        }
        (mut source, Content::Records(format)) if format.name == "arrow" => {
            first_message(&mut source)
        }
        _ => None,
    }
}

/// The schema with which an Arrow stream starts. A file has it too, after its magic and some zeros.
fn first_message(source: &mut Source) -> Option<SchemaRef> {
    source.skip_prefix(b"ARROW1").ok()?;
    while source.peek().ok()? == Some([0]) {
        source.advance(1);
    }
    source.skip_prefix(&[0xff; 4]).ok()?;
    let size = Some(u32::from_le_bytes(source.peek().ok()??) as usize)
        .filter(|&size| size <= MAX_SCHEMA)?;
    source.require(4 + size).ok()?;
    let message = arrow_ipc::root_as_message(source.window().get(4..4 + size)?).ok()?;
    let schema = message.header_as_schema()?;
    Some(panics::catch(|| arrow_ipc::convert::try_fb_to_schema(schema))?.ok()?.into())
}

/// A sparse copy of a Parquet file in a store, which has only its end. That gives the schema, unless the
/// file has INT96 times, whose unit depends on their values.
#[cfg(all(feature = "parquet", feature = "object-store"))]
fn remote_footer(file: &File, options: &Options) -> Option<std::fs::File> {
    use std::io::{Read, Seek, SeekFrom, Write};

    let (url, mut wanted, mut end) = (file.location(), 64 << 10, Vec::new());
    let start = loop {
        let mut download =
            recshard::internal::Download::open(url.to_str()?, &options.cancel).ok()?;
        let start = download.size().saturating_sub(wanted);
        download.start_at(start);
        end.clear();
        download.read_to_end(&mut end).ok()?;
        let size = u64::from(u32::from_le_bytes(*end.strip_suffix(b"PAR1")?.last_chunk()?)) + 8;
        if size <= wanted {
            break start;
        }
        wanted = Some(size).filter(|&size| size <= MAX_SCHEMA as u64)?;
    };
    let mut copy = tempfile::tempfile().ok()?;
    copy.seek(SeekFrom::Start(start)).and_then(|_| copy.write_all(&end)).ok()?;
    Some(copy)
}
