//! Parquet, with a record for each row. The parquet crate decodes the file into Arrow batches, and
//! the code here guards that against damaged files and a lack of memory.

mod file;
mod levels;
mod pages;
mod spark;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, FieldRef, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::LogicalType;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::Int96Type;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::Type;
use recshard::Encoding;
use recshard_arrow::internal::Table;

use self::file::ParquetFile;
use self::pages::CheckedGroup;
use self::spark::LegacyCalendar;
use super::batches::{Failure, catch_panic, complete, open_table, refusal};
use super::row_queue::{MAX_PIECE_SIZE, RowQueue};
use crate::error::{Error, Result};
use crate::input::{Confidence, Format, Reader, Sink, Source};
use crate::options::Options;

pub const FORMAT: Format = Format {
    name: "parquet",
    about: "Parquet, a record for each row",
    extensions: &["parquet", "parq", "pq"],
    sniff: |head| match head.bytes {
        // A CSV header could start with PAR1 too, so binary Thrift data must follow it.
        [b'P', b'A', b'R', b'1' | b'E', ..0x20, ..] if head.bytes.contains(&0) => {
            Confidence::Certain
        }
        // An encrypted page starts with its length instead.
        [b'P', b'A', b'R', b'1' | b'E', _, _, _, 0, ..] => Confidence::Certain,
        _ => Confidence::None,
    },
    is_text: false,
    reader: Reader::Single(read),
};

const BATCH_SIZE: u64 = 8 << 20;
/// The least size assumed for a decoded value. A string view takes this much, and only the widest
/// decimals take more.
const VALUE_SIZE: i32 = 16;

const ENCRYPTED: &str =
    "the Parquet file is encrypted; read it with its keys, and save it without encryption";

fn read(source: &mut Source, options: &Options, sink: &mut dyn Sink) -> Result<()> {
    let file = ParquetFile::new(source.seekable()?);
    if file.has_encrypted_footer() {
        return Err(source.invalid_at("footer", ENCRYPTED));
    }
    let metadata = catch_panic(|| load(&file))
        .map_err(|cause| unreadable(&file, source.name(), "footer", cause))?;
    let groups = metadata.metadata().row_groups();
    sink.begin(Encoding::Fields)?;
    let count = groups.iter().map(|group| group.num_rows() as u64).fold(0, u64::saturating_add);
    if sink.offer_count(count) {
        return Ok(());
    }
    let table = open_table(source.name(), metadata.schema(), Some(count), options, sink)?;
    refuse_variants(source.name(), &metadata, &table.columns)?;
    let calendar = LegacyCalendar::of(metadata.schema(), metadata.parquet_schema(), &table.columns);
    let columns = ProjectionMask::roots(metadata.parquet_schema(), table.columns.iter().copied());
    let (schema, types) = (metadata.parquet_schema(), Some(metadata.schema().fields()));
    let columns = catch_panic(|| Ok(parquet_to_arrow_field_levels(schema, columns, types)?))
        .map_err(|cause| unreadable(&file, source.name(), "footer", cause))?;
    let name = source.name().to_owned();
    let decoder =
        Arc::new(Decoder { name, file, metadata: metadata.clone(), columns, table, calendar });
    RowQueue::run(source.name(), options, sink, |queue, sink| {
        for (place, group) in groups.iter().enumerate() {
            let (size, first_row) = (decoded_size(group), queue.count);
            // The batches of a large or a lone group are still encoded on all cores.
            if size > MAX_PIECE_SIZE as u64 || groups.len() == 1 {
                decoder.for_each_batch(place, first_row, |batch| queue.push_batch(batch, sink))?;
                continue;
            }
            let decoder = decoder.clone();
            queue.push(group.num_rows() as u64, size as usize, sink, move |rows, sink| {
                decoder.for_each_batch(place, first_row, |batch| {
                    let all = 0..batch.num_rows();
                    rows.emit(batch, all, sink)
                })
            })?;
        }
        Ok(())
    })
}

/// Fails if one of the `columns` holds a variant, which would be read as its binary encoding.
fn refuse_variants(input: &str, metadata: &ArrowReaderMetadata, columns: &[usize]) -> Result<()> {
    fn has_variant(kind: &Type) -> bool {
        matches!(kind.get_basic_info().logical_type_ref(), Some(LogicalType::Variant(_)))
            || (kind.is_group() && kind.get_fields().iter().any(|inner| has_variant(inner)))
    }
    let stored = metadata.parquet_schema().root_schema().get_fields();
    let of_spark = spark::variant_columns(metadata.schema());
    let mut read = columns.iter().filter_map(|&place| stored.get(place));
    match read.find(|column| has_variant(column) || of_spark.iter().any(|n| n == column.name())) {
        Some(column) => {
            let problem =
                "a variant cannot be stored; cast the column to JSON text, or leave it out";
            Err(refusal(input, format_args!("{}: {problem}", column.name())))
        }
        None => Ok(()),
    }
}

/// Decodes the row groups of one file, on any number of threads at once.
struct Decoder {
    name: String,
    file: ParquetFile,
    metadata: ArrowReaderMetadata,
    columns: FieldLevels,
    table: Table,
    calendar: Option<LegacyCalendar>,
}

impl Decoder {
    fn for_each_batch(
        &self,
        place: usize,
        first_row: u64,
        mut visit: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let Self { name, file, metadata, columns, table, calendar } = self;
        let (file, metadata) = (&file.fork(), metadata.metadata());
        let group = metadata.row_group(place);
        let unreadable = |cause| unreadable(file, name, &format!("row group {place}"), cause);
        let open = || {
            let batch_rows = batch_rows(group);
            let group = CheckedGroup { file, metadata, place, batch_rows };
            Ok(ParquetRecordBatchReader::try_new_with_row_groups(
                columns, &group, batch_rows, None,
            )?)
        };
        let (mut batches, mut rows) = (catch_panic(open).map_err(unreadable)?, 0);
        while let Some(batch) =
            catch_panic(|| Ok(batches.next().transpose()?)).map_err(unreadable)?
        {
            let batch = match calendar {
                Some(calendar) => calendar.rebase(&batch).map_err(|error| refusal(name, error))?,
                None => batch,
            };
            let row = first_row.saturating_add(rows);
            rows += batch.num_rows() as u64;
            visit(complete(name, table, batch, row)?)?;
        }
        if rows != group.num_rows() as u64 {
            return Err(unreadable("it does not hold the rows that the footer states".into()));
        }
        Ok(())
    }
}

fn unreadable(file: &ParquetFile, name: &str, place: &str, cause: Failure) -> Error {
    if let Some(refusal) = file.take_refusal() {
        return refusal.at(format_args!("{name}: {place}"));
    }
    let problem = match file.has_signed_footer() {
        true => ENCRYPTED.into(),
        false => format!("the Parquet file is damaged, cut short or unsupported ({cause})"),
    };
    Error::data(format!("{name}: {place}: {problem}"))
}

/// Repeated values take almost no room in the file, so each is counted at its decoded size.
fn decoded_size(group: &RowGroupMetaData) -> u64 {
    let mut size = group.total_byte_size().unsigned_abs();
    for column in group.columns() {
        let each = column.column_descr().type_length().max(VALUE_SIZE) as u64;
        size = size.saturating_add(column.num_values().unsigned_abs().saturating_mul(each));
        // A value of this encoding may repeat most of the one before it, at no cost.
        if column.encodings().any(|encoding| encoding == parquet::basic::Encoding::DELTA_BYTE_ARRAY)
        {
            let text = column.unencoded_byte_array_data_bytes().unwrap_or(0);
            size = size.saturating_add(text.unsigned_abs());
        }
    }
    size
}

/// Chooses how many rows to decode at once.
fn batch_rows(group: &RowGroupMetaData) -> usize {
    let row_size = (decoded_size(group) / group.num_rows().unsigned_abs().max(1)).max(1);
    (BATCH_SIZE / row_size).clamp(1, 1024) as usize
}

/// The schema in which the rows of a file are read, unless the file is damaged.
pub fn schema(file: std::fs::File) -> Option<arrow_schema::SchemaRef> {
    Some(catch_panic(|| load(&ParquetFile::new(file))).ok()?.schema().clone())
}

fn load(file: &ParquetFile) -> Result<ArrowReaderMetadata, Failure> {
    let metadata = ArrowReaderMetadata::load(file, ArrowReaderOptions::new())?;
    let columns = metadata.parquet_schema().columns().iter().enumerate();
    let int96 = columns.filter(|(_, column)| column.physical_type() == parquet::basic::Type::INT96);
    let int96: Vec<usize> = int96.map(|(place, _)| place).collect();
    let has_nanoseconds = int96.is_empty() || fit_nanoseconds(file, metadata.metadata(), &int96)?;
    let fields: Vec<_> = metadata
        .schema()
        .fields()
        .iter()
        .map(|field| with_read_type(field, has_nanoseconds))
        .collect();
    let schema = Schema::new_with_metadata(fields, metadata.schema().metadata().clone());
    let options = ArrowReaderOptions::new().with_schema(Arc::new(schema));
    Ok(ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)?)
}

/// Whether all INT96 times fit 64 bits as nanoseconds. Those that do not, such as Spark's
/// 9999-12-31, would silently wrap around.
fn fit_nanoseconds(
    file: &ParquetFile,
    metadata: &ParquetMetaData,
    columns: &[usize],
) -> Result<bool, Failure> {
    let (mut too_far, mut too_fine) = (false, false);
    for (place, group) in metadata.row_groups().iter().enumerate() {
        let batch_rows = batch_rows(group);
        for &column in columns {
            let pages = CheckedGroup { file, metadata, place, batch_rows }.pages(column)?;
            let description = group.column(column).column_descr_ptr();
            let mut column = ColumnReaderImpl::<Int96Type>::new(description, pages);
            loop {
                let (mut defined, mut repeated, mut times) = (Vec::new(), Vec::new(), Vec::new());
                if column
                    .read_records(batch_rows, Some(&mut defined), Some(&mut repeated), &mut times)?
                    .0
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

/// The field with the type in which it is read. Text and bytes are views into their page, so that
/// an entry of a dictionary is not copied for each row that has it.
fn with_read_type(field: &FieldRef, has_nanoseconds: bool) -> FieldRef {
    use DataType as T;
    let inner = |field| with_read_type(field, has_nanoseconds);
    let stored = match field.data_type() {
        T::Dictionary(_, values) => values,
        other => other,
    };
    Arc::new(field.as_ref().clone().with_data_type(match stored {
        T::Utf8 | T::LargeUtf8 => T::Utf8View,
        T::Binary | T::LargeBinary => T::BinaryView,
        T::Timestamp(TimeUnit::Nanosecond, zone) if !has_nanoseconds => {
            T::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        T::List(item) => T::List(inner(item)),
        T::LargeList(item) => T::LargeList(inner(item)),
        T::ListView(item) => T::ListView(inner(item)),
        T::LargeListView(item) => T::LargeListView(inner(item)),
        T::FixedSizeList(item, length) => T::FixedSizeList(inner(item), *length),
        T::Map(entries, sorted) => T::Map(inner(entries), *sorted),
        T::Struct(members) => T::Struct(members.iter().map(inner).collect()),
        other => other.clone(),
    }))
}
