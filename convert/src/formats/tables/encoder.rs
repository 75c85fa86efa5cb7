//! What the second pass does with each row: it makes a record of it.

use std::sync::Arc;

use recshard::fields::Value;
use recshard::internal::RowBuilder;

use super::cell_counts::{is_null, shorten};
use super::numbers;
use super::row::Row;
use super::schema::Schema;
use super::table::{RowVisitor, Table};
use crate::error::Result;
use crate::input::Sink;
use crate::options::Options;
use crate::options::values::ColumnType;
use crate::row_error::RowError;

/// Encodes the rows of the inputs that share one [`Table`].
pub struct Encoder {
    plan: Arc<Plan>,
    record: RowBuilder,
}

struct Plan {
    options: Arc<Options>,
    /// The index and the type of each cell that becomes a field, in the order of the fields' names.
    cells: Vec<(usize, ColumnType)>,
    /// The decimal mark.
    mark: u8,
    has_plain_numbers: bool,
}

impl Encoder {
    pub fn new(schema: &Schema, table: &Table, options: Arc<Options>) -> Result<Self> {
        let field = |index: usize| &schema.fields[table.column_indices[index]];
        let indices = 0..table.column_indices.len();
        let mut cells =
            Vec::from_iter(indices.filter_map(|index| Some((index, field(index).kind?))));
        cells.sort_by_key(|&(index, _)| &field(index).name);
        let record = RowBuilder::new(cells.iter().map(|&(index, _)| field(index).name.as_str()))?;
        let has_plain_numbers = schema.mark == b'.' && numbers::are_plain(&options);
        let plan = Plan { options, cells, mark: schema.mark, has_plain_numbers };
        Ok(Self { plan: Arc::new(plan), record })
    }

    fn encode(&mut self, table: &Table, row: &Row) -> Result<&[u8], RowError> {
        let (plan, record) = (&*self.plan, &mut self.record);
        record.clear();
        for &(index, kind) in &plan.cells {
            let short = || row.short_number(index).filter(|_| plan.has_plain_numbers);
            if kind == ColumnType::Float
                && let Some(number) = short()
            {
                record.push(Value::Float(number.float()))?;
            } else if kind == ColumnType::Int
                && let Some(int) = short().and_then(|n| n.int())
            {
                record.push(Value::Int(int.into()))?;
            } else {
                record.push(plan.value(table, row, index, kind)?)?;
            }
        }
        Ok(record.finish())
    }
}

impl Plan {
    fn value<'r>(
        &self,
        table: &Table,
        row: &'r Row,
        index: usize,
        kind: ColumnType,
    ) -> Result<Value<'r>, RowError> {
        let cell = row.cell(index);
        let trimmed = cell.trim_ascii();
        let digits = || numbers::ungroup(trimmed, self.options.thousands);
        let value = match kind {
            _ if row.is_null(index) || is_null(&self.options, trimmed) => Some(Value::Null),
            ColumnType::Text if table.header.is_spaced && index > 0 => {
                Some(Value::Text(cell.strip_prefix(' ').unwrap_or(cell)))
            }
            ColumnType::Text => Some(Value::Text(cell)),
            _ if trimmed.is_empty() => Some(Value::Null),
            ColumnType::Int => numbers::int(&digits()).map(Value::Int),
            ColumnType::Float => Some(digits())
                .filter(|digits| !digits.contains(if self.mark == b',' { '.' } else { ',' }))
                .and_then(|digits| numbers::float(&digits).map(Value::Float)),
            ColumnType::Bool => match shorten(trimmed).to_ascii_lowercase().as_str() {
                "true" | "yes" | "1" => Some(Value::Bool(true)),
                "false" | "no" | "0" => Some(Value::Bool(false)),
                _ => None,
            },
        };
        value.ok_or_else(|| {
            let cell = shorten(cell);
            let remedy = "see --type, --null, --decimal, --thousands and --skip-bad";
            let name = &table.header.names[index];
            RowError::Invalid(format!("{cell:?} in column {name:?} is no {kind}; {remedy}"))
        })
    }
}

impl RowVisitor for Encoder {
    fn visit(
        &mut self,
        name: &str,
        table: &Table,
        row: Result<&Row>,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let row = match row {
            Ok(row) => row,
            Err(error) => return sink.bad_row(error),
        };
        match self.encode(table, row) {
            Ok(record) => sink.record(record),
            Err(error) => sink.reject_row(format_args!("{name}: line {}", row.line), error),
        }
    }

    fn fork(&self) -> Self {
        Self { plan: self.plan.clone(), record: self.record.fork() }
    }
}
