//! The description of a column that travels with it.

use recshard::Encoding;
use recshard::fields::Field;
use serde::{Deserialize, Serialize};

use crate::form::Member;

/// The key of a note in the metadata of an Arrow field.
const KEY: &str = "recshard";

/// What a column was made from. It serializes, so that an engine can keep it as metadata.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Note {
    /// The column holds one field of the records.
    #[non_exhaustive]
    Field {
        /// The summary of the field.
        #[serde(flatten)]
        field: Field,
        /// Whether some records lack the field.
        absent: bool,
    },
    /// The column holds whole records that have no fields, as bytes.
    #[non_exhaustive]
    Records {
        /// The name of the column.
        name: String,
        /// The name of the records' encoding.
        encoding: String,
    },
}

impl Note {
    /// The columns of `count` records: one for each of their `fields`, or the one column `record`
    /// for other encodings. `None` if the records have fields, but no summary of them.
    pub fn all(encoding: Encoding, fields: Option<&[Field]>, count: u64) -> Option<Vec<Self>> {
        if encoding != Encoding::Fields {
            let encoding = encoding.name().into();
            return Some(vec![Self::Records { name: "record".into(), encoding }]);
        }
        let note =
            |field: &Field| Self::Field { field: field.clone(), absent: field.count < count };
        Some(fields?.iter().map(note).collect())
    }

    /// The name of the column.
    pub fn name(&self) -> &str {
        match self {
            Self::Field { field, .. } => &field.name,
            Self::Records { name, .. } => name,
        }
    }

    /// Puts the note in the metadata of its column, unless the column's type says it all.
    pub(crate) fn attach(&self, column: arrow_schema::Field) -> arrow_schema::Field {
        if matches!(self, Self::Field { .. }) && Member::of(self).is_plain() {
            return column;
        }
        column.with_metadata([(KEY.to_owned(), serde_json::json!(self).to_string())])
    }

    /// The note in the metadata of a column, unless the column has been cast to another type since.
    pub(crate) fn attached_to(column: &arrow_schema::Field) -> Option<Self> {
        let note = serde_json::from_str(column.metadata().get(KEY)?).ok()?;
        Member::of(&note).form.fits(column.data_type()).then_some(note)
    }
}
