//! Gives a mutated shard valid checksums, so that readers meet files that lie. It follows SPEC.md,
//! and shares no code with the library.

use std::ops::Range;

use twox_hash::{XxHash3_64, XxHash3_128};

const MARKER: [u8; 2] = [0xc5, 0x9d];
const FILE_HEADER: usize = 24;
const HEADER: usize = 72;
const FOOTER: usize = 48;

const KIND: usize = 2;
const CODEC: usize = 3;
const COUNT: Range<usize> = 4..8;
const STORED: Range<usize> = 8..12;
const DECODED: Range<usize> = 12..16;
const FIRST: Range<usize> = 16..24;
const OFFSET: Range<usize> = 24..32;
const BODY_HASH: Range<usize> = 32..40;
const DIGEST: Range<usize> = 40..56;
const STAMP: Range<usize> = 56..64;
const LINK: Range<usize> = 64..68;
const CRC: Range<usize> = 68..72;

const DICTIONARY: u8 = 2;
const DIRECT: u8 = 3;
const SOLID: u8 = 4;
const INDEX: u8 = 5;
const PACKED: u8 = 6;

/// A block that decodes to more is not resealed.
pub const MAX_DECODED: usize = 64 << 10;

/// How much is made true. Each depth includes those before, and what is left may lie.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Depth {
    /// CRCs, links, hashes, digests and check words.
    Checksums,
    /// Offsets, first record numbers, stamps, the index and the footer.
    Chain,
    /// Decoded sizes.
    Sizes,
}

/// `input` as it is, and resealed to each depth that makes a difference.
pub fn variants(input: &[u8]) -> Vec<Vec<u8>> {
    let mut variants = vec![input.to_vec()];
    variants.extend([Depth::Checksums, Depth::Chain, Depth::Sizes].map(|d| shard(input, d)));
    variants.dedup();
    variants
}

fn shard(input: &[u8], depth: Depth) -> Vec<u8> {
    let Some((start, mut rest)) = input.split_at_checked(FILE_HEADER) else { return input.into() };
    let mut out = [&start[..20], &crc32fast::hash(&start[..20]).to_le_bytes()].concat();
    let link = crc32fast::hash(b"\x89RCS\r\n\x1a\n\x01\0\0\0\0\0\0\0\0\0\0\0");
    let mut sealer = Sealer { link, ..Sealer::default() };
    let mut index = None;
    while let Some(at) = rest.windows(HEADER).position(|bytes| bytes.starts_with(&MARKER)) {
        let (between, chunk) = rest.split_at(at);
        let (header, after) = chunk.split_at(HEADER);
        let (mut header, mut body) = (header.to_vec(), Vec::new());
        let stored = after.len().min(get(&header, STORED) as usize);
        body.extend(&after[..stored]);
        rest = &after[stored..];
        sealer.seal(&mut header, &mut body, out.len(), depth);
        if header[KIND] == INDEX {
            index = Some([&header[OFFSET], &header[DIGEST]].concat());
        }
        out.extend([between, &header, &body].concat());
    }
    out.extend(rest);
    if let (Some(index), true) = (index, rest.len() >= FOOTER) {
        let footer = out.last_chunk_mut::<FOOTER>().unwrap();
        let kept = if depth >= Depth::Chain { 0 } else { 8 };
        footer[kept..24].copy_from_slice(&index[kept..]);
        let crc = crc32fast::hash(&footer[..36]);
        set(footer, 36..40, crc.into());
    }
    out
}

#[derive(Default)]
struct Sealer {
    link: u32,
    stamp: u64,
    records: u128,
    index: Vec<u8>,
    dictionary: Vec<u8>,
}

impl Sealer {
    fn seal(&mut self, header: &mut [u8], body: &mut Vec<u8>, offset: usize, depth: Depth) {
        let (kind, codec, count) = (header[KIND], header[CODEC], get(header, COUNT) as usize);
        if kind == INDEX && depth >= Depth::Chain {
            body.clone_from(&self.index);
            set(header, STORED, body.len() as u128);
            set(header, DECODED, body.len() as u128);
        } else if kind == INDEX {
            self.relink(body);
        }
        let table = if kind == DIRECT { body.len().min(count.saturating_mul(8)) } else { 0 };
        body[..table].chunks_exact_mut(8).for_each(|entry| entry[4..].fill(0));
        let seed = if kind == DIRECT { XxHash3_64::oneshot(&body[..table]) } else { 0 };
        let parts = if kind == PACKED { packed_parts(body) } else { Vec::new() };
        let part_hashes =
            Vec::from_iter(parts.iter().map(|part| XxHash3_64::oneshot(&body[part.clone()])));
        let body_hash = match kind {
            PACKED => XxHash3_64::oneshot(&Vec::from_iter(
                part_hashes.iter().flat_map(|hash| hash.to_le_bytes()),
            )),
            _ => XxHash3_64::oneshot_with_seed(seed, &body[table..]),
        };

        let contents = match kind {
            DIRECT => self.direct_records(codec, &body[..table], &body[table..]),
            SOLID => self.decode(codec, body).and_then(|block| solid_records(&block, count)),
            // No check word depends on the records, so their digest may stay as it is.
            PACKED => None,
            _ => self.decode(codec, body).map(|contents| vec![contents]),
        };
        let hashes: Vec<u128> =
            contents.iter().flatten().map(|bytes| XxHash3_128::oneshot(bytes)).collect();
        if let Some(mut contents) = contents {
            set(header, DIGEST, hashes.iter().copied().fold(0, u128::wrapping_add));
            if depth >= Depth::Sizes {
                set(header, DECODED, contents.iter().map(|bytes| bytes.len() as u128).sum());
            }
            if kind == DICTIONARY {
                self.dictionary = contents.remove(0);
            }
        }

        if self.stamp == 0 && matches!(kind, DIRECT | SOLID | PACKED) {
            self.stamp =
                XxHash3_64::oneshot_with_seed(self.link.into(), &body_hash.to_le_bytes()) | 1;
        }
        if depth >= Depth::Chain {
            set(header, FIRST, self.records);
            set(header, OFFSET, offset as u128);
            set(header, STAMP, self.stamp.into());
        }
        set(header, BODY_HASH, body_hash.into());
        self.link = close(header, self.link);
        self.records += count as u128;
        self.index.extend(&header[MARKER.len()..]);

        for (i, (entry, hash)) in body[..table].chunks_exact_mut(8).zip(hashes).enumerate() {
            set(entry, 4..8, hash ^ u128::from(mix(u64::from(self.link) << 32 | i as u64)));
        }
        for ((part, hash), i) in parts.into_iter().zip(part_hashes).zip(0..) {
            set(body, part.end..part.end + 4, (hash ^ mix(u64::from(self.link) << 32 | i)).into());
        }
    }

    /// Makes a chain of the entries of an index, whatever else they say.
    fn relink(&mut self, index: &mut [u8]) {
        let mut link = None;
        for entry in index.chunks_exact_mut(HEADER - MARKER.len()) {
            let mut header = [&MARKER, &*entry].concat();
            let previous = link.unwrap_or(get(&header, LINK) as u32);
            link = Some(close(&mut header, previous));
            entry.copy_from_slice(&header[MARKER.len()..]);
        }
        self.link = link.unwrap_or(self.link);
    }

    /// A record that does not decode counts as empty, so that the others still get their checks.
    fn direct_records(&self, codec: u8, table: &[u8], payload: &[u8]) -> Option<Vec<Vec<u8>>> {
        let mut start = 0;
        let record = |entry: &[u8]| {
            let end = get(entry, 0..4) as usize;
            let mut bytes = payload.get(std::mem::replace(&mut start, end)..end)?;
            let is_raw = codec == 0 || varint(&mut bytes)? == 0;
            self.decode(if is_raw { 0 } else { codec }, bytes)
        };
        Some(table.chunks_exact(8).map(record).map(Option::unwrap_or_default).collect())
    }

    fn decode(&self, codec: u8, block: &[u8]) -> Option<Vec<u8>> {
        match codec {
            0 => Some(block.to_vec()),
            1 if snap::raw::decompress_len(block).ok()? <= MAX_DECODED => {
                snap::raw::Decoder::new().decompress_vec(block).ok()
            }
            2 | 3 => {
                let dictionary = if codec == 3 { &self.dictionary[..] } else { &[] };
                let mut decoder = zstd::bulk::Decompressor::with_dictionary(dictionary).ok()?;
                decoder.decompress(&[b"\x28\xb5\x2f\xfd", block].concat(), MAX_DECODED).ok()
            }
            _ => None,
        }
    }
}

/// The head and the groups of a packed body, without their check words.
fn packed_parts(body: &[u8]) -> Vec<Range<usize>> {
    let word = |at: usize| body.get(at..at + 4).map_or(0, |bytes| get(bytes, 0..4) as usize);
    let (mut parts, mut start, mut size) = (Vec::new(), 0, 16 + word(0));
    while start + 4 < body.len() {
        let end = start.saturating_add(size).min(body.len() - 4);
        parts.push(start..end);
        (start, size) = (end + 4, word(8).saturating_mul(word(12)));
    }
    parts
}

/// Finds the lengths from the end of the block, since `decoded` may lie.
fn solid_records(block: &[u8], count: usize) -> Option<Vec<Vec<u8>>> {
    let mut split = block.len();
    for _ in 0..count {
        split = split.checked_sub(1)?;
        split -= block[..split].iter().rev().take_while(|&&byte| byte >= 0x80).count();
    }
    let (mut records, mut lengths) = block.split_at(split);
    (0..count).map(|_| Some(records.split_off(..varint(&mut lengths)?)?.to_vec())).collect()
}

/// Sets the link and the CRC, and returns the CRC.
fn close(header: &mut [u8], link: u32) -> u32 {
    set(header, LINK, link.into());
    let crc = crc32fast::hash(&header[..CRC.start]);
    set(header, CRC, crc.into());
    crc
}

/// Makes the last 32 digits of a manifest its checksum.
pub fn manifest(input: &[u8]) -> Vec<u8> {
    let covered = &input[..input.len().saturating_sub(36)];
    [covered, format!("{:032x}\"\n}}\n", XxHash3_128::oneshot(covered)).as_bytes()].concat()
}

pub fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let last = bytes.iter().take(5).position(|&byte| byte < 0x80)?;
    let digits = bytes.split_off(..=last)?;
    Some(digits.iter().rfold(0, |value, &byte| value << 7 | usize::from(byte & 0x7f)))
}

fn get(bytes: &[u8], field: Range<usize>) -> u128 {
    bytes[field].iter().rfold(0, |value, &byte| value << 8 | u128::from(byte))
}

fn set(bytes: &mut [u8], field: Range<usize>, value: u128) {
    let width = field.len();
    bytes[field].copy_from_slice(&value.to_le_bytes()[..width]);
}
