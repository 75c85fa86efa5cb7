//! A chunk of LitData: the number of samples, their offsets, and the samples.
//!
//! Zstd may wrap the whole file, each sample, or batches of samples in frames of LitData's own. A chunk
//! of plain rows ends with an Arrow file, which then holds the samples.

use std::io::Read;
use std::sync::Arc;

use recshard::fields::MapBuilder;
use recshard::{Encoding, MAX_RECORD_SIZE};
use serde::{Deserialize, Serialize};

use super::litdata_sample::{Leaf, Structure};
use super::values::{self, invalid};
use super::{
    check_count, damaged, expect_end, push_samples, read_offsets, read_words, require, skip_to,
    unzstd,
};
use crate::error::{Error, Result};
use crate::formats;
use crate::input::{Demand, Report, Sink, Source};
use crate::options::Options;

/// No chunk or sample can start so, since it would be read as a size of four gigabytes.
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
pub const FRAMED_MAGIC: &[u8] = b"LDFZ01\0\0";
const ARROW_MAGIC: &[u8] = b"LDARW01\0";
/// The size of the Arrow file and the magic come after that file.
const ARROW_TRAILER: u64 = 12;

/// The part of an index that holds for all its chunks.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Config {
    pub data_format: Option<Vec<String>>,
    data_spec: Option<String>,
    encryption: Option<serde_json::Value>,
    pub item_loader: Option<String>,
}

/// What the samples of a dataset are.
#[derive(Debug)]
pub enum Samples {
    Trees(Structure),
    /// Arrays of this type, with no sizes before them.
    Tokens(&'static str),
}

impl Config {
    /// Releases that did not name the loader gave a `dim` to chunks of tokens alone.
    pub fn samples(&self, has_dim: bool) -> Result<Samples, String> {
        if self.encryption.is_some() {
            return Err("the chunks are encrypted".into());
        }
        let leaf = |name: &String| {
            Leaf::named(name).ok_or_else(|| format!("the serializer {name:?} is unknown"))
        };
        let leaves = self.data_format.iter().flatten().map(leaf).collect::<Result<Vec<_>, _>>()?;
        match (self.item_loader.as_deref(), &leaves[..]) {
            (Some("TokensLoader"), [Leaf::Vector(dtype), ..]) => Ok(Samples::Tokens(dtype)),
            (None, [Leaf::Vector(dtype)]) if has_dim => Ok(Samples::Tokens(dtype)),
            (None | Some("PyTreeLoader"), _) => {
                let structure =
                    self.data_spec.as_ref().and_then(|spec| Structure::new(spec, &leaves));
                structure
                    .map(Samples::Trees)
                    .ok_or_else(|| "its data_spec is not understood".into())
            }
            (Some(loader), _) => Err(format!("the chunks of the loader {loader} cannot be read")),
        }
    }
}

impl Samples {
    fn decode(&self, sample: &[u8], record: &mut MapBuilder) -> values::Result {
        match self {
            Self::Tokens(dtype) => {
                values::vector(dtype, sample, &mut |tokens| Ok(record.insert("tokens", tokens)?))
            }
            Self::Trees(structure) if sample.starts_with(ZSTD_MAGIC) => {
                structure.decode(&unzstd_sample(sample)?, record)
            }
            Self::Trees(structure) => structure.decode(sample, record),
        }
    }
}

fn unzstd_sample(packed: &[u8]) -> values::Result<Vec<u8>> {
    let mut sample = Vec::new();
    let limit = MAX_RECORD_SIZE as u64;
    match zstd::Decoder::with_buffer(packed)
        .and_then(|zstd| zstd.take(limit + 1).read_to_end(&mut sample))
    {
        Ok(size) if size as u64 <= limit => Ok(sample),
        Ok(_) => Err(invalid("it is over the limit of 1 GiB")),
        Err(cause) => Err(invalid(format!("its zstd data is damaged ({cause})"))),
    }
}

/// What the index says about one chunk.
#[derive(Debug)]
pub struct Chunk {
    pub samples: Arc<Samples>,
    pub count: u64,
    /// The size before any zstd around the whole file. Older releases leave the offsets out of it.
    pub bytes: u64,
}

impl Chunk {
    pub fn read(&self, mut source: Source, options: &Options, sink: &mut dyn Sink) -> Result<()> {
        if source.head()?.bytes.starts_with(ZSTD_MAGIC) {
            let name = source.name().to_owned();
            source = unzstd(&name, source)?;
        }
        sink.detected(&source.describe("litdata", &[]));
        if source.head()?.bytes.starts_with(FRAMED_MAGIC) {
            self.begin(sink)?;
            self.read_frames(&mut source, sink)?;
            return expect_end(&mut source);
        }
        let offsets = read_offsets(&mut source, self.count)?;
        let end = u64::from(offsets[offsets.len() - 1]);
        if u64::from(offsets[0]) != source.offset() {
            return Err(damaged(&source, "the samples do not follow their offsets"));
        } else if let Some(size @ 1..) = self.bytes.checked_sub(end + ARROW_TRAILER) {
            skip_to(&mut source, end)?;
            self.read_arrow(&mut source, size, options, sink)?;
        } else {
            self.begin(sink)?;
            push_samples(&mut source, &offsets, 0, sink, |sample, record| {
                self.samples.decode(sample, record)
            })?;
        }
        expect_end(&mut source)
    }

    fn begin(&self, sink: &mut dyn Sink) -> Result<()> {
        if let Samples::Trees(structure) = &*self.samples {
            sink.note_columns(&structure.names());
        }
        sink.begin(Encoding::Fields)
    }

    /// After the magic come a version, the numbers of samples, of samples in a frame and of frames, the
    /// offsets of the samples without compression, a table of the frames, and the frames.
    fn read_frames(&self, source: &mut Source, sink: &mut dyn Sink) -> Result<()> {
        source.advance(FRAMED_MAGIC.len());
        let [version, count, _, frames] = read_words(source, 4)?[..] else {
            unreachable!("four words")
        };
        if version != 1 {
            return Err(source.invalid(format_args!("frames of version {version} cannot be read")));
        }
        check_count(source, count, self.count)?;
        let offsets = read_words(source, self.count + 1)?;
        let table = read_words(source, 6 * u64::from(frames))?;
        let contradiction =
            |source: &Source| damaged(source, "the frames do not match their table");
        let (name, mut next) = (source.name().to_owned(), 0usize);
        for &[first, count, start_low, start_high, size, _] in table.as_chunks().0 {
            let start = u64::from(start_high) << 32 | u64::from(start_low);
            let bounds = offsets.get(next..=next.saturating_add(count as usize));
            let is_next = first as usize == next && start == source.offset();
            let bounds = bounds
                .filter(|all| is_next && all.is_sorted())
                .ok_or_else(|| contradiction(source))?;
            let mut frame = unzstd(&name, source.by_ref().take(size.into()))?;
            push_samples(&mut frame, bounds, next, sink, |sample, record| {
                self.samples.decode(sample, record)
            })?;
            expect_end(&mut frame)?;
            next += count as usize;
        }
        if next as u64 == self.count { Ok(()) } else { Err(contradiction(source)) }
    }

    fn read_arrow(
        &self,
        source: &mut Source,
        size: u64,
        options: &Options,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let name = source.name().to_owned();
        let unsupported =
            || Error::data(format!("{name}: it holds Arrow, which this build cannot read"));
        let (arrow, mut rows) =
            (formats::find("arrow").ok_or_else(unsupported)?, Rows { sink, count: 0 });
        arrow.read(&mut Source::new(&name, source.by_ref().take(size)), options, &mut rows)?;
        let count = rows.count;
        require(source, ARROW_TRAILER)?;
        if u64::from(read_words(source, 1)?[0]) != size || !source.window().starts_with(ARROW_MAGIC)
        {
            return Err(damaged(source, "its size differs from that in its index"));
        }
        source.advance(ARROW_MAGIC.len());
        check_count(source, count, self.count)
    }
}

/// Counts the rows of a chunk's Arrow file, and passes on only what holds for the chunk.
struct Rows<'a> {
    sink: &'a mut dyn Sink,
    count: u32,
}

impl Sink for Rows<'_> {
    fn begin(&mut self, encoding: Encoding) -> Result<()> {
        self.sink.begin(encoding)
    }

    fn record(&mut self, record: &[u8]) -> Result<()> {
        self.count = self.count.saturating_add(1);
        self.sink.record(record)
    }

    fn bad_row(&mut self, error: Error) -> Result<()> {
        self.count = self.count.saturating_add(1);
        self.sink.bad_row(error)
    }

    fn demand(&self) -> Demand {
        self.sink.demand()
    }

    fn report(&mut self, report: Report) {
        if matches!(report, Report::Columns(_)) {
            self.sink.report(report);
        }
    }
}
