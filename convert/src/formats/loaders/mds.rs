//! A shard of Mosaic's Streaming: the number of samples, their offsets, a copy of the index's entry, and
//! the samples. A sample has the sizes of its columns that vary in size, and then each column's bytes.

use std::io::{Cursor as Memory, Read};
use std::sync::Arc;

use recshard::Encoding;
use recshard::fields::{MapBuilder, Value};
use serde::{Deserialize, Serialize};

pub use super::hashes::FileInfo;
use super::values::{self, Cursor, Take, in_field, invalid};
use super::{damaged, expect_end, push_samples, read_offsets, require, unzstd};
use crate::error::{Error, Result};
use crate::input::{Sink, Source};

/// The name of each type of number, its code in an array's header, and its NumPy type.
const NUMBERS: [(&str, u8, &str); 11] = [
    ("uint8", 8, "u1"),
    ("int8", 9, "i1"),
    ("uint16", 16, "u2"),
    ("int16", 17, "i2"),
    ("float16", 18, "f2"),
    ("uint32", 32, "u4"),
    ("int32", 33, "i4"),
    ("float32", 34, "f4"),
    ("uint64", 64, "u8"),
    ("int64", 65, "i8"),
    ("float64", 66, "f8"),
];
/// Snappy cannot expand a byte to more than this many.
const SNAPPY_MAX_RATIO: usize = 22;

/// The columns, as both the index and the shard list them.
#[derive(Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Columns {
    pub column_names: Vec<String>,
    pub column_encodings: Vec<String>,
    pub column_sizes: Vec<Option<u64>>,
}

/// What the index says about one shard.
#[derive(Debug)]
pub struct Shard {
    pub columns: Arc<Columns>,
    pub samples: u64,
    pub raw: FileInfo,
    /// The compression, such as `zstd:7`, if the file to read is the compressed one.
    pub zip: Option<(String, FileInfo)>,
}

enum Codec {
    /// Encoded images and pickles are kept as bytes too.
    Bytes,
    Text,
    Json,
    Number(&'static str),
    IntAsText,
    FloatAsText,
    /// The type and the shape are in the data, unless the encoding's name has them.
    Array(Option<&'static str>, Option<Vec<u64>>),
    Pixels,
    /// A list of images, after this many bytes that mean nothing.
    List(u64, fn(&[u8], Take) -> values::Result),
}

impl Codec {
    fn named(encoding: &str) -> Option<Self> {
        let dtype = |name: &str| NUMBERS.iter().find(|known| known.0 == name).map(|known| known.2);
        Some(match Vec::from_iter(encoding.split(':'))[..] {
            ["bytes" | "jpeg" | "png" | "pkl"] => Self::Bytes,
            ["str" | "str_decimal"] => Self::Text,
            ["json"] => Self::Json,
            ["int"] => Self::Number("i8"),
            ["str_int"] => Self::IntAsText,
            ["str_float"] => Self::FloatAsText,
            ["ndarray"] | ["ndarray", ""] => Self::Array(None, None),
            ["ndarray", name] => Self::Array(Some(dtype(name)?), None),
            ["ndarray", name, shape] => {
                let shape = shape.split(',').map(|length| length.trim().parse().ok());
                Self::Array(Some(dtype(name)?), Some(shape.collect::<Option<_>>()?))
            }
            ["pil"] => Self::Pixels,
            ["jpeg_array" | "jpegarray"] => Self::List(0, values::bytes),
            ["list[jpeg]" | "list[png]"] => Self::List(4, values::bytes),
            ["list[pil]"] => Self::List(4, values::pixels),
            [name] => Self::Number(dtype(name)?),
            _ => return None,
        })
    }

    fn decode(&self, data: &[u8], take: Take) -> values::Result {
        let mut cursor = Cursor(data);
        match self {
            Self::Bytes => take(Value::Bytes(data)),
            Self::Text => take(Value::Text(values::text(data)?)),
            Self::Json => values::json(data, take),
            Self::Number(dtype) => take(values::number(dtype, data)?),
            Self::IntAsText => {
                let int = values::text(data)?.trim().parse();
                take(Value::Int(int.map_err(|_| invalid("the text is no integer of 64 bits"))?))
            }
            Self::FloatAsText => {
                let float = values::text(data)?.trim().parse();
                take(Value::Float(float.map_err(|_| invalid("the text is not a number"))?))
            }
            Self::Array(dtype, shape) => {
                let dtype = dtype.map_or_else(|| take_dtype(&mut cursor), Ok)?;
                let shape = shape.clone().map_or_else(|| take_shape(&mut cursor), Ok)?;
                values::array(dtype, &shape, cursor.0, take)
            }
            // The writer stores bytes as they are under any encoding, so this may be an image file.
            Self::Pixels if is_image_file(data) => take(Value::Bytes(data)),
            Self::Pixels => values::pixels(data, take),
            Self::List(padding, item) => {
                cursor.take(*padding)?;
                values::list(cursor.0, *item, take)
            }
        }
    }
}

/// As the width of raw pixels, each of these signatures would be over sixteen million.
fn is_image_file(data: &[u8]) -> bool {
    matches!(data, [0xff, 0xd8, 0xff, 0xc0..=0xff, ..])
        || [b"\x89PNG", b"GIF8", b"RIFF"].iter().any(|magic| data.starts_with(*magic))
}

fn take_dtype(cursor: &mut Cursor) -> values::Result<&'static str> {
    let code = cursor.byte()?;
    let known = NUMBERS.iter().find(|known| known.1 == code);
    known.map(|known| known.2).ok_or_else(|| invalid(format!("no array has the type {code}")))
}

/// One byte has the number of dimensions and the size of each length.
fn take_shape(cursor: &mut Cursor) -> values::Result<Vec<u64>> {
    let header = cursor.byte()?;
    let little_endian =
        |bytes: &[u8]| bytes.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
    (0..header >> 2).map(|_| cursor.take(1 << (header & 3)).map(little_endian)).collect()
}

struct Column<'a> {
    name: &'a str,
    codec: Codec,
    /// `None` if each sample gives the size.
    size: Option<u64>,
}

impl Columns {
    fn parse(&self) -> Result<Vec<Column<'_>>, String> {
        let Self { column_names: names, column_encodings: encodings, column_sizes: sizes } = self;
        if names.len() != encodings.len() || names.len() != sizes.len() {
            return Err("its index lists unequal numbers of columns, encodings and sizes".into());
        }
        let columns = names.iter().zip(encodings).zip(sizes).map(|((name, encoding), size)| {
            let unknown = || format!("the column {name:?} has the unknown encoding {encoding:?}");
            let codec = Codec::named(encoding).ok_or_else(unknown)?;
            Ok(Column { name, codec, size: size.filter(|&size| size > 0) })
        });
        columns.collect()
    }
}

fn decode_sample(columns: &[Column], sample: &[u8], record: &mut MapBuilder) -> values::Result {
    let mut body = Cursor(sample);
    let varying = columns.iter().filter(|column| column.size.is_none()).count();
    let mut sizes = Cursor(body.take(4 * varying as u64)?);
    for Column { name, codec, size } in columns {
        let data = body.take(size.map_or_else(|| sizes.word(), Ok)?)?;
        let decoded = codec.decode(data, &mut |value| Ok(record.insert(name, value)?));
        decoded.map_err(|error| in_field(name, error))?;
    }
    body.finish()
}

impl Shard {
    pub fn read(&self, stored: Source, sink: &mut dyn Sink) -> Result<()> {
        let columns = self.columns.parse();
        let columns =
            columns.map_err(|problem| Error::data(format!("{}: {problem}", stored.name())))?;
        let mut source = self.raw.check(match &self.zip {
            Some((compression, info)) => decompress(info.check(stored), compression)?,
            None => stored,
        });
        sink.detected(&source.describe("mds", &[]));
        sink.begin(Encoding::Fields)?;
        let offsets = read_offsets(&mut source, self.samples)?;
        let size = u64::from(offsets[0]) - source.offset();
        let size = require(&mut source, size)?;
        let own = serde_json::from_slice::<Columns>(&source.window()[..size]);
        if size > 0 && own.ok().as_ref() != Some(&self.columns) {
            return Err(damaged(&source, "its columns differ from those in its index"));
        }
        source.advance(size);
        push_samples(&mut source, &offsets, 0, sink, |sample, record| {
            decode_sample(&columns, sample, record)
        })?;
        expect_end(&mut source)
    }
}

fn decompress<'a>(mut source: Source<'a>, compression: &str) -> Result<Source<'a>> {
    let name = source.name().to_owned();
    let (wrapper, reader): (_, Box<dyn Read>) = match compression.split(':').next() {
        Some("zstd") => return unzstd(&name, source),
        Some("gz") => ("gzip", Box::new(flate2::bufread::MultiGzDecoder::new(source))),
        Some("bz2") => ("bzip2", Box::new(bzip2::bufread::MultiBzDecoder::new(source))),
        // This byte asks for a window of up to a gigabyte, which Python's Brotli never does.
        Some("br") if source.peek()? == Some([0x11]) => {
            return Err(damaged(&source, "the Brotli data is damaged"));
        }
        Some("br") => ("brotli", Box::new(brotli_decompressor::Decompressor::new(source, 1 << 16))),
        Some("snappy") => ("snappy", Box::new(Memory::new(unsnap(&mut source)?))),
        _ => {
            return Err(Error::data(format!("{name}: the compression {compression:?} is unknown")));
        }
    };
    Ok(Source::new(name, reader).inside(wrapper))
}

/// The file is one block of Snappy, which cannot be read in pieces.
fn unsnap(source: &mut Source) -> Result<Vec<u8>> {
    while source.extend()? {}
    let (packed, mut raw) = (source.window(), Vec::new());
    let failed = || damaged(source, "the Snappy data is damaged");
    let size = snap::raw::decompress_len(packed).ok();
    let size = size.filter(|size| size / SNAPPY_MAX_RATIO <= packed.len()).ok_or_else(failed)?;
    raw.try_reserve_exact(size).map_err(|_| source.no_memory())?;
    raw.resize(size, 0);
    snap::raw::Decoder::new().decompress(packed, &mut raw).map_err(|_| failed())?;
    Ok(raw)
}
