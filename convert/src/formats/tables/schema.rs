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
}

impl Schema {
    pub fn names(&self) -> Vec<&str> {
        self.fields.iter().filter(|column| column.kind.is_some()).map(|c| c.name.as_str()).collect()
    }

    pub fn has_decimal_commas(&self) -> bool {
        self.mark == b',' && self.fields.iter().any(|column| column.kind == Some(ColumnType::Float))
    }
}
