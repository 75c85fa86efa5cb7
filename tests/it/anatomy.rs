//! Takes shards apart as `SPEC.md` describes them, sharing no code with the library.

use std::ops::Range;

use twox_hash::{XxHash3_64, XxHash3_128};

pub const HEADER: usize = 72;
pub const DIRECT: u8 = 3;
pub const SOLID: u8 = 4;
pub const PACKED: u8 = 6;

#[derive(Clone, Debug)]
pub struct Chunk {
    pub kind: u8,
    pub at: usize,
    pub end: usize,
    pub records: Range<usize>,
    /// The stored bytes of each record of a direct chunk, or those of its group in a packed one.
    pub stored: Vec<Range<usize>>,
}

pub fn word(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize
}

pub fn chunks(shard: &[u8]) -> Vec<Chunk> {
    let (mut chunks, mut at) = (Vec::new(), 24);
    while at < shard.len() - 48 {
        let (kind, count, first) = (shard[at + 2], word(shard, at + 4), word(shard, at + 16));
        let (table, end) = (at + HEADER, at + HEADER + word(shard, at + 8));
        let bound =
            |i: usize| table + 8 * count + if i == 0 { 0 } else { word(shard, table + 8 * i - 8) };
        let group = |i: usize| {
            let [schema, _, row, rows] = [0, 4, 8, 12].map(|at| word(shard, table + at));
            let start = table + 16 + schema + 4 + i / rows * (rows * row + 4);
            start..end.min(start + rows * row + 4)
        };
        let stored = match kind {
            DIRECT => (0..count).map(|i| bound(i)..bound(i + 1)).collect(),
            PACKED => (0..count).map(group).collect(),
            _ => Vec::new(),
        };
        chunks.push(Chunk { kind, at, end, records: first..first + count, stored });
        at = end;
    }
    chunks
}

pub fn data_chunks(shard: &[u8]) -> Vec<Chunk> {
    chunks(shard).into_iter().filter(|chunk| !chunk.records.is_empty()).collect()
}

/// The records whose reading depends on the byte at `at`.
pub fn records_at(chunks: &[Chunk], at: usize) -> Vec<usize> {
    let Some(chunk) = chunks.iter().find(|chunk| (chunk.at + HEADER..chunk.end).contains(&at))
    else {
        return Vec::new();
    };
    let in_body = at - chunk.at - HEADER;
    let depends = |&(i, _): &(usize, usize)| {
        let entries = (8 * i).saturating_sub(8)..8 * i + 8;
        let previous_check = i > 0 && (8 * i - 4..8 * i).contains(&in_body);
        match chunk.kind {
            SOLID => true,
            PACKED => at < chunk.stored[0].start || chunk.stored[i].contains(&at),
            _ => chunk.stored[i].contains(&at) || (entries.contains(&in_body) && !previous_check),
        }
    };
    chunk.records.clone().enumerate().filter(depends).map(|(_, number)| number).collect()
}

/// Builds a shard whose checksums hold, whatever its chunks claim.
pub struct Forge {
    pub bytes: Vec<u8>,
    index: Vec<u8>,
    records: u64,
    stamp: u64,
    link: u32,
}

impl Forge {
    pub fn new() -> Self {
        let mut bytes = b"\x89RCS\r\n\x1a\n\x01\0\0\0\0\0\0\0\0\0\0\0".to_vec();
        let link = crc32fast::hash(&bytes);
        bytes.extend(link.to_le_bytes());
        Self { bytes, index: Vec::new(), records: 0, stamp: 0, link }
            .section(1, b"\x01\x08encoding\x05bytes")
    }

    pub fn section(self, kind: u8, contents: &[u8]) -> Self {
        self.chunk([kind, 0], [0, contents.len() as u32], XxHash3_128::oneshot(contents), contents)
    }

    pub fn chunk(
        mut self,
        kind_and_codec: [u8; 2],
        [count, decoded]: [u32; 2],
        digest: u128,
        body: &[u8],
    ) -> Self {
        let hash = XxHash3_64::oneshot(body).to_le_bytes();
        if count > 0 && self.records == 0 {
            self.stamp = XxHash3_64::oneshot_with_seed(self.link.into(), &hash) | 1;
        }
        let mut header = [[0xc5, 0x9d], kind_and_codec].concat();
        header.extend([count, body.len() as u32, decoded].map(u32::to_le_bytes).concat());
        header.extend(
            [self.records.to_le_bytes(), (self.bytes.len() as u64).to_le_bytes(), hash].concat(),
        );
        header.extend(
            [&digest.to_le_bytes()[..], &self.stamp.to_le_bytes(), &self.link.to_le_bytes()]
                .concat(),
        );
        self.link = crc32fast::hash(&header);
        header.extend(self.link.to_le_bytes());
        self.records += u64::from(count);
        self.index.extend(&header[2..]);
        self.bytes.extend([&header, body].concat());
        self
    }

    pub fn finish(self) -> Vec<u8> {
        let (index, offset) = (self.index.clone(), self.bytes.len() as u64);
        with_footer(self.section(5, &index).bytes, offset, XxHash3_128::oneshot(&index), 1)
    }
}

pub fn with_footer(mut shard: Vec<u8>, index_offset: u64, identity: u128, version: u32) -> Vec<u8> {
    let fields =
        [&index_offset.to_le_bytes()[..], &identity.to_le_bytes(), &version.to_le_bytes(), &[0; 8]]
            .concat();
    shard.extend(
        [&fields[..], &crc32fast::hash(&fields).to_le_bytes(), b"\x89END\r\n\x1a\n"].concat(),
    );
    shard
}
