//! Megatron's indexed datasets. The `.bin` is one run of tokens. The `.idx` has a header, the length and
//! the offset of each sequence, the first sequence of each document, and perhaps each sequence's mode.

use std::io::{BufReader, Read};

use recshard::Encoding;
use recshard::fields::{Dtype, MapBuilder};

use super::{damaged, expect_end, require, values};
use crate::error::{Error, Result};
use crate::formats::region::{Region, TempFiles};
use crate::input::{Sink, Source};

pub const MAGIC: &[u8] = b"MMIDIDX\0\0";
/// The magic, the version, the type of the tokens, and the numbers of sequences and of boundaries.
const HEADER: usize = 34;
/// The types of tokens, whose codes start at 1.
const TYPES: [&str; 8] = ["u1", "i1", "i2", "i4", "i8", "f8", "f4", "u2"];

/// An open `.idx`, whose tables are read side by side.
struct Index {
    name: String,
    dtype: Dtype<'static>,
    sequences: u64,
    lengths: Table,
    offsets: Table,
    /// The first sequence of each document, and the end of the last.
    boundaries: Table,
    /// It is empty unless the dataset is multimodal.
    modes: Table,
}

struct Table {
    reader: BufReader<Region>,
    name: String,
    left: u64,
}

impl Table {
    fn next<const N: usize>(&mut self) -> Result<Option<[u8; N]>> {
        let Some(left) = self.left.checked_sub(N as u64) else { return Ok(None) };
        let mut entry = [0; N];
        self.reader.read_exact(&mut entry).map_err(|cause| Error::reading(&self.name, cause))?;
        self.left = left;
        Ok(Some(entry))
    }
}

impl Index {
    fn open(mut source: Source) -> Result<Self> {
        let header =
            source.peek::<HEADER>()?.ok_or_else(|| damaged(&source, "the file is cut short"))?;
        let number =
            |at: usize| u64::from_le_bytes(*header[at..].first_chunk().expect("in the header"));
        let (version, code, sequences, boundaries) =
            (number(9), header[17], number(18), number(26));
        let dtype = TYPES.get(usize::from(code).wrapping_sub(1));
        let Some(dtype) = dtype.filter(|_| header.starts_with(MAGIC) && version == 1) else {
            return Err(source.invalid(format_args!(
                "an index of version {version} with tokens of type {code} cannot be read"
            )));
        };
        let (name, region) =
            (source.name().to_owned(), TempFiles::default().region_of(&mut source)?);
        let needed = HEADER as u128 + 12 * u128::from(sequences) + 8 * u128::from(boundaries);
        let modes = u128::from(region.len()).checked_sub(needed);
        let Some(modes) = modes.filter(|&modes| modes == 0 || modes == sequences.into()) else {
            return Err(Error::data(format!(
                "{name}: it has {} bytes, but its header calls for {needed}; it is cut short or \
                 damaged, so get a fresh copy",
                region.len()
            )));
        };
        let mut start = HEADER as u64;
        let [lengths, offsets, boundaries, modes] =
            [4 * sequences, 8 * sequences, 8 * boundaries, modes as u64].map(|size| {
                start += size;
                let reader = BufReader::with_capacity(1 << 16, region.slice(start - size, size));
                Table { reader, name: name.clone(), left: size }
            });
        Ok(Self {
            name,
            dtype: Dtype::parse(dtype)?,
            sequences,
            lengths,
            offsets,
            boundaries,
            modes,
        })
    }

    fn damaged(&self, sequence: u64) -> Error {
        Error::data(format!(
            "{}: its tables contradict each other at sequence {sequence}; get a fresh copy",
            self.name
        ))
    }

    /// The number of tokens in the next sequence, which has this number and must start at `offset`.
    fn next_length(&mut self, sequence: u64, offset: u64) -> Result<u32> {
        let length = self.lengths.next()?.map(u32::from_le_bytes);
        let is_in_place = self.offsets.next()?.map(u64::from_le_bytes) == Some(offset);
        length.filter(|_| is_in_place).ok_or_else(|| self.damaged(sequence))
    }
}

/// Gives `sink` a record for each document, with the array `tokens`. Those of a multimodal dataset also
/// have the `lengths` and the `modes` of their sequences.
pub fn read(mut tokens: Source, index: Source, sink: &mut dyn Sink) -> Result<()> {
    let mut index = Index::open(index)?;
    sink.detected(&tokens.describe("megatron", &[]));
    sink.begin(Encoding::Fields)?;
    if index.boundaries.next::<8>()?.is_some_and(|first| first != [0; 8]) {
        return Err(index.damaged(0));
    }
    let (is_multimodal, mut start) = (index.modes.left > 0, 0);
    let (mut record, mut lengths, mut modes) = (MapBuilder::new(), Vec::new(), Vec::new());
    loop {
        let end = match index.boundaries.next()?.map(u64::from_le_bytes) {
            Some(end) if (start..=index.sequences).contains(&end) => end,
            Some(_) => return Err(index.damaged(start)),
            // The sequences that no document was closed over are one each.
            None if start < index.sequences => start + 1,
            None => return expect_end(&mut tokens),
        };
        let mut size = 0;
        for sequence in start..end {
            let length = index.next_length(sequence, tokens.offset() + size)?;
            size += u64::from(length) * index.dtype.size() as u64;
            tokens.check_size(size)?;
            if let Some([mode]) = index.modes.next()? {
                lengths.extend(length.to_le_bytes());
                modes.push(mode);
            }
        }
        let size = require(&mut tokens, size)?;
        let arrays = [
            ("lengths", "i4", &lengths[..]),
            ("modes", "i1", &modes[..]),
            ("tokens", index.dtype.name(), &tokens.window()[..size]),
        ];
        record.clear();
        for (name, dtype, data) in &arrays[if is_multimodal { 0 } else { 2 }..] {
            let added = values::vector(dtype, data, &mut |array| Ok(record.insert(name, array)?));
            added.map_err(|error| error.at(tokens.name()))?;
        }
        sink.record(record.finish()?.as_record())?;
        tokens.advance(size);
        lengths.clear();
        modes.clear();
        start = end;
    }
}
