//! Parquet has no times in seconds, so they become milliseconds on the way to a file. A stream that
//! is stored directly gets the same treatment, and so the same digest.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Time32MillisecondType, Time32SecondType, TimestampMillisecondType, TimestampSecondType,
};
use arrow_array::{Array, RecordBatch, StructArray, make_array};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, FieldRef, Schema, TimeUnit};

/// The schema of what [`batch_without_seconds`] returns.
pub fn schema_without_seconds(schema: &Schema) -> Schema {
    let fields = Vec::from_iter(schema.fields().iter().map(new_field));
    Schema::new_with_metadata(fields, schema.metadata().clone())
}

/// The batch with each timestamp and time of day that counts seconds in milliseconds, at any depth.
pub fn batch_without_seconds(batch: RecordBatch) -> recshard::Result<RecordBatch> {
    let rows = convert(&StructArray::from(batch).into_data()).map_err(crate::Error::invalid);
    Ok(StructArray::from(rows.map_err(|error| error.about("column"))?).into())
}

fn new_field(field: &FieldRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(new_type(field.data_type())))
}

fn new_type(old: &DataType) -> DataType {
    use DataType as T;
    match old {
        T::Timestamp(TimeUnit::Second, zone) => T::Timestamp(TimeUnit::Millisecond, zone.clone()),
        T::Time32(TimeUnit::Second) => T::Time32(TimeUnit::Millisecond),
        T::List(item) => T::List(new_field(item)),
        T::LargeList(item) => T::LargeList(new_field(item)),
        T::ListView(item) => T::ListView(new_field(item)),
        T::LargeListView(item) => T::LargeListView(new_field(item)),
        T::FixedSizeList(item, length) => T::FixedSizeList(new_field(item), *length),
        T::Map(entries, sorted) => T::Map(new_field(entries), *sorted),
        T::Struct(members) => T::Struct(members.iter().map(new_field).collect()),
        T::Dictionary(keys, values) => T::Dictionary(keys.clone(), new_type(values).into()),
        T::RunEndEncoded(ends, values) => T::RunEndEncoded(ends.clone(), new_field(values)),
        other => other.clone(),
    }
}

fn convert(data: &ArrayData) -> Result<ArrayData, ArrowError> {
    let data_type = new_type(data.data_type());
    if data_type == *data.data_type() {
        return Ok(data.clone());
    }
    let too_far = || ArrowError::ArithmeticOverflow("a time does not fit as milliseconds".into());
    let array = make_array(data.clone());
    let converted = match data_type {
        DataType::Timestamp(..) => array
            .as_primitive::<TimestampSecondType>()
            .try_unary::<_, TimestampMillisecondType, _>(|s| {
                s.checked_mul(1000).ok_or_else(too_far)
            })?
            .into_data()
            .into_builder(),
        DataType::Time32(_) => array
            .as_primitive::<Time32SecondType>()
            .try_unary::<_, Time32MillisecondType, _>(|s| s.checked_mul(1000).ok_or_else(too_far))?
            .into_data()
            .into_builder(),
        _ => {
            let children = data.child_data().iter().map(convert).collect::<Result<_, _>>()?;
            data.clone().into_builder().child_data(children)
        }
    };
    converted.data_type(data_type).build()
}
