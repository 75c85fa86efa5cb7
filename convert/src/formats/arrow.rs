//! Arrow's IPC files (Feather) and streams, with a record for each row. Only one large batch is in
//! memory at a time.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_buffer::{Buffer, MutableBuffer};
use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::{FileDecoder, StreamReader, read_footer_length};
use arrow_ipc::{Block, Footer, MetadataVersion};
use arrow_schema::ArrowError;
use recshard::Encoding;

use super::batches::{Failure, catch_panic, complete, open_table, refusal};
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
const CONTINUATION: [u8; 4] = [0xff; 4];

const OTHER_BYTE_ORDER: &str = "the Arrow data is big-endian, and cannot be read here; read it with \
    pyarrow, which swaps the bytes, and save it again";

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
        let table = open_table(&input, &batches.schema(), None, options, sink)?;
        let start = rows.count;
        loop {
            options.cancel.check()?;
            let next = catch_panic(|| match batches.next() {
                Some(batch) => Ok(Some(batch?.project(&table.columns)?)),
                None => Ok(None),
            });
            let (place, row) = (format!("{input}: row {}", rows.count), rows.count - start);
            match next.map_err(|cause| unreadable(&place, cause))? {
                Some(batch) => rows.push_batch(complete(&input, &table, batch, row)?, sink)?,
                None => return table.check_end(row).map_err(|error| refusal(&input, error)),
            }
        }
    };
    if source.head()?.bytes.starts_with(FILE_MAGIC) {
        let file = source.seekable()?;
        let opened = catch_panic(|| open_file(file));
        return match opened.map_err(|cause| unreadable(&format!("{input}: footer"), cause))? {
            Some(mut batches) => read_batches(&mut batches),
            None => Err(source.invalid_at("footer", OTHER_BYTE_ORDER)),
        };
    }
    // Streams may be joined, each with its own schema.
    loop {
        if has_other_byte_order(source)? {
            return Err(source.invalid(OTHER_BYTE_ORDER));
        }
        let place = format!("{input}: offset {}", source.offset());
        let opened = catch_panic(|| Ok(StreamReader::try_new(Endless(&mut *source), None)?));
        read_batches(&mut opened.map_err(|cause| unreadable(&place, cause))?)?;
        if source.at_end()? {
            return Ok(());
        }
    }
}

/// Looks at the schema that starts a stream, since the stream reader ignores its byte order.
fn has_other_byte_order(source: &mut Source) -> Result<bool> {
    // Before version 0.15 of Arrow, a message started with its length.
    let start = if source.peek()? == Some(CONTINUATION) { 8 } else { 4 };
    source.require(start)?;
    let length = source.window().get(start - 4..).and_then(|rest| rest.first_chunk().copied());
    let Ok(length) = usize::try_from(length.map_or(0, i32::from_le_bytes)) else {
        return Ok(false);
    };
    source.require(start + length)?;
    let message = source.window().get(start..start + length).unwrap_or_default();
    let schema = arrow_ipc::root_as_message(message).ok().and_then(|it| it.header_as_schema());
    Ok(schema.is_some_and(|schema| !schema.endianness().equals_to_target_endianness()))
}

/// The batches of a file, or `None` if its numbers are in the other byte order.
fn open_file(mut file: File) -> Result<Option<impl RecordBatchReader>, Failure> {
    let (footer, start) = read_footer(&mut file)?;
    let footer = arrow_ipc::root_as_footer(&footer).map_err(|_| "the footer is invalid")?;
    check_footer(footer, start)?;
    let schema = footer.schema().ok_or("the footer has no schema")?;
    if !schema.endianness().equals_to_target_endianness() {
        return Ok(None);
    }
    let schema = Arc::new(try_fb_to_schema(schema)?);
    // pyarrow states its newest version in the footer, even if the messages are of version 4. Told
    // of version 1, the decoder goes by the version of each message.
    let mut decoder = FileDecoder::new(schema.clone(), MetadataVersion::V1);
    for block in footer.dictionaries().into_iter().flatten() {
        decoder.read_dictionary(block, &read_block(&mut file, block)?)?;
    }
    let blocks =
        Vec::from_iter(footer.recordBatches().ok_or("the footer is invalid")?.iter().copied());
    let decode = move |block: Block| -> Result<RecordBatch, ArrowError> {
        let batch = decoder.read_record_batch(&block, &read_block(&mut file, &block)?)?;
        batch.ok_or_else(|| ArrowError::IpcError("a block holds no batch".into()))
    };
    Ok(Some(RecordBatchIterator::new(blocks.into_iter().map(decode), schema)))
}

/// `block` must have passed [`check_footer`].
fn read_block(file: &mut File, block: &Block) -> Result<Buffer, ArrowError> {
    let size = block.metaDataLength() as usize + block.bodyLength() as usize;
    let mut bytes = MutableBuffer::try_from_len_zeroed(size)
        .map_err(|error| ArrowError::MemoryError(error.to_string()))?;
    file.seek(SeekFrom::Start(block.offset() as u64))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes.into())
}

/// The bytes of the footer, and where they start.
fn read_footer(file: &mut File) -> Result<(Vec<u8>, u64), Failure> {
    let mut trailer = [0; TRAILER];
    let size = file.metadata()?.len();
    let end = file.seek(SeekFrom::Start(size.saturating_sub(TRAILER as u64)))?;
    file.read_exact(&mut trailer)?;
    let length = read_footer_length(trailer)? as u64;
    let start = end.checked_sub(length).ok_or("the footer is longer than the file")?;
    let mut footer = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(length).read_to_end(&mut footer)?;
    Ok((footer, start))
}

/// Makes sure that the footer describes this whole file, before anything is allocated on its word.
fn check_footer(footer: Footer, start: u64) -> Result<(), Failure> {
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
