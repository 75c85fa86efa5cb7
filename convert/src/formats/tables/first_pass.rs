//! Reads all the tables once, to find their layouts and the types of their columns.

use std::path::Path;
use std::sync::Arc;

use super::columns::Columns;
use super::detect::declared_delimiter;
use super::dialect::Dialect;
use super::first_row::{FirstRow, is_number};
use super::header::Header;
use super::lookalikes;
use super::row::Row;
use super::same_table::SameTable;
use super::schema::Schema;
use super::survey::Survey;
use super::table::Table;
use crate::error::Result;
use crate::input::{Group, Sink, Source};
use crate::options::Options;
use crate::options::values::Escape;

/// The latest table whose layout was detected. The inputs after it are mostly laid out alike, and
/// their first row is enough to show that.
struct Model {
    index: usize,
    first_row: Row,
}

pub fn run(group: &Group, options: &Arc<Options>, sink: &mut dyn Sink) -> Result<Schema> {
    let (mut columns, mut survey) = (Columns::new(options), Survey::new(options.clone()));
    let (mut tables, mut model) = (Vec::<(Arc<Table>, usize)>::new(), None::<Model>);
    let mut headers = SameTable::default();
    for index in group.indices() {
        let name = group.name(index);
        group.enter(index, sink);
        let mut source = group.open(index, false)?;
        let mut alike = None;
        if let (Some(model), Some((table, _))) = (&model, tables.last())
            && model.fits(table, &mut source, group, index, options)?
        {
            alike = Some(&**table);
        }
        let mut dialect = match alike {
            Some(table) => table.dialect,
            None => Dialect::detect(&mut source, group.format(index), options)?,
        };
        if alike.is_some() && dialect.escape == Escape::Sql {
            dialect.line_end = dialect.find_line_end(&mut source)?;
        }
        source = dialect.settle_quoting(source, group, index, options)?;
        let new_table = match alike {
            Some(table) if table.dialect == dialect => None,
            Some(table) => Some(Table { dialect, ..table.clone() }),
            None => {
                let sample = dialect.first_rows(&mut source)?;
                let ask_parts = || compare_with_next(&sample, &dialect, group, index);
                let header = Header::find(name, &sample, &dialect, options, ask_parts, sink)?;
                if group.is_found && !options.unmarked {
                    headers.check(&header, group, index)?;
                }
                lookalikes::check_sample(&sample, &dialect, options, sink);
                model = sample.into_iter().next().map(|first_row| Model { index, first_row });
                Some(Table { dialect, column_indices: columns.add_header(&header, sink), header })
            }
        };
        if let Some(table) =
            new_table.filter(|new| tables.last().is_none_or(|last| *last.0 != *new))
        {
            tables.push((Arc::new(table), 0));
        }
        let (table, inputs) = tables.last_mut().expect("the first input adds a table");
        *inputs += 1;
        let read = table.for_each(name, &mut source, &mut survey, options.thread_count(), sink);
        survey.lookalikes.finish(name, sink)?;
        read?;
        if !survey.columns.is_empty() {
            columns.add_cells(table, std::mem::take(&mut survey.columns));
        }
    }
    group.enter(0, sink);
    let (mark, fields) = columns.infer_types(group.name(0), &group.added_columns, sink)?;
    let tables = tables.into_iter().map(|(table, inputs)| (Arc::unwrap_or_clone(table), inputs));
    Ok(Schema { fields, mark, tables: tables.collect(), rows: survey.rows })
}

impl Model {
    /// Whether the input `index` is laid out as `table`, which is the model's.
    fn fits(
        &self,
        table: &Table,
        source: &mut Source,
        group: &Group,
        index: usize,
        options: &Options,
    ) -> Result<bool> {
        let declared = declared_delimiter(source.head()?.bytes);
        if group.format(index) != group.format(self.index)
            || table.dialect.skip_lines != options.skip_lines.unwrap_or(declared.is_some().into())
            || declared.is_some_and(|delimiter| delimiter != table.dialect.delimiter)
        {
            return Ok(false);
        }
        let Some(row) = table.dialect.first_row(source)? else { return Ok(true) };
        let mut pairs = self.first_row.cells().zip(row.cells());
        Ok(if row.fault.is_some() || row.width() != self.first_row.width() {
            false
        } else if table.header.is_first_row {
            pairs.all(|(name, cell)| name == cell)
        } else if are_parts(group.name(self.index), group.name(index)) {
            true
        } else {
            // The rows have numbers, and in the same places.
            self.first_row.cells().any(|cell| is_number(cell, options))
                && pairs.all(|(model, cell)| is_number(model, options) == is_number(cell, options))
        })
    }
}

/// Whether both are named as Spark and Hadoop name the parts of a table.
fn are_parts(name: &str, other: &str) -> bool {
    [name, other].iter().all(|name| {
        Path::new(name)
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"part-"))
    })
}

/// Judges a first row by that of the next input with rows. A header is in each part of a table or
/// in none, so first rows that differ are data.
fn compare_with_next(
    sample: &[Row],
    dialect: &Dialect,
    group: &Group,
    index: usize,
) -> Result<Option<FirstRow>> {
    let (first, rest) = (&sample[0], &sample[1..]);
    for next in group.indices().skip(index + 1) {
        let Some(other) = dialect.first_row(&mut group.open(next, false)?)? else { continue };
        if other.cells().eq(first.cells()) {
            // Where values recur, two parts may well start with the same row of data.
            let recurs = |row: &Row| row.cells().zip(first.cells()).any(|(cell, top)| cell == top);
            return Ok((!rest.iter().any(recurs)).then_some(FirstRow::Names));
        }
        let is_part = are_parts(group.name(index), group.name(next));
        return Ok((is_part && other.width() == first.width()).then_some(FirstRow::Data));
    }
    Ok(None)
}
