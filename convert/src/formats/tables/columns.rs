//! Settles the type of each column from all of its cells.

use std::collections::HashMap;

use super::cell_counts::CellCounts;
use super::header::Header;
use super::schema::{Field, Nulls};
use super::table::Table;
use crate::error::{Error, Result};
use crate::input::Sink;
use crate::options::Options;
use crate::options::values::{ColumnType, DecimalMark, Delimiter};

pub struct Columns<'a> {
    options: &'a Options,
    all: Vec<Column>,
    by_name: HashMap<String, usize>,
    between_semicolons: bool,
}

struct Column {
    name: String,
    is_blank: bool,
    cells: CellCounts,
}

impl<'a> Columns<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, all: Vec::new(), by_name: HashMap::new(), between_semicolons: false }
    }

    /// Adds the header's columns to those known, and returns the index of each.
    pub fn add_header(&mut self, header: &Header, sink: &mut dyn Sink) -> Vec<usize> {
        let known = self.all.len();
        let index = |(name, &is_blank): (&String, &bool)| {
            *self.by_name.entry(name.clone()).or_insert_with(|| {
                self.all.push(Column {
                    name: name.clone(),
                    is_blank,
                    cells: CellCounts::default(),
                });
                self.all.len() - 1
            })
        };
        let column_indices: Vec<_> = header.names.iter().zip(&header.is_blank).map(index).collect();
        if known > 0
            && !column_indices.is_empty()
            && (column_indices.len(), self.all.len()) != (known, known)
        {
            sink.warn("its columns differ from those of the tables before it");
        }
        column_indices
    }

    /// Adds the counts of the columns of a table that has rows.
    pub fn add_cells(&mut self, table: &Table, counts: Vec<CellCounts>) {
        self.between_semicolons |= table.dialect.delimiter == Delimiter::Byte(b';');
        for (&index, cells) in table.column_indices.iter().zip(counts) {
            self.all[index].cells.join(cells);
        }
    }

    /// Decides the decimal mark and each column's type. `name` names the first input in errors,
    /// and the rows will gain the columns `added`.
    pub fn infer_types(
        &self,
        name: &str,
        added: &[&str],
        sink: &mut dyn Sink,
    ) -> Result<(u8, Vec<Field>)> {
        // A column that comes from the path gets its type later.
        let mut named = self.options.types.iter().filter_map(|(column, _)| {
            column.as_ref().filter(|column| !added.contains(&column.as_str()))
        });
        if let Some(unknown) = named.find(|column| !self.by_name.contains_key(*column)) {
            return Err(Error::usage(format!(
                "{name}: --type names {unknown:?}, which is no column"
            )));
        }
        // Of several types for one column, the last wins.
        let types: HashMap<_, _> =
            self.options.types.iter().map(|(name, kind)| (name.as_deref(), *kind)).collect();
        let given =
            |column: &Column| types.get(&Some(column.name.as_str())).or(types.get(&None)).copied();
        let numeric =
            |c: &&Column| given(c).map_or(c.cells.first_text.is_none(), |k| k == ColumnType::Float);
        let numeric: Vec<&Column> = self.all.iter().filter(numeric).collect();
        let mark = match self.options.decimal {
            Some(mark) => mark,
            None if self.options.thousands == Some('.') => DecimalMark::Comma,
            None if self.options.thousands == Some(',') => DecimalMark::Point,
            None if self.between_semicolons => guess_mark(name, &numeric)?,
            None if self.all.iter().any(|column| column.cells.hints_at_commas) => {
                check_points(name, &numeric)?
            }
            None => DecimalMark::Point,
        };
        let (mark, mut fields) = (if mark == DecimalMark::Comma { b',' } else { b'.' }, Vec::new());
        let any = |holds: fn(&CellCounts) -> bool| self.all.iter().any(|c| holds(&c.cells));
        let bare_empty = any(|cells| cells.has_quoted_empty);
        let only_bare = any(|cells| cells.has_bare_text || cells.has_r_nulls);
        for column in &self.all {
            // A spreadsheet may save the empty columns beside a table.
            let is_kept = !column.is_blank || column.cells.filled > 0;
            let kind = is_kept.then(|| given(column).unwrap_or_else(|| column.infer(mark, sink)));
            let bare_na = column.cells.has_r_nulls && !column.cells.has_bare_word;
            let nulls = Nulls { bare_empty, bare_na, only_bare };
            fields.push(Field { name: column.name.clone(), kind, nulls });
        }
        Ok((mark, fields))
    }
}

impl Column {
    fn infer(&self, mark: u8, sink: &mut dyn Sink) -> ColumnType {
        let other_mark = if mark == b',' { &self.cells.points } else { &self.cells.commas };
        let inexact = self.cells.first_large.as_ref().filter(|_| self.cells.has_floats);
        match self.cells.first_text.as_ref().or(other_mark.first.as_ref()).or(inexact) {
            None if self.cells.filled == 0 => ColumnType::Text,
            None if self.cells.has_floats => ColumnType::Float,
            None => ColumnType::Int,
            Some(cell) => {
                if 2 * self.cells.numberlike > self.cells.filled - self.cells.nulllike {
                    sink.warn(&format!(
                        "column {:?} stays text because of {cell}; see --null, --thousands, \
                         --decimal and --type",
                        self.name
                    ));
                }
                ColumnType::Text
            }
        }
    }
}

/// Detects the decimal mark between semicolons, where the mark in `1,234` or `1.234` may separate
/// either decimals or thousands.
fn guess_mark(name: &str, numeric: &[&Column]) -> Result<DecimalMark> {
    let comma = numeric.iter().find_map(|column| column.cells.commas.first.as_ref());
    let Some(comma) = comma else { return check_points(name, numeric) };
    let doubt = match numeric.iter().find_map(|column| column.cells.points.first.as_ref()) {
        None if numeric.iter().any(|column| column.cells.commas.is_decimal) => {
            return Ok(DecimalMark::Comma);
        }
        None => format!("the comma in {comma} may mark decimals or thousands"),
        Some(point) => format!("{comma} and {point} have different marks"),
    };
    Err(ask_for_mark(name, &doubt))
}

/// Where commas may be the decimal mark, `12.000` alone does not show that points are.
fn check_points(name: &str, numeric: &[&Column]) -> Result<DecimalMark> {
    match numeric.iter().find_map(|column| column.cells.points.first.as_ref()) {
        Some(point) if !numeric.iter().any(|column| column.cells.points.is_decimal) => {
            Err(ask_for_mark(name, &format!("the point in {point} may mark decimals or thousands")))
        }
        _ => Ok(DecimalMark::Point),
    }
}

fn ask_for_mark(name: &str, doubt: &str) -> Error {
    Error::data(format!("{name}: {doubt}; give --decimal comma, --decimal point or --thousands"))
}
