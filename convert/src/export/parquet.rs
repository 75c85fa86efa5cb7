//! Parquet, compressed with zstd. One row group is in memory at a time.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use recshard_arrow::internal::{batch_without_seconds, schema_without_seconds};

use super::exporter::{ExportFormat, Method};
use super::table::TableFile;
use crate::error::{Error, Result};

pub const FORMAT: ExportFormat = ExportFormat {
    name: "parquet",
    aliases: &[],
    about: "A Parquet file, with a column for each field",
    is_binary: true,
    method: Method::Table(start),
};

/// A row group ends once it takes this much memory.
const GROUP_SIZE: usize = 64 << 20;

fn start<'a>(schema: &Schema, out: &'a mut (dyn Write + Send)) -> Result<Box<dyn TableFile + 'a>> {
    let schema = Arc::new(schema_without_seconds(schema));
    let zstd = Compression::ZSTD(ZstdLevel::default());
    let properties = WriterProperties::builder().set_compression(zstd).build();
    Ok(Box::new(ArrowWriter::try_new(out, schema, Some(properties)).map_err(failed)?))
}

impl<W: Write + Send> TableFile for ArrowWriter<W> {
    fn write(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_columns() == 0 {
            let problem = "Parquet cannot hold records that have no fields; use --to arrow";
            return Err(Error::data(problem.into()));
        }
        Self::write(self, &batch_without_seconds(batch)?).map_err(failed)?;
        if self.memory_size() >= GROUP_SIZE {
            self.flush().map_err(failed)?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Self::finish(self).map(drop).map_err(failed)
    }
}

fn failed(error: ParquetError) -> Error {
    let unfit = |cause: &dyn std::error::Error| {
        Error::data(format!("the records cannot be written as Parquet: {cause}"))
    };
    match error {
        ParquetError::External(cause) => match cause.downcast::<io::Error>() {
            Ok(cause) => Error::writing(*cause),
            Err(other) => unfit(&*other),
        },
        other => unfit(&other),
    }
}
