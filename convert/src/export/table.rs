//! What the formats with columns share: the choice of columns, and the loop over batches.

use std::io::Write;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::Schema;
use recshard::{Cancel, Dataset, Gap};
use recshard_arrow::{Types, ViewReader};

use crate::error::Result;

/// Starts a file with these columns.
pub type Start = for<'a> fn(&Schema, &'a mut (dyn Write + Send)) -> Result<Box<dyn TableFile + 'a>>;

/// A file that is being written. Dropping it writes no footer.
pub trait TableFile {
    fn write(&mut self, batch: RecordBatch) -> Result<()>;

    fn finish(&mut self) -> Result<()>;
}

pub fn export(
    dataset: &Dataset,
    fields: &[String],
    start: Start,
    out: &mut (dyn Write + Send),
    cancel: &Cancel,
    on_gap: &mut dyn FnMut(&Gap),
) -> Result<()> {
    let chosen =
        if fields.is_empty() { dataset.clone() } else { dataset.select_columns(fields)? };
    let mut notes = recshard_arrow::columns(&chosen, cancel)?;
    let is_missing = |name: &&String| notes.iter().all(|note| note.name() != *name);
    if let Some(name) = fields.iter().find(is_missing).filter(|_| !dataset.is_empty()) {
        return Err(crate::Error::usage(format!("{}: there is no field {name:?}", dataset.name())));
    }
    notes.sort_by_key(|note| fields.iter().position(|name| name == note.name()));
    // The reader steps over the other fields itself, which spares a copy of each record.
    let mut batches = ViewReader::with_notes(dataset, notes, Types::Native)?;
    let (mut file, mut reported) = (start(&batches.schema(), out)?, 0);
    loop {
        cancel.check()?;
        let batch = batches.next_batch();
        batches.gaps()[reported..].iter().for_each(&mut *on_gap);
        reported = batches.gaps().len();
        match batch? {
            Some(batch) => file.write(batch)?,
            None => return file.finish(),
        }
    }
}
