//! Takes the compression and the character set off an input, and tells its format from its content,
//! then its name.

mod charset;
mod compression;

use std::path::Path;

pub use self::compression::EXTENSIONS as COMPRESSED;
use crate::error::{Error, Result};
use crate::formats;
use crate::formats::region::Region;
use crate::formats::zip_member::{self, Member};
use crate::input::{Confidence, Format, Sink, Source};
use crate::options::Options;

/// The signatures of formats that are recognized but not read, each with what to tell the user.
const UNSUPPORTED: &[(&[u8], &str)] = &[
    (b"\x04\x22\x4d\x18", "LZ4 data; pipe it through `lz4 -dc`"),
    (b"\xd0\xcf\x11\xe0", "an Excel or Word file; save it as CSV"),
    (b"FEA1", "a file of Feather version 1; save it again with a newer Arrow"),
];

/// Members that mark an Office or OpenDocument file.
const DOCUMENT_MARKS: [&str; 2] = ["[Content_Types].xml", "META-INF/manifest.xml"];
/// A pointer of Git LFS is smaller than this.
pub const LARGEST_POINTER: u64 = 1024;

/// What an input holds.
#[derive(Clone, Copy)]
pub enum Content {
    Records(&'static Format),
    /// A ZIP archive, whose members are a tree. `--from` names their format.
    Zip,
    /// No bytes, under a name that suggests no format.
    Empty,
}

/// Takes off any compression, makes text UTF-8, and tells what is inside.
pub fn identify<'a>(mut source: Source<'a>, options: &Options) -> Result<(Source<'a>, Content)> {
    refuse_pointer(&source.name().to_owned(), source.head()?.bytes)?;
    let given = given_format(options)?;
    let named = given.or_else(|| by_name(source.name()));
    let mut source = compression::decompress(source, named)?.with_cancel(&options.cancel);
    let head = source.head()?;
    let certain = formats::all().find(|format| (format.sniff)(head) == Confidence::Certain);
    // An .npz is a ZIP archive too, and a length at the start of a file can equal any magic.
    let is_zip = [b"PK\x03\x04", b"PK\x05\x06"].iter().any(|magic| head.bytes.starts_with(*magic))
        && named.is_none_or(|format| !["npz", "frames"].contains(&format.name));
    let is_named_zip = source.name().to_ascii_lowercase().ends_with(".zip");
    match certain {
        _ if is_zip && (certain.is_none() || is_named_zip && given.is_some()) => {
            return Ok((source, Content::Zip));
        }
        // For a tar too, `--from` names the format of the members.
        Some(tar)
            if tar.name == formats::webdataset::FORMAT.name
                && given.is_none_or(|f| f.name != "frames") =>
        {
            return Ok((source, Content::Records(tar)));
        }
        _ => {}
    }
    let source = charset::transcode(source, options.charset.map(|charset| charset.0), named)?;
    let mut source = source.with_cancel(&options.cancel);
    let content = match given {
        Some(given) => Content::Records(given),
        None if named.is_none() && source.at_end()? => Content::Empty,
        None => Content::Records(by_content(&mut source, named)?),
    };
    Ok((source, content))
}

/// Reads one file of records that is already open.
pub fn read_source(source: Source, options: &Options, sink: &mut dyn Sink) -> Result<()> {
    let (source, content) = identify(source, options)?;
    read_identified(source, content, options, sink)
}

pub fn read_identified(
    mut source: Source,
    content: Content,
    options: &Options,
    sink: &mut dyn Sink,
) -> Result<()> {
    match content {
        Content::Records(format) => {
            if format.family().is_none() {
                sink.detected(&source.describe(format.name, &[]));
            }
            format.read(&mut source, options, sink)
        }
        Content::Zip => {
            Err(Error::data(format!("{}: this is a ZIP archive; unpack it", source.name())))
        }
        Content::Empty => {
            sink.detected("empty");
            Ok(())
        }
    }
}

/// The members of the ZIP archive `input`, unless it is a document.
pub fn list_zip(input: &str, archive: &Region) -> Result<Vec<Member>> {
    let members = zip_member::list(input, "ZIP archive", archive.clone())?;
    if members.iter().any(|member| DOCUMENT_MARKS.contains(&member.name.as_str())) {
        return Err(Error::data(format!(
            "{input}: this is a workbook or a document; save it as CSV"
        )));
    }
    Ok(members)
}

/// Refuses the few lines that Git LFS leaves in place of a file. `start` is how the file starts.
pub fn refuse_pointer(input: &dyn std::fmt::Display, start: &[u8]) -> Result<()> {
    if start.len() as u64 > LARGEST_POINTER || !start.starts_with(b"version https://git-lfs") {
        return Ok(());
    }
    Err(Error::data(format!(
        "{input}: this is a Git LFS pointer; fetch the data with `git lfs pull`"
    )))
}

/// The format that the options name, if they name one.
pub fn given_format(options: &Options) -> Result<Option<&'static Format>> {
    let Some(name) = &options.format else { return Ok(None) };
    let unknown =
        || Error::usage(format!("there is no format {name:?}; choose from {}", formats::names()));
    formats::find(name).ok_or_else(unknown).map(Some)
}

/// The format that a name such as `train.JSONL.gz` suggests.
pub fn by_name(name: &str) -> Option<&'static Format> {
    let name = Path::new(name).file_name()?.to_str()?.to_ascii_lowercase();
    let extension =
        name.split('.').skip(1).filter(|e| !compression::EXTENSIONS.contains(e)).last()?;
    // A shard number may follow, as in `train.tfrecord-00000-of-00010`.
    let extension = extension.split('-').next()?;
    formats::all().find(|format| format.extensions.contains(&extension))
}

/// Content that leaves no doubt wins, then the name, then the best guess from the content.
fn by_content(source: &mut Source, named: Option<&'static Format>) -> Result<&'static Format> {
    let name = source.name().to_owned();
    let head = source.head()?;
    // The table is reversed because `max_by_key` takes the last of equals, and the first must win.
    let ranked = formats::all().rev().map(|format| ((format.sniff)(head), format));
    let best = ranked.max_by_key(|(confidence, _)| *confidence);
    let unsupported = UNSUPPORTED.iter().find(|(magic, _)| head.bytes.starts_with(magic));
    let unsupported = unsupported.map(|(_, what)| what.to_string());
    let problem = match (
        best,
        unsupported.or_else(|| formats::foreign::describe(&name, head.bytes)),
        named,
    ) {
        (Some((Confidence::Certain, format)), _, _) => return Ok(format),
        (best, Some(what), _) if best.is_none_or(|(l, _)| l < Confidence::Likely) => {
            format!("this is {what}")
        }
        (_, _, Some(format)) => return Ok(format),
        (Some((confidence, format)), _, _) if confidence > Confidence::None => return Ok(format),
        _ => format!("cannot tell the format; name it with --from ({})", formats::names()),
    };
    Err(Error::data(format!("{}: {problem}", source.name())))
}
