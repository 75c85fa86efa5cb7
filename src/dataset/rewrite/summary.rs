//! The manifest's summary of fields, once some records are gone.
//!
//! Names in maps can be data, so a name that only deleted records had must go. Counts are subtracted.
//! Whether a field is still mixed, or still varies in shape, cannot be told in that way. Then records
//! are read until they show it, and usually those of the rewritten shards do.

use super::plan::{Plan, records_of};
use crate::dataset::read::StoredDataset;
use crate::error::Result;
use crate::format::fields::schema::{Summary, merge};
use crate::format::fields::{Field, Kind};

/// The summary of the records that stay. `seen` is that of those in the rewritten shards.
pub(super) fn remaining_fields(
    dataset: &StoredDataset,
    plan: &Plan,
    mut seen: Option<Vec<Field>>,
) -> Result<Option<Vec<Field>>> {
    let Some(all) = dataset.fields() else { return Ok(None) };
    for place in plan.untouched(dataset) {
        if let (Some(gone), Some(seen)) = (&plan.gone_fields, &seen)
            && let Some(remaining) = subtract(all, gone, seen)
        {
            return Ok(Some(remaining));
        }
        let (mut summary, mut records) = (Summary::new(), records_of(dataset, place));
        while let Some(record) = records.next_record()? {
            dataset.catalog.options.cancel.check()?;
            summary.check_and_observe(record)?;
        }
        seen = merge(seen, summary.finish());
    }
    Ok(seen)
}

/// The summary `all` without the records that are `gone`, or `None` if the remaining records that were
/// `seen` leave a type in doubt.
fn subtract(all: &[Field], gone: &[Field], seen: &[Field]) -> Option<Vec<Field>> {
    let mut remaining = Vec::new();
    for field in all {
        let Some(gone) = named(gone, &field.name) else {
            remaining.push(field.clone());
            continue;
        };
        let (count, nulls) =
            (field.count.checked_sub(gone.count)?, field.nulls.checked_sub(gone.nulls)?);
        let rest = if count == nulls {
            Field { name: field.name.clone(), ..Field::default() }
        } else if gone.kind == Kind::Null {
            field.clone()
        } else {
            with_types_checked(field, gone, named(seen, &field.name))?
        };
        remaining.extend((count > 0).then_some(Field { count, nulls, ..rest }));
    }
    Some(remaining)
}

/// `field` without the entries that are `gone`, if the remaining values still need its type.
fn with_types_checked(field: &Field, gone: &Field, seen: Option<&Field>) -> Option<Field> {
    let may_be_too_wide = match field.kind {
        Kind::Mixed => true,
        Kind::Int => gone.dtype.is_some(),
        _ => field.shape.iter().flatten().any(Option::is_none),
    };
    let has_type =
        |s: &Field| (s.kind, &s.dtype, &s.shape) == (field.kind, &field.dtype, &field.shape);
    let is_certain = match may_be_too_wide {
        true => seen.is_some_and(has_type),
        false => gone.kind == field.kind,
    };
    if !is_certain {
        return None;
    }
    let fields = subtract(&field.fields, &gone.fields, seen.map_or(&[], |seen| &seen.fields))?;
    Some(Field { fields, ..field.clone() })
}

fn named<'a>(fields: &'a [Field], name: &str) -> Option<&'a Field> {
    Some(&fields[fields.binary_search_by(|field| field.name.as_str().cmp(name)).ok()?])
}
