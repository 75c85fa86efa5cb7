//! What the first pass finds, which is all that is needed to turn rows into records.

use serde::{Deserialize, Serialize};

use super::table::Table;
use crate::options::values::ColumnType;

/// A run that resumes is handed this in place of the first pass.
#[derive(Serialize, Deserialize)]
pub struct Schema {
    pub fields: Vec<Field>,
    /// The decimal mark.
    pub mark: u8,
    /// Each run of inputs that are laid out alike, in order, with the number of inputs in it.
    pub tables: Vec<(Table, usize)>,
    /// How many rows all the inputs have, bad ones included.
    pub rows: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    /// It is `None` for a column with neither a name nor a value, which is left out.
    pub kind: Option<ColumnType>,
    #[serde(default)]
    pub nulls: Nulls,
}

/// What the quotes of a column say about its missing values.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Nulls {
    /// Whether an empty cell without quotes is null even among text. PostgreSQL, Spark, DuckDB and
    /// Polars write it so, and show that by writing empty text as `""`.
    pub bare_empty: bool,
    /// Whether `NA` without quotes is null, as R writes it.
    pub bare_na: bool,
    /// Whether text in quotes stays text even if `--null` names it. That holds unless the writer
    /// puts all text in quotes, missing or not.
    pub only_bare: bool,
}

impl Schema {
    pub fn names(&self) -> Vec<&str> {
        self.fields.iter().filter(|column| column.kind.is_some()).map(|c| c.name.as_str()).collect()
    }

    pub fn has_decimal_commas(&self) -> bool {
        self.mark == b',' && self.fields.iter().any(|column| column.kind == Some(ColumnType::Float))
    }
}
