//! What Spark says about a Parquet file in its metadata: which columns are variants, and whether early
//! dates are in the Julian calendar.
//!
//! Before version 3, and since then in its LEGACY mode, Spark counts the days before 15 October 1582
//! in the Julian calendar. Every other reader takes them for Gregorian ones, and is off by some days.

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Int64Type};
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, RecordBatchOptions, make_array};
use arrow_schema::{DataType, Schema, TimeUnit};
use parquet::basic::Type;
use parquet::schema::types::SchemaDescriptor;
use serde_json::Value;

/// 15 October 1582 and 1 January 1900, in days since 1970.
const FIRST_GREGORIAN_DAY: i64 = -141_427;
const START_OF_1900: i64 = -25_567;
const UTC_NAMES: [&str; 6] = ["UTC", "Etc/UTC", "GMT", "Etc/GMT", "Z", "+00:00"];

fn note<'a>(schema: &'a Schema, key: &str) -> Option<&'a str> {
    schema.metadata().get(&format!("org.apache.spark.{key}")).map(|value| &value[..])
}

/// The names of the columns that hold a variant. Spark 4.0 marks them only in its own schema.
pub fn variant_columns(schema: &Schema) -> Vec<String> {
    fn has_variant(kind: &Value) -> bool {
        let members = kind["fields"].as_array().into_iter().flatten().map(|field| &field["type"]);
        let items = ["elementType", "keyType", "valueType"].into_iter().filter_map(|k| kind.get(k));
        kind == "variant" || members.chain(items).any(has_variant)
    }
    let own = note(schema, "sql.parquet.row.metadata").filter(|text| text.contains("\"variant\""));
    let own: Value = own.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let columns = own["fields"].as_array().into_iter().flatten();
    let variants = columns.filter(|column| has_variant(&column["type"]));
    variants.filter_map(|column| column["name"].as_str().map(String::from)).collect()
}

/// Gives the dates and times of a file in Spark's legacy calendar the values that Spark shows.
pub struct LegacyCalendar {
    /// Whether dates and 64-bit timestamps are in that calendar, and whether INT96 times are.
    dates: bool,
    int96: bool,
    /// Whether the writer's time zone is known to be UTC.
    is_utc: bool,
    /// For each leaf of the columns that are read, whether it is stored as INT96.
    leaves: Vec<bool>,
}

impl LegacyCalendar {
    /// `None` if the file is in the usual calendar. `columns` are the places of those that are read.
    pub fn of(schema: &Schema, stored: &SchemaDescriptor, columns: &[usize]) -> Option<Self> {
        let mut numbers = note(schema, "version")?.split('.').map(|number| number.parse().ok());
        let version: (u32, u32) = (numbers.next()??, numbers.next()??);
        let dates = version < (3, 0) || note(schema, "legacyDateTime").is_some();
        let int96 = version < (3, 1) || note(schema, "legacyINT96").is_some();
        let is_utc = note(schema, "timeZone").is_some_and(|zone| UTC_NAMES.contains(&zone));
        let is_read =
            |leaf: &usize| columns.binary_search(&stored.get_column_root_idx(*leaf)).is_ok();
        let is_int96 = |leaf| stored.column(leaf).physical_type() == Type::INT96;
        let leaves = (0..stored.num_columns()).filter(is_read).map(is_int96).collect();
        (dates || int96).then_some(Self { dates, int96, is_utc, leaves })
    }

    pub fn rebase(&self, batch: &RecordBatch) -> Result<RecordBatch, String> {
        let (mut leaves, mut columns) = (self.leaves.iter().copied(), Vec::new());
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let rebased = self.rebase_array(column, &mut leaves);
            columns.push(rebased.map_err(|problem| format!("{}: {problem}", field.name()))?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(batch.schema(), columns, &options)
            .map_err(|error| error.to_string())
    }

    fn rebase_array(
        &self,
        array: &ArrayRef,
        leaves: &mut dyn Iterator<Item = bool>,
    ) -> Result<ArrayRef, String> {
        let build_error = |error: arrow_schema::ArrowError| error.to_string();
        let data = array.to_data();
        if !data.child_data().is_empty() {
            let mut children = Vec::new();
            for child in data.child_data() {
                children.push(self.rebase_array(&make_array(child.clone()), leaves)?.into_data());
            }
            let rebuilt = data.into_builder().child_data(children).build();
            return rebuilt.map(make_array).map_err(build_error);
        }
        let is_int96 = leaves.next().unwrap_or(false);
        let unit = match array.data_type() {
            DataType::Date32 if self.dates => {
                let rebase = |day: i32| day.saturating_add(shift(day.into()) as i32);
                let days = array.as_primitive::<Date32Type>().unary::<_, Date32Type>(rebase);
                return Ok(make_array(days.into_data()));
            }
            DataType::Timestamp(unit, _) if is_int96 && self.int96 => unit,
            // A timestamp without a zone is newer than the legacy calendar, and never uses it.
            DataType::Timestamp(unit, Some(_)) if !is_int96 && self.dates => unit,
            _ => return Ok(array.clone()),
        };
        let day = match unit {
            TimeUnit::Second => 86_400,
            TimeUnit::Millisecond => 86_400_000,
            TimeUnit::Microsecond => 86_400_000_000,
            TimeUnit::Nanosecond => 86_400_000_000_000,
        };
        let ticks = data.into_builder().data_type(DataType::Int64).build().map_err(build_error)?;
        let rebased = Int64Array::from(ticks).try_unary::<_, Int64Type, _>(|time| {
            match time.div_euclid(day) {
                START_OF_1900.. => Ok(time),
                days if self.is_utc => Ok(time.saturating_add(shift(days) * day)),
                // Before 1900, the two calendars also differ in the offsets of time zones.
                _ => {
                    Err("a time before 1900 is in Spark's legacy Julian calendar, where its value \
                    depends on the writer's time zone; write the table again with Spark's \
                    datetimeRebaseModeInWrite and int96RebaseModeInWrite set to CORRECTED, or \
                    leave the column out")
                }
            }
        })?;
        let times = rebased.into_data().into_builder().data_type(array.data_type().clone()).build();
        times.map(make_array).map_err(build_error)
    }
}

/// How many days to add to `day`, so that its Gregorian date is what its Julian date was.
fn shift(day: i64) -> i64 {
    if day >= FIRST_GREGORIAN_DAY {
        return 0;
    }
    // Years are counted from 1 March, so that a leap day is the last of its year.
    let year = (4 * (day + 719_470) + 3).div_euclid(1461);
    2 - year.div_euclid(100) + year.div_euclid(400)
}
