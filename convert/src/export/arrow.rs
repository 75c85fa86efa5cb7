//! Arrow's IPC file, also called Feather. It is not compressed, so that readers can map it.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_ipc::writer::FileWriter;
use arrow_schema::ArrowError;

use super::exporter::{ExportFormat, Method};
use super::table::TableFile;
use crate::error::{Error, Result};

pub const FORMAT: ExportFormat = ExportFormat {
    name: "arrow",
    aliases: &["feather"],
    about: "An Arrow file, with a column for each field",
    is_binary: true,
    method: Method::Table(|schema, out| {
        Ok(Box::new(FileWriter::try_new(out, schema).map_err(failed)?))
    }),
};

impl<W: Write> TableFile for FileWriter<W> {
    fn write(&mut self, batch: RecordBatch) -> Result<()> {
        Self::write(self, &batch).map_err(failed)
    }

    fn finish(&mut self) -> Result<()> {
        Self::finish(self).map_err(failed)
    }
}

fn failed(error: ArrowError) -> Error {
    match error {
        ArrowError::IoError(_, cause) => Error::writing(cause),
        other => Error::data(format!("the records cannot be written as Arrow: {other}")),
    }
}
