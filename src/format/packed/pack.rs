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
        let (mut schema, mut columns) = (Vec::new(), Vec::new());
        for column in table::columns_of(records, size / 2)? {
            let room = max_schema_len.checked_sub(schema.len())?;
            let (spec, codes) = coding::encode(&column.cells, room)?;
            spec.put(column.stored_name, &mut schema);
            columns.push((spec.width, codes));
        }
        let stored_schema = compressor.shrink(&schema).unwrap_or(&schema);
        let row_len = columns.iter().map(|(width, _)| width).sum::<u32>().div_ceil(8).max(1);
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
        bytes.try_reserve_exact(frame.body_len() as usize).ok()?;
        bytes.extend_from_slice(stored_schema);
        let mut end_block = |bytes: &mut Vec<u8>, start: usize| {
            let hash = hash64(0, &bytes[start..]).to_le_bytes();
            hashes.extend(hash);
            bytes.extend_from_slice(&hash[..CHECK_LEN]);
        };
        end_block(&mut bytes, 0);
        for group in frame.groups(0..frame.count) {
            group
                .rows
                .for_each(|row| push_row(&columns, row as usize, frame.row_len(), &mut bytes));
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

/// `columns` has the width and the codes of each.
#[inline]
fn push_row(columns: &[(u32, Vec<u64>)], row: usize, row_len: usize, out: &mut Vec<u8>) {
    let (end, mut waiting, mut bits) = (out.len() + row_len, 0_u128, 0);
    for (width, codes) in columns {
        waiting |= u128::from(codes[row]) << (bits % 64);
        bits += width;
        if bits >= 64 {
            out.extend_from_slice(&(waiting as u64).to_le_bytes());
            (waiting, bits) = (waiting >> 64, bits - 64);
        }
    }
    out.extend_from_slice(&(waiting as u64).to_le_bytes());
    out.truncate(end);
}
