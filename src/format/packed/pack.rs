//! Makes the body of a packed chunk.

use super::{CHECK_LEN, Frame, MAX_SCHEMA_LEN, coding, table};
use crate::format::array_at;
use crate::format::chunk::ChunkHeader;
use crate::format::codec::Compressor;
use crate::format::hash::hash64;

/// Fewer records gain nothing from sharing a schema.
const MIN_ROWS: usize = 16;
/// A group has as many rows as fit in this size, up to which the hash is quickest.
const GROUP_SIZE: usize = 240;
const MAX_GROUP_ROWS: usize = 16;
/// Readers keep schemas in memory, so one may take only this share of its records' bytes.
const SCHEMA_SHARE: usize = 8;

/// A body whose check words are not yet tied to its header.
pub(crate) struct PackedBody {
    pub bytes: Vec<u8>,
    pub hash: u64,
    frame: Frame,
}

impl PackedBody {
    /// `None` if the `records`, which take `size` bytes, do not make a table. The `compressor`, which must
    /// have no dictionary, is for the schema.
    pub(crate) fn of<'a>(
        records: impl ExactSizeIterator<Item = &'a [u8]>,
        size: usize,
        compressor: &mut Compressor,
    ) -> Option<Self> {
        let count = Some(records.len()).filter(|&count| count >= MIN_ROWS)?;
        let max_schema_len = MAX_SCHEMA_LEN.min(size / SCHEMA_SHARE);
        let (mut schema, mut rows) = (Vec::new(), RowBits::default());
        for column in table::columns_of(records, size / 2)? {
            let room = max_schema_len.checked_sub(schema.len())?;
            let (spec, codes) = coding::encode(&column.cells, room)?;
            spec.put(column.stored_name, &mut schema);
            rows.add_column(spec.width, codes);
        }
        let stored_schema = compressor.shrink(&schema).unwrap_or(&schema);
        let row_len = rows.width.div_ceil(8).max(1);
        let frame = Frame {
            schema_stored: stored_schema.len() as u32,
            schema_len: schema.len() as u32,
            row_len,
            group_rows: 1 << (GROUP_SIZE / row_len as usize).clamp(1, MAX_GROUP_ROWS).ilog2(),
            count: count as u32,
        };
        if schema.len() > max_schema_len || frame.body_len() > size as u64 {
            return None;
        }

        let (mut bytes, mut hashes) = (frame.to_bytes(), Vec::new());
        bytes.try_reserve_exact(frame.body_len() as usize + size_of::<u64>()).ok()?;
        bytes.extend_from_slice(stored_schema);
        let mut end_block = |bytes: &mut Vec<u8>, start: usize| {
            let hash = hash64(0, &bytes[start..]).to_le_bytes();
            hashes.extend(hash);
            bytes.extend_from_slice(&hash[..CHECK_LEN]);
        };
        end_block(&mut bytes, 0);
        for group in frame.groups(0..frame.count) {
            group.rows.for_each(|row| rows.push_row(row as usize, frame.row_len(), &mut bytes));
            end_block(&mut bytes, group.stored.start);
        }
        Some(Self { bytes, hash: hash64(0, &hashes), frame })
    }

    /// Ties the check words to `header`, once that has its CRC.
    pub(crate) fn seal(&mut self, header: &ChunkHeader) {
        for (block, number) in self.frame.blocks().zip(0..) {
            let check = &mut self.bytes[block.end - CHECK_LEN..block.end];
            let sealed = u32::from_le_bytes(array_at(check, 0)) ^ header.check_mask(number);
            check.copy_from_slice(&sealed.to_le_bytes());
        }
    }
}

/// The bits of all the rows, in words.
#[derive(Default)]
struct RowBits {
    /// The first word of every row, then the second, and so on.
    words: Vec<Vec<u64>>,
    /// How many bits a row has.
    width: u32,
}

impl RowBits {
    fn add_column(&mut self, width: u32, mut codes: Vec<u64>) {
        let shift = self.width % 64;
        self.width += width;
        if let Some(last) = self.words.last_mut().filter(|_| shift > 0) {
            for (word, code) in last.iter_mut().zip(&mut codes) {
                *word |= *code << shift;
                *code >>= 64 - shift;
            }
        }
        if self.width.div_ceil(64) as usize > self.words.len() {
            self.words.push(codes);
        }
    }

    #[inline]
    fn push_row(&self, row: usize, row_len: usize, out: &mut Vec<u8>) {
        let end = out.len() + row_len;
        self.words.iter().for_each(|words| out.extend_from_slice(&words[row].to_le_bytes()));
        out.resize(end, 0);
    }
}
