//! What the second pass does with each row: it makes a record of it.

use std::sync::Arc;

use recshard::fields::Value;
use recshard::internal::RowBuilder;

use super::cell_counts::{is_null, shorten};
use super::numbers;
use super::row::{R_NULL, Row};
use super::schema::{Nulls, Schema};
use super::table::{RowVisitor, Table};
use crate::error::Result;
use crate::input::Sink;
use crate::options::Options;
use crate::options::values::ColumnType;
use crate::row_error::RowError;

/// The index of the cell for a column that only other tables have.
const ABSENT: usize = usize::MAX;

/// Encodes the rows of the inputs that share one [`Table`].
pub struct Encoder {
    plan: Arc<Plan>,
    record: RowBuilder,
}

struct Plan {
    options: Arc<Options>,
    /// The index and the type of each cell that becomes a field, in the order of the fields' names.
    cells: Vec<(usize, ColumnType, Nulls)>,
    /// The decimal mark.
    mark: u8,
    has_plain_numbers: bool,
}

impl Encoder {
    /// The rows will gain the columns `added`, unless they have them.
    pub fn new(
        schema: &Schema,
        table: &Table,
        added: &[&str],
        options: Arc<Options>,
    ) -> Result<Self> {
        let mut fields = Vec::from_iter(schema.fields.iter().map(|field| (field, ABSENT)));
        for (index, &column) in table.column_indices.iter().enumerate() {
            fields[column].1 = index;
        }
        fields.retain(|(field, index)| {
            field.kind.is_some() && (*index != ABSENT || !added.contains(&field.name.as_str()))
        });
        fields.sort_by_key(|(field, _)| &field.name);
        let record = RowBuilder::new(fields.iter().map(|(field, _)| field.name.as_str()))?;
        let cells =
            fields.iter().filter_map(|&(field, index)| Some((index, field.kind?, field.nulls)));
        let cells = cells.collect();
        let has_plain_numbers = schema.mark == b'.' && numbers::are_plain(&options);
        let plan = Plan { options, cells, mark: schema.mark, has_plain_numbers };
        Ok(Self { plan: Arc::new(plan), record })
    }

    fn encode(&mut self, table: &Table, row: &Row) -> Result<&[u8], RowError> {
        let (plan, record) = (&*self.plan, &mut self.record);
        record.clear();
        for &(index, kind, nulls) in &plan.cells {
            let short = || row.short_number(index).filter(|_| plan.has_plain_numbers);
            if kind == ColumnType::Float
                && let Some(number) = short()
            {
                record.push(Value::Float(number.float()))?;
            } else if kind == ColumnType::Int
                && let Some(int) = short().and_then(|n| n.int())
            {
                record.push(Value::Int(int.into()))?;
            } else if kind == ColumnType::Text
                && row.is_quoted(index)
                && plan.options.nulls.is_empty()
            {
                record.push(Value::Text(row.cell(index)))?;
            } else {
                record.push(plan.value(table, row, index, kind, nulls)?)?;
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
        nulls: Nulls,
    ) -> Result<Value<'r>, RowError> {
        let cell = row.cell(index);
        let trimmed = cell.trim_ascii();
        let digits = || numbers::ungroup(trimmed, self.options.thousands);
        let value = match kind {
            _ if index == ABSENT || row.is_null(index) => Some(Value::Null),
            _ if nulls.bare_na && row.is_bare(index, R_NULL) => Some(Value::Null),
            ColumnType::Text => {
                let is_spaced = table.header.is_spaced && index > 0 && !row.is_quoted(index);
                let text = cell.strip_prefix(' ').filter(|_| is_spaced).unwrap_or(cell);
                // Spaces alone are text, even where an empty cell is null.
                let is_named =
                    is_null(&self.options, if trimmed.is_empty() { text } else { trimmed });
                let is_missing = match row.is_quoted(index) {
                    true => is_named && !nulls.only_bare,
                    false => is_named || nulls.bare_empty && text.is_empty(),
                };
                Some(if is_missing { Value::Null } else { Value::Text(text) })
            }
            _ if trimmed.is_empty() || is_null(&self.options, trimmed) => Some(Value::Null),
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
