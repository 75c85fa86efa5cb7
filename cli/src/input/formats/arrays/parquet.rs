//! Parquet, a record for each row.

use std::error::Error as StdError;
use std::fs::File;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use arrow_array::StructArray;
use arrow_schema::{DataType, FieldRef, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::column::reader::ColumnReader;
use parquet::file::reader::{FileReader, SerializedFileReader};
use recshard::Encoding;
use recshard::fields::MapBuilder;

use super::arrow;
use crate::input::formats::{Format, Likeness};
use crate::input::{Options, Result, Sink, Source};
use crate::interrupt;

pub const FORMAT: Format = Format {
    name: "parquet",
    about: "Parquet, a record for each row",
    extensions: &["parquet", "parq", "pq"],
    sniff: |head| match head.bytes {
        // A Thrift structure follows the magic, which a table's first name could spell too.
        [b'P', b'A', b'R', b'1', ..0x20, ..] if head.bytes.contains(&0) => Likeness::Certain,
        _ => Likeness::None,
    },
    read,
    together: None,
};

const BATCH_SIZE: i64 = 8 << 20;

type Failure = Box<dyn StdError>;

fn read(source: &mut Source, _: &Options, sink: &mut dyn Sink) -> Result<()> {
    let file = source.seekable()?;
    let unreadable = |place: &str, cause| {
        source.invalid_at(
            place,
            format_args!("the Parquet file is damaged, cut short or unsupported ({cause})"),
        )
    };
    let metadata = guarded(|| load(&file)).map_err(|cause| unreadable("footer", cause))?;
    let groups = metadata.metadata().row_groups();
    sink.begin(Encoding::Fields)?;
    if sink
        .add_count(groups.iter().map(|group| group.num_rows() as u64).fold(0, u64::saturating_add))
    {
        return Ok(());
    }
    sink.note_columns(&Vec::from_iter(
        metadata.schema().fields().iter().map(|f| f.name().as_str()),
    ));
    let (mut record, mut number) = (MapBuilder::new(), 0u64);
    for (place, group) in groups.iter().enumerate() {
        let unreadable = |cause| unreadable(&format!("row group {place}"), cause);
        let row_size = (group.total_byte_size() / group.num_rows().max(1)).max(1);
        let open = || {
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
                file.try_clone()?,
                metadata.clone(),
            );
            let batch_size = (BATCH_SIZE / row_size).clamp(1, 1024) as usize;
            Ok(builder.with_row_groups(vec![place]).with_batch_size(batch_size).build()?)
        };
        let (mut batches, first) = (guarded(open).map_err(unreadable)?, number);
        while let Some(batch) = guarded(|| Ok(batches.next().transpose()?)).map_err(unreadable)? {
            interrupt::check()?;
            let (rows, batch) = (batch.num_rows(), StructArray::from(batch));
            for row in 0..rows {
                record.clear();
                match arrow::insert_members(&batch, row, &mut record)
                    .and_then(|()| Ok(record.finish()?))
                {
                    Ok(fields) => sink.record(fields.as_record())?,
                    Err(problem) => {
                        sink.bad_row(source.invalid_at(format_args!("row {number}"), problem))?
                    }
                }
                number += 1;
            }
        }
        if number - first != group.num_rows() as u64 {
            return Err(unreadable("it does not hold the rows that the footer states".into()));
        }
    }
    Ok(())
}

/// The parquet crate panics on some damaged files.
fn guarded<T>(step: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let outcome = panic::catch_unwind(AssertUnwindSafe(step));
    panic::set_hook(hook);
    outcome.unwrap_or_else(|_| Err("its contents contradict each other".into()))
}

fn load(file: &File) -> Result<ArrowReaderMetadata, Failure> {
    let metadata = ArrowReaderMetadata::load(file, ArrowReaderOptions::new())?;
    let columns = metadata.parquet_schema().columns().iter().enumerate();
    let int96 = columns.filter(|(_, column)| column.physical_type() == parquet::basic::Type::INT96);
    let int96: Vec<usize> = int96.map(|(place, _)| place).collect();
    if int96.is_empty() || fit_nanoseconds(file, &int96)? {
        return Ok(metadata);
    }
    let fields: Vec<_> = metadata.schema().fields().iter().map(in_microseconds).collect();
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    Ok(ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)?)
}

/// As nanoseconds, INT96 times such as Spark's 9999-12-31 would wrap around in silence.
fn fit_nanoseconds(file: &File, columns: &[usize]) -> Result<bool, Failure> {
    let reader = SerializedFileReader::new(file.try_clone()?)?;
    let (mut too_far, mut too_fine) = (false, false);
    for group in 0..reader.num_row_groups() {
        for &column in columns {
            let column = reader.get_row_group(group)?.get_column_reader(column)?;
            let ColumnReader::Int96ColumnReader(mut column) = column else { continue };
            loop {
                let (mut defined, mut repeated, mut times) = (Vec::new(), Vec::new(), Vec::new());
                if column.read_records(4096, Some(&mut defined), Some(&mut repeated), &mut times)?.0
                    == 0
                {
                    break;
                }
                too_far |=
                    times.iter().any(|time| time.to_seconds().abs() >= i64::MAX / 1_000_000_000);
                too_fine |= times.iter().any(|time| {
                    (u64::from(time.data()[1]) << 32 | u64::from(time.data()[0])) % 1000 != 0
                });
            }
        }
    }
    if too_far && too_fine {
        Err("its INT96 times do not fit 64 bits".into())
    } else {
        Ok(!too_far)
    }
}

fn in_microseconds(field: &FieldRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(match field.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        DataType::List(item) => DataType::List(in_microseconds(item)),
        DataType::Map(entries, sorted) => DataType::Map(in_microseconds(entries), *sorted),
        DataType::Struct(members) => {
            DataType::Struct(members.iter().map(in_microseconds).collect())
        }
        other => other.clone(),
    }))
}
