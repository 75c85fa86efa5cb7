//! Takes nested arrays apart and puts them together again, for code that changes what is inside them.

use arrow_array::{Array, RecordBatch, StructArray};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, FieldRef, UnionFields};

use crate::{Error, Result};

/// An array with the field that describes it.
pub type Column = (FieldRef, ArrayData);

/// The fields of the arrays inside an array of this type.
pub fn child_fields(data_type: &DataType) -> Vec<FieldRef> {
    use DataType as T;
    match data_type {
        T::List(item)
        | T::LargeList(item)
        | T::ListView(item)
        | T::LargeListView(item)
        | T::FixedSizeList(item, _)
        | T::Map(item, _) => vec![item.clone()],
        T::Struct(members) => members.to_vec(),
        T::Union(members, _) => members.iter().map(|(_, member)| member.clone()).collect(),
        T::RunEndEncoded(ends, values) => vec![ends.clone(), values.clone()],
        T::Dictionary(_, values) => vec![Field::new("values", (**values).clone(), true).into()],
        _ => Vec::new(),
    }
}

pub fn children(data: &ArrayData) -> Vec<Column> {
    child_fields(data.data_type()).into_iter().zip(data.child_data().iter().cloned()).collect()
}

/// `data` with other arrays inside it. Only a struct may get more or fewer than it had.
pub fn with_children(data: &ArrayData, children: Vec<Column>) -> Result<ArrayData> {
    use DataType as T;
    let (fields, arrays): (Vec<_>, Vec<_>) = children.into_iter().unzip();
    let first = || fields[0].clone();
    let data_type = match data.data_type() {
        T::List(_) => T::List(first()),
        T::LargeList(_) => T::LargeList(first()),
        T::ListView(_) => T::ListView(first()),
        T::LargeListView(_) => T::LargeListView(first()),
        T::FixedSizeList(_, length) => T::FixedSizeList(first(), *length),
        T::Map(_, sorted) => T::Map(first(), *sorted),
        T::Struct(_) => T::Struct(fields.into()),
        T::Union(members, mode) => {
            T::Union(UnionFields::from_iter(members.iter().map(|(id, _)| id).zip(fields)), *mode)
        }
        T::RunEndEncoded(..) => T::RunEndEncoded(first(), fields[1].clone()),
        T::Dictionary(keys, _) => T::Dictionary(keys.clone(), first().data_type().clone().into()),
        other => other.clone(),
    };
    let builder = data.clone().into_builder().data_type(data_type).child_data(arrays);
    builder.build().map_err(Error::invalid)
}

/// `data` as a column with the name and the metadata of `field`.
pub fn retyped(field: &Field, data: ArrayData) -> Column {
    let nullable = field.is_nullable() || data.null_count() > 0;
    (field.clone().with_data_type(data.data_type().clone()).with_nullable(nullable).into(), data)
}

/// Changes a batch as one array of structs.
pub fn change_batch(
    batch: RecordBatch,
    change: impl FnOnce(&ArrayData) -> Result<ArrayData>,
) -> Result<RecordBatch> {
    Ok(StructArray::from(change(&StructArray::from(batch).into_data())?).into())
}
