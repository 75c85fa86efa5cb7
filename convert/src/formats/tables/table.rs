//! One table whose dialect and header are known.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::dialect::Dialect;
use super::header::Header;
use super::row::Row;
use super::rows::{PassedOver, Position, Rows};
use crate::error::{Error, Result};
use crate::input::{BlockParser, Sink, Source, parse_in_blocks};
use crate::text::count;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    pub dialect: Dialect,
    pub header: Header,
    /// The index of each of its columns among the columns of all the tables.
    pub column_indices: Vec<usize>,
}

/// What a pass does with each row. Each block of rows has a visitor of its own.
pub trait RowVisitor: Send + Sized + 'static {
    /// Takes a row of the input `name`, or what is wrong with it.
    fn visit(
        &mut self,
        name: &str,
        table: &Table,
        row: Result<&Row>,
        sink: &mut dyn Sink,
    ) -> Result<()>;

    /// A visitor that has seen nothing.
    fn fork(&self) -> Self;

    /// Adds what a visitor has seen in the rows that follow.
    fn join(&mut self, _later: Self) {}
}

struct TableParser<V> {
    table: Arc<Table>,
    name: Arc<str>,
    position: Position,
    visitor: V,
}

impl<V: RowVisitor> BlockParser for TableParser<V> {
    fn parse(&mut self, source: &mut Source, until: u64, sink: &mut dyn Sink) -> Result<()> {
        let (table, name) = (&*self.table, &*self.name);
        let mut rows = Rows::resume(source, &table.dialect, self.position);
        let width = table.header.names.len();
        rows.blank_width = (table.dialect.keeps_blank_rows && width > 0).then_some(width);
        while !rows.has_reached(until)
            && let Some(row) = rows.next()?
        {
            let fault = row.fault.map(String::from).or_else(|| table.header.width_error(row));
            let row = fault.map_or(Ok(row), |fault| Err(Error::at_line(name, row.line, fault)));
            self.visitor.visit(name, table, row, sink)?;
        }
        self.position = rows.position;
        Ok(())
    }

    fn next_line(&self) -> Option<u64> {
        (!self.position.ran_out).then_some(self.position.line)
    }

    fn rows_end(&self, text: &[u8]) -> Option<usize> {
        self.table.dialect.guess_rows_end(text)
    }

    fn fork(&self, line: u64) -> Self {
        let (table, name) = (self.table.clone(), self.name.clone());
        Self { table, name, position: Position::at_line(line), visitor: self.visitor.fork() }
    }

    fn join(&mut self, later: Self) {
        self.position.join(later.position);
        self.visitor.join(later.visitor);
    }
}

impl Table {
    /// Visits each row below the header. `visitor` gets what was seen even if that ends in an error.
    pub fn for_each(
        self: &Arc<Self>,
        name: &str,
        source: &mut Source,
        visitor: &mut impl RowVisitor,
        threads: usize,
        sink: &mut dyn Sink,
    ) -> Result<PassedOver> {
        let mut rows = Rows::new(source, &self.dialect)?;
        if self.header.is_first_row {
            rows.next()?;
        }
        let (table, position) = (self.clone(), rows.position);
        let mut parser =
            TableParser { table, name: name.into(), position, visitor: visitor.fork() };
        let parsed = parse_in_blocks(&mut parser, source, threads, sink);
        visitor.join(parser.visitor);
        parsed.map(|()| parser.position.passed_over)
    }

    /// Warns of the lines that were left out although they may have been rows.
    pub fn report(&self, lines: PassedOver, sink: &mut dyn Sink) {
        let keep = "if a database wrote missing values so, give --null=";
        if lines.blank_rows > 0 {
            let rows = count(lines.blank_rows, "row");
            sink.warn(&format!("left out {rows} of empty cells; {keep}"));
        }
        let width = self.header.names.len();
        if lines.empty_lines > 0 && (width == 1 || width == 0 && self.dialect.keeps_blank_rows) {
            sink.warn(&format!("left out {}; {keep}", count(lines.empty_lines, "empty line")));
        }
        if lines.hashed_words > 0 {
            let lines = count(lines.hashed_words, "line");
            sink.warn(&format!(
                "left out {lines} with # in front; if that is data, see --delimiter"
            ));
        }
    }

    pub fn describe(&self, source: &Source, decimal_commas: bool) -> String {
        let (format, delimiter) = self.dialect.describe();
        let details = [
            delimiter.as_deref(),
            (!self.dialect.quoting).then_some("unquoted"),
            decimal_commas.then_some("decimal commas"),
            Some(if self.header.is_first_row { "header" } else { "no header" }),
        ];
        source.describe(format, &details.into_iter().flatten().collect::<Vec<_>>())
    }
}
