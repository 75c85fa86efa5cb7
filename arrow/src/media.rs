//! Images, audio and other media. A table has them as Hugging Face does, in structs of `bytes` and
//! `path`. A record has the bytes in the field itself, and the path in a field beside it.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StructArray, make_array, new_null_array};
use arrow_buffer::NullBuffer;
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, FieldRef};
use recshard::internal::Features;

use crate::nested::{self, Column};
use crate::tensor::OPTIONAL;
use crate::{Error, Result, form, to_fields};

/// Whether values of this type are structs of `bytes` and `path`.
pub fn is_media_struct(data_type: &DataType) -> bool {
    use DataType as T;
    let T::Struct(members) = data_type else { return false };
    let member = |name| members.find(name).map(|(_, member)| member.data_type());
    members.len() == 2
        && matches!(member("bytes"), Some(T::Binary | T::LargeBinary | T::BinaryView | T::Null))
        && member("path").is_some_and(|path| path.is_string() || path.is_null())
}

/// How deep the lists of a type nest, and the type inside them.
pub fn inside_lists(data_type: &DataType) -> (usize, &DataType) {
    let Some(item) = form::item_field(data_type) else { return (0, data_type) };
    let (depth, leaf) = inside_lists(item.data_type());
    (depth + 1, leaf)
}

/// Changes the array inside any levels of lists.
fn change_items(
    data: &ArrayData,
    change: &dyn Fn(&ArrayData) -> Result<ArrayData>,
) -> Result<ArrayData> {
    let Some(item) = form::item_field(data.data_type()) else { return change(data) };
    let items = change_items(&data.child_data()[0], change)?;
    nested::with_children(data, vec![nested::retyped(item, items)])
}

/// Splits the media among the members of `structs` into their bytes and their paths. `features` must
/// fit the type of the structs.
pub fn split(structs: &ArrayData, features: &Features) -> Result<ArrayData> {
    let mut members = Vec::new();
    for (field, data) in nested::children(structs) {
        let in_field = |error: Error| error.in_field(field.name());
        let Some(feature) = features.0.get(field.name()) else {
            members.push((field, data));
            continue;
        };
        let changed = match &feature.path_field {
            Some(name) => {
                members.extend(paths(name, &data).map_err(in_field)?);
                change_items(&data, &bytes)
            }
            None if feature.fields.is_empty() => Ok(data),
            None => change_items(&data, &|inner| split(inner, &feature.fields)),
        };
        members.push(nested::retyped(&field, changed.map_err(in_field)?));
    }
    nested::with_children(structs, members)
}

/// The column `name` of the paths in `media`. A record with no path does not get that field.
fn paths(name: &str, media: &ArrayData) -> Result<Option<Column>> {
    let paths = change_items(media, &|structs| Ok(member(structs, "path")?.into_data()))?;
    let field = Field::new(name, paths.data_type().clone(), true);
    let has_any = make_array(paths.clone()).logical_null_count() < paths.len();
    Ok(has_any.then(|| (field.with_metadata([(OPTIONAL.to_owned(), String::new())]).into(), paths)))
}

/// The file that a path names is never opened here, since a table from a stranger could name any.
fn bytes(structs: &ArrayData) -> Result<ArrayData> {
    let (bytes, paths) = (member(structs, "bytes")?, member(structs, "path")?);
    let missing = bytes.logical_nulls();
    let is_missing = |row: &usize| missing.as_ref().is_some_and(|nulls| nulls.is_null(*row));
    let path = |row| to_fields::text(&paths, row).filter(|_| paths.is_valid(row));
    match (0..bytes.len()).filter(is_missing).find_map(path) {
        Some(path) => Err(Error::invalid(format_args!(
            "the table has only the path {path:?}, and not the bytes of that file; load the table \
             with Hugging Face's `datasets` and give it to `recshard.convert`, which reads the \
             files, or leave the column out"
        ))),
        None => Ok(bytes.into_data()),
    }
}

/// A member of structs, which is null wherever they are.
fn member(structs: &ArrayData, name: &str) -> Result<ArrayRef> {
    let structs = make_array(structs.clone());
    let member = structs.as_struct_opt().and_then(|structs| structs.column_by_name(name));
    let member = member.ok_or_else(|| Error::invalid("the batch does not fit its schema"))?;
    if structs.null_count() == 0 || member.data_type().is_null() {
        return Ok(member.clone());
    }
    let nulls = NullBuffer::union(structs.nulls(), member.nulls());
    Ok(make_array(member.to_data().into_builder().nulls(nulls).build().map_err(Error::invalid)?))
}

/// Undoes [`split`], for the columns of a [`BatchBuilder`](crate::BatchBuilder).
pub fn join(structs: &ArrayData, features: &Features) -> Result<ArrayData> {
    let mut members = nested::children(structs);
    let place = |members: &[Column], name: &str| members.iter().position(|m| m.0.name() == name);
    for (name, feature) in &features.0 {
        let Some(own) = place(&members, name) else { continue };
        let (field, data) = members[own].clone();
        let (depth, leaf) = inside_lists(field.data_type());
        let changed = if feature.media_type.is_some() && *leaf == DataType::Binary {
            let paths = feature.path_field.as_ref().and_then(|name| place(&members, name));
            let holds_paths = |place: &usize| {
                inside_lists(members[*place].0.data_type()) == (depth, &DataType::Utf8)
            };
            let paths = paths.filter(holds_paths).map(|place| members.remove(place).1);
            with_paths(&data, paths.as_ref())
        } else if matches!(leaf, DataType::Struct(_)) {
            change_items(&data, &|inner| join(inner, &feature.fields))
        } else {
            continue;
        };
        let changed = nested::retyped(&field, changed.map_err(|error| error.in_field(name))?);
        let own = place(&members, name).expect("only a column of text was removed");
        members[own] = changed;
    }
    nested::with_children(structs, members)
}

fn with_paths(bytes: &ArrayData, paths: Option<&ArrayData>) -> Result<ArrayData> {
    if let Some(item) = form::item_field(bytes.data_type()) {
        if paths.is_some_and(|paths| paths.buffers() != bytes.buffers()) {
            return Err(Error::invalid("its paths are not as many as its items; leave them out"));
        }
        let items = with_paths(&bytes.child_data()[0], paths.map(|lists| &lists.child_data()[0]))?;
        return nested::with_children(bytes, vec![nested::retyped(item, items)]);
    }
    let paths = match paths {
        Some(paths) => make_array(paths.clone()),
        None => new_null_array(&DataType::Utf8, bytes.len()),
    };
    let field = |name, data_type| FieldRef::new(Field::new(name, data_type, true));
    let fields = [field("bytes", DataType::Binary), field("path", DataType::Utf8)];
    let members = vec![make_array(bytes.clone()), paths];
    let structs = StructArray::try_new(fields.into(), members, bytes.nulls().cloned());
    Ok(structs.map_err(Error::invalid)?.into_data())
}
