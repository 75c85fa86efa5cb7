//! A file that is part of a table, and what its place in the table adds to its rows.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use recshard::fields::{Array, Dtype, Value};

use super::location::Input;
use crate::input::LeftOut;
use crate::text;

pub type Columns = Vec<(String, Constant)>;
/// The keys and values of `key=value` folders, before their types are known.
pub type Partitions = Vec<(String, Option<String>)>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// The file, or [`Input::Nothing`] for a table that has no parts.
    pub file: Input,
    /// These become `columns` once all inputs are known.
    pub partitions: Partitions,
    /// The columns that each row gains, unless it has them.
    pub columns: Columns,
    /// The folder that the file was found in. A match of a pattern has none.
    pub table: Option<Arc<Table>>,
    /// What to tell the user when the part is reached.
    pub warnings: Vec<String>,
}

impl Part {
    pub fn new(file: Input) -> Self {
        Self {
            file,
            partitions: Vec::new(),
            columns: Vec::new(),
            table: None,
            warnings: Vec::new(),
        }
    }
}

/// What holds for all the parts of a folder.
#[derive(Debug, PartialEq, Eq)]
pub struct Table {
    pub root: PathBuf,
    /// What the folder was taken for, and what was left out of it, for the summary.
    pub description: String,
    pub warnings: Vec<String>,
    /// The columns that are null in a row that lacks them, since they were added after its part.
    pub schema: Vec<String>,
}

impl Table {
    pub fn new(root: &Path, kind: &str, parts: usize, left_out: &LeftOut) -> Self {
        let left_out = left_out.describe().map(|text| format!("; {text}")).unwrap_or_default();
        let parts = text::count(parts as u64, "part");
        let description = format!("{} ({kind} of {parts}{left_out})", root.display());
        Self { root: root.into(), description, warnings: Vec::new(), schema: Vec::new() }
    }

    pub fn into_inputs(self, mut parts: Vec<Part>) -> Vec<Input> {
        if parts.is_empty() {
            parts.push(Part::new(Input::Nothing(self.root.clone())));
        }
        let table = Some(Arc::new(self));
        let input = |part| Input::Part(Box::new(Part { table: table.clone(), ..part }));
        parts.into_iter().map(input).collect()
    }
}

/// The value that a column has in all the rows of a part.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Constant {
    Null,
    Bool(bool),
    Int(i64),
    /// The bits of an `f64`.
    Float(u64),
    Text(String),
    /// A NumPy type of times, and the little-endian count of its unit.
    Time(&'static str, [u8; 8]),
}

impl Constant {
    pub fn float(value: f64) -> Self {
        Self::Float(value.to_bits())
    }

    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(truth) => Value::Bool(*truth),
            Self::Int(int) => Value::Int((*int).into()),
            Self::Float(bits) => Value::Float(f64::from_bits(*bits)),
            Self::Text(text) => Value::Text(text),
            Self::Time(dtype, ticks) => Value::Array(
                Dtype::parse(dtype)
                    .and_then(|dtype| Array::new(dtype, &[], ticks))
                    .expect("a time takes eight bytes"),
            ),
        }
    }
}
