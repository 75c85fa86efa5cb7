//! Takes records apart into columns.

use super::MAX_COLUMNS;
use crate::format::fields::cells::{CellKind, Cells};
use crate::format::fields::take_sized;

/// Records with a longer value than this are no rows of a table.
const MAX_VALUE_LEN: u32 = 1 << 10;

pub(super) struct TableColumn<'a> {
    /// The name, with its length in front.
    pub stored_name: &'a [u8],
    /// Its first eight bytes, and a mask of those that it has.
    start: (u64, u64),
    name: &'a str,
    pub cells: Cells,
}

/// The columns of `records`, in the order of their names. `None` if a record is malformed or has a
/// long value, or if there would be more than `max_cells` cells.
pub(super) fn columns_of<'a>(
    records: impl ExactSizeIterator<Item = &'a [u8]>,
    max_cells: usize,
) -> Option<Vec<TableColumn<'a>>> {
    let (count, mut columns) = (records.len(), Vec::<TableColumn>::new());
    let max_columns = MAX_COLUMNS.min(max_cells / count);
    for (row, mut rest) in records.enumerate() {
        let mut next = 0;
        while !rest.is_empty() {
            match columns.get(next) {
                Some(column) if column.starts(rest) => {
                    rest = &rest[column.stored_name.len()..];
                }
                _ => next = find_or_add(&mut columns, next, &mut rest, row, count)?,
            }
            let cells = &mut columns.get_mut(next).filter(|_| next < max_columns)?.cells;
            let cell = cells.take(&mut rest)?;
            if cell.0 == CellKind::Encoded && cell.1 as u32 > MAX_VALUE_LEN {
                return None;
            }
            cells.push(cell);
            next += 1;
        }
        columns[next..].iter_mut().for_each(|column| column.cells.push((CellKind::Absent, 0)));
        (columns.len() <= max_columns).then_some(())?;
    }
    Some(columns)
}

impl TableColumn<'_> {
    /// Whether `bytes` start with its name. For a short name, that takes no call of `memcmp`.
    #[inline(always)]
    fn starts(&self, bytes: &[u8]) -> bool {
        match (bytes.first_chunk(), self.start) {
            (Some(&word), (start, mask)) if self.stored_name.len() <= 8 => {
                u64::from_le_bytes(word) & mask == start
            }
            _ => bytes.starts_with(self.stored_name),
        }
    }
}

/// Takes a name off `rest`, and gives the place of its column, which cannot be before `next`. The
/// columns on the way are absent from the record, which is the one at `row` of `count`.
#[cold]
fn find_or_add<'a>(
    columns: &mut Vec<TableColumn<'a>>,
    mut next: usize,
    rest: &mut &'a [u8],
    row: usize,
    count: usize,
) -> Option<usize> {
    let entry = *rest;
    let name = str::from_utf8(take_sized(rest)?).ok()?;
    if columns[..next].last().is_some_and(|before| before.name >= name) {
        return None;
    }
    while let Some(column) = columns.get_mut(next).filter(|column| column.name < name) {
        column.cells.push((CellKind::Absent, 0));
        next += 1;
    }
    if columns.get(next).is_none_or(|column| column.name != name) {
        let mut cells = Cells::with_capacity(count).ok()?;
        (0..row).for_each(|_| cells.push((CellKind::Absent, 0)));
        let stored_name = &entry[..entry.len() - rest.len()];
        let (mut start, len) = ([0; 8], stored_name.len().min(8));
        start[..len].copy_from_slice(&stored_name[..len]);
        let start = (u64::from_le_bytes(start), u64::MAX >> (64 - 8 * len));
        columns.insert(next, TableColumn { stored_name, start, name, cells });
    }
    (columns.len() <= MAX_COLUMNS).then_some(next)
}
