//! What the first pass does with each row.

use std::sync::Arc;

use super::cell_counts::{CellCounts, shorten};
use super::lookalikes::Lookalikes;
use super::numbers;
use super::row::{R_NULL, Row};
use super::table::{RowVisitor, Table};
use crate::error::Result;
use crate::input::Sink;
use crate::options::Options;

pub struct Survey {
    options: Arc<Options>,
    has_plain_numbers: bool,
    /// The counts of each column of the current table. It is empty until there is a good row.
    pub columns: Vec<CellCounts>,
    pub lookalikes: Lookalikes,
    /// How many rows there have been, bad ones included.
    pub rows: u64,
}

impl Survey {
    pub fn new(options: Arc<Options>) -> Self {
        let (has_plain_numbers, lookalikes) = (numbers::are_plain(&options), Lookalikes::default());
        Self { options, has_plain_numbers, columns: Vec::new(), lookalikes, rows: 0 }
    }
}

impl RowVisitor for Survey {
    fn visit(
        &mut self,
        name: &str,
        table: &Table,
        row: Result<&Row>,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        self.rows += 1;
        let row = match row {
            Ok(row) => row,
            Err(_) if sink.demand().skips_bad_rows => return Ok(()),
            Err(error) => return Err(error),
        };
        if self.columns.is_empty() {
            self.columns.resize_with(table.column_indices.len(), CellCounts::default);
        }
        for (index, counts) in self.columns.iter_mut().enumerate() {
            let cell = || row.cell(index).trim_ascii();
            let example = || format!("{:?} ({name}, line {})", shorten(cell()), row.line);
            match row.short_number(index).filter(|_| self.has_plain_numbers) {
                // After a sure decimal point, a short number tells nothing new.
                Some(_) if counts.points.is_decimal => counts.count_number(),
                Some(number) => counts.observe_number(number.classify(), example),
                None if table.header.is_quoted && row.is_bare(index, R_NULL) => {
                    counts.has_r_nulls = true;
                }
                None => {
                    let is_quoted = row.is_quoted(index);
                    // A writer of one column must quote an empty cell, lest the line be blank.
                    counts.has_quoted_empty |=
                        is_quoted && row.cell(index).is_empty() && row.width() > 1;
                    counts.observe(cell(), is_quoted, &self.options, example);
                }
            }
        }
        self.lookalikes.observe(table, row, &self.options);
        Ok(())
    }

    fn fork(&self) -> Self {
        let (options, lookalikes) = (self.options.clone(), self.lookalikes.fork());
        Self { options, columns: Vec::new(), lookalikes, rows: 0, ..*self }
    }

    fn join(&mut self, later: Self) {
        self.rows += later.rows;
        self.lookalikes.join(later.lookalikes);
        if self.columns.is_empty() {
            self.columns = later.columns;
        } else {
            self.columns.iter_mut().zip(later.columns).for_each(|(ours, later)| ours.join(later));
        }
    }
}
