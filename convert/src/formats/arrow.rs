//! Arrow's IPC files (Feather) and streams, with a record for each row. Only one large batch is in
//! memory at a time.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use arrow_array::RecordBatchReader;
use arrow_ipc::reader::{FileReader, StreamReader, read_footer_length};
use arrow_schema::ArrowError;
use recshard::Encoding;

use super::batches::{Failure, catch_panic, choose_columns};
use super::row_queue::RowQueue;
use crate::error::{Error, Result};
use crate::input::{Confidence, Format, Head, Reader, Sink, Source};
use crate::options::Options;
use crate::row_error::RowError;

pub const FORMAT: Format = Format {
    name: "arrow",
    about: "An Arrow or Feather file or an Arrow stream, a record for each row",
    extensions: &["arrow", "arrows", "feather", "ipc"],
    sniff,
    is_text: false,
    reader: Reader::Single(read),
};

const FILE_MAGIC: &[u8] = b"ARROW1\0\0";
/// A file ends with the length of its footer and the magic, without the padding.
const TRAILER: usize = 10;
/// Only padding and the end marker of the stream lie between the last batch and the footer.
const MAX_GAP: u64 = 128;

fn sniff(head: Head) -> Confidence {
    match head.bytes {
        bytes if bytes.starts_with(FILE_MAGIC) => Confidence::Certain,
        [0xff, 0xff, 0xff, 0xff, a, b, c, d, rest @ ..] => {
            match rest.get(..u32::from_le_bytes([*a, *b, *c, *d]) as usize) {
                Some(message) if is_schema(message) => Confidence::Certain,
                None if *d == 0 => Confidence::Possible,
                _ => Confidence::None,
            }
        }
        _ => Confidence::None,
    }
}

fn is_schema(message: &[u8]) -> bool {
    arrow_ipc::root_as_message(message).is_ok_and(|message| message.header_as_schema().is_some())
}

fn read(source: &mut Source, options: &Options, sink: &mut dyn Sink) -> Result<()> {
    sink.begin(Encoding::Fields)?;
    let input = source.name().to_owned();
    RowQueue::run(&input, options, sink, |rows, sink| push_rows(source, options, rows, sink))
}

fn push_rows(
    source: &mut Source,
    options: &Options,
    rows: &mut RowQueue,
    sink: &mut dyn Sink,
) -> Result<()> {
    let input = source.name().to_owned();
    let mut read_batches = |batches: &mut dyn RecordBatchReader| {
        let columns = choose_columns(&batches.schema(), options, sink);
        loop {
            options.cancel.check()?;
            let next = catch_panic(|| match batches.next() {
                Some(batch) => Ok(Some(batch?.project(&columns)?)),
                None => Ok(None),
            });
            let place = format!("{input}: row {}", rows.count);
            match next.map_err(|cause| unreadable(&place, cause))? {
                Some(batch) => rows.push_batch(batch, sink)?,
                None => return Ok::<(), Error>(()),
            }
        }
    };
    if source.head()?.bytes.starts_with(FILE_MAGIC) {
        let mut file = source.seekable()?;
        let open = || {
            check_footer(&mut file)?;
            Ok(FileReader::try_new(BufReader::new(file), None)?)
        };
        let opened = catch_panic(open);
        return read_batches(&mut opened.map_err(|e| unreadable(&format!("{input}: footer"), e))?);
    }
    // Streams may be joined, each with its own schema.
    loop {
        let place = format!("{input}: offset {}", source.offset());
        let opened = catch_panic(|| Ok(StreamReader::try_new(Endless(&mut *source), None)?));
        read_batches(&mut opened.map_err(|cause| unreadable(&place, cause))?)?;
        if source.at_end()? {
            return Ok(());
        }
    }
}

/// Makes sure that the footer describes this whole file, before anything is allocated on its word.
fn check_footer(file: &mut File) -> Result<(), Failure> {
    let mut trailer = [0; TRAILER];
    let size = file.metadata()?.len();
    let end = file.seek(SeekFrom::Start(size.saturating_sub(TRAILER as u64)))?;
    file.read_exact(&mut trailer)?;
    let length = read_footer_length(trailer)? as u64;
    let start = end.checked_sub(length).ok_or("the footer is longer than the file")?;
    let mut footer = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(length).read_to_end(&mut footer)?;
    let footer = arrow_ipc::root_as_footer(&footer).map_err(|_| "the footer is invalid")?;
    let mut last_end = None;
    for block in footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten() {
        let mut end = 0u64;
        for part in [block.offset(), block.metaDataLength().into(), block.bodyLength()] {
            end = end.saturating_add(u64::try_from(part)?);
        }
        last_end = last_end.max(Some(end));
    }
    match last_end {
        Some(end) if end > start => Err("a batch lies outside the file".into()),
        Some(end) if start - end > MAX_GAP => {
            Err("the footer leaves data out, as when files are joined".into())
        }
        _ => Ok(()),
    }
}

fn unreadable(place: &str, cause: Failure) -> Error {
    match cause.downcast_ref() {
        Some(ArrowError::MemoryError(_)) => return RowError::NoMemory.at(place),
        Some(ArrowError::IoError(_, cause)) if cause.kind() == io::ErrorKind::OutOfMemory => {
            return RowError::NoMemory.at(place);
        }
        Some(ArrowError::IoError(_, cause)) => {
            if let Some(from_source) = cause.get_ref().and_then(|e| e.downcast_ref::<Error>()) {
                return from_source.clone();
            }
        }
        _ => {}
    }
    Error::data(format!("{place}: the Arrow data is damaged, cut short or unsupported ({cause})"))
}

/// Fails at the end of the input, which the stream reader would take for the end marker.
struct Endless<R>(R);

impl<R: Read> Read for Endless<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match self.0.read(out)? {
            0 if !out.is_empty() => Err(io::Error::other("its end marker is missing")),
            count => Ok(count),
        }
    }
}
