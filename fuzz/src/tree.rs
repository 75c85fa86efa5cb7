//! The layouts of `convert`, with the parsers that only they reach: MDS, LitData, Megatron and the YAML
//! of a Hub README.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};

use recshard::{Cancel, Encoding};
use recshard_convert::internal::{Sink, Source, read_source};
use recshard_convert::{ErrorKind, Options, Pattern, Result};
use zip::write::SimpleFileOptions;

use crate::containers::allow_caught_panics;

/// Each file of an input is this mark, its path, a line feed and its contents.
const MARK: &[u8] = b"\n==> ";
/// A compressed input can hold a great deal. The sink refuses more than this many bytes.
const MAX_BYTES: usize = 1 << 20;

/// The same files give the same records in a tar and in a ZIP, or are refused in both.
pub fn check(bytes: &[u8]) {
    allow_caught_panics();
    let files = split(bytes);
    if files.is_empty() {
        read(bytes);
    } else {
        assert_eq!(read(&tar(&files)), read(&zip(&files)));
    }
}

fn split(bytes: &[u8]) -> BTreeMap<&str, &[u8]> {
    let starts = Vec::from_iter(memchr::memmem::find_iter(bytes, MARK).chain([bytes.len()]));
    let files = starts.windows(2).filter_map(|bounds| {
        let file = &bytes[bounds[0] + MARK.len()..bounds[1]];
        let end = memchr::memchr(b'\n', file)?;
        Some((str::from_utf8(&file[..end]).ok()?, &file[end + 1..]))
    });
    files.filter(|(path, _)| is_portable(path)).collect()
}

/// Whether both kinds of archive store this path as it is.
fn is_portable(path: &str) -> bool {
    path.len() < 90
        && path.split('/').all(|name| !["", ".", ".."].contains(&name))
        && !path.contains(|c: char| c == '\\' || c.is_control())
}

fn tar(files: &BTreeMap<&str, &[u8]>) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, data) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(data.len() as u64);
        archive.append_data(&mut header, format!("in/{path}"), *data).unwrap();
    }
    archive.into_inner().unwrap()
}

fn zip(files: &BTreeMap<&str, &[u8]>) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (path, data) in files {
        archive.start_file(format!("in/{path}"), stored).unwrap();
        archive.write_all(data).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// The records, or `None` if the input is refused.
fn read(archive: &[u8]) -> Option<Vec<Vec<u8>>> {
    // With `--include`, a tar is never taken for a WebDataset.
    let (mut options, mut sink) = (Options::default(), Records::default());
    options.include.push(Pattern::new("*").unwrap());
    let Err(error) = read_source(Source::new("x", archive), &options, &mut sink) else {
        return Some(sink.records);
    };
    match error.kind() {
        ErrorKind::Cancelled => {}
        ErrorKind::Data | ErrorKind::Usage => {
            assert!(error.to_string().starts_with('x'), "the input is not named: {error}");
        }
        _ => panic!("bad data is reported as {error:?}"),
    }
    None
}

#[derive(Default)]
struct Records {
    encoding: Option<Encoding>,
    records: Vec<Vec<u8>>,
    bytes: usize,
}

impl Sink for Records {
    fn begin(&mut self, encoding: Encoding) -> Result<()> {
        self.encoding = Some(encoding);
        Ok(())
    }

    fn record(&mut self, record: &[u8]) -> Result<()> {
        if self.encoding.expect("a record came before its encoding") == Encoding::Fields {
            recshard::fields::parse(record).expect("fields are valid");
        }
        self.bytes += record.len() + size_of::<Vec<u8>>();
        if self.bytes > MAX_BYTES {
            let full = Cancel::new();
            full.cancel();
            return Ok(full.check()?);
        }
        self.records.push(record.to_vec());
        Ok(())
    }
}
