//! Takes records apart into columns.

use super::MAX_COLUMNS;
use crate::format::fields::cells::{CellKind, Cells};
use crate::format::fields::take_sized;

/// Records with a longer value than this are no rows of a table.
const MAX_VALUE_LEN: u32 = 1 << 10;

pub(super) struct TableColumn<'a> {
    /// The name, with its length in front.
    pub stored_name: &'a [u8],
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
                Some(column) if starts_with(rest, column.stored_name) => {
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

/// For names this short, a loop is quicker than a call of `memcmp`.
#[inline(always)]
fn starts_with(bytes: &[u8], name: &[u8]) -> bool {
    bytes.len() >= name.len() && bytes.iter().zip(name).all(|(byte, own)| byte == own)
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
        columns.insert(next, TableColumn { stored_name, name, cells });
    }
    (columns.len() <= MAX_COLUMNS).then_some(next)
}
