//! Gives each record the fields of the record that has its key in another dataset.
//!
//! The result is made of other views: a zip of the left side with a selection of the right one.

use std::str::FromStr;
use std::sync::Arc;

use super::Dataset;
use super::groups::{Key, Member, for_each_member};
use crate::error::{Error, ErrorKind, Result};
use crate::format::fields::{self, Kind, Value};
use crate::pipeline::source::Source;
use crate::support::buffer::try_with_capacity;
use crate::support::cancel::Cancel;
use crate::support::index_set::Bitmap;

const NO_MATCH: u64 = u64::MAX;
/// A message shows this many characters of a key.
const SHOWN_KEY: usize = 80;

/// What a [join](Dataset::join) does with a record whose key is null, absent, or not on the right side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MissingKey {
    /// The join fails, and names the first such record.
    #[default]
    Error,
    /// The record is left out.
    Drop,
    /// The record has null in each field of the right side.
    Null,
}

/// What a [join](Dataset::join) does with a key that several records of the right side have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RepeatedKey {
    /// The join fails, and names two of them.
    #[default]
    Error,
    /// The first of them counts.
    First,
    /// The last of them counts.
    Last,
}

impl FromStr for MissingKey {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "error" => Ok(Self::Error),
            "drop" => Ok(Self::Drop),
            "null" => Ok(Self::Null),
            _ => Err(Error::argument(format!(
                "missing must be \"error\", \"drop\" or \"null\", not {name:?}"
            ))),
        }
    }
}

impl FromStr for RepeatedKey {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "error" => Ok(Self::Error),
            "first" => Ok(Self::First),
            "last" => Ok(Self::Last),
            _ => Err(Error::argument(format!(
                "repeated must be \"error\", \"first\" or \"last\", not {name:?}"
            ))),
        }
    }
}

/// The settings of [`Dataset::join`].
#[derive(Clone, Debug)]
#[must_use]
pub struct JoinOptions {
    on: Vec<String>,
    missing: MissingKey,
    repeated: RepeatedKey,
    cancel: Cancel,
}

impl JoinOptions {
    /// Joins the records that are equal in these `fields`. A missing or repeated key is an error.
    pub fn on(fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let on = fields.into_iter().map(Into::into).collect();
        Self {
            on,
            missing: MissingKey::default(),
            repeated: RepeatedKey::default(),
            cancel: Cancel::new(),
        }
    }

    /// What to do with a record that finds no other.
    pub fn missing(self, missing: MissingKey) -> Self {
        Self { missing, ..self }
    }

    /// What to do with a key that the right side has more than once.
    pub fn repeated(self, repeated: RepeatedKey) -> Self {
        Self { repeated, ..self }
    }

    /// Lets `cancel` stop the join.
    pub fn cancel(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }
}

pub(super) fn join(left: &Dataset, right: &Dataset, options: &JoinOptions) -> Result<Dataset> {
    let added = added_fields(left, right, &options.on)?;
    let (mut matches, mut unmatched) =
        (find_matches(left, right, options)?, Bitmap::new(left.len())?);
    (0..)
        .zip(&matches)
        .filter(|&(_, &found)| found == NO_MATCH)
        .for_each(|(index, _)| unmatched.insert(index));
    let (unmatched, mut left) = (Arc::new(unmatched.finish()?), left.clone());
    let note = format!("join on {}", options.on.join(", "));
    let first_unmatched = unmatched.iter().next();
    match (first_unmatched, options.missing) {
        (None, _) => {}
        (Some(index), MissingKey::Error) => {
            let (key, count) = (describe_key(&left, index, &options.on)?, unmatched.len());
            let problem = format!(
                "{} has no record with {key}; {count} of {} records have no match",
                right.name(),
                left.len()
            );
            let error = Error::new(ErrorKind::InvalidRecord, problem)
                .with_remedy("give missing \"drop\" or \"null\"");
            return Err(left.with_record_context(error, index));
        }
        (_, MissingKey::Drop) => {
            matches.retain(|&found| found != NO_MATCH);
            left = left.without(Arc::clone(&unmatched))?.with_note(note.clone());
        }
        // A blank is never read. It takes the place of its neighbour, so that an order stays ascending.
        (_, MissingKey::Null) => {
            let mut last = 0;
            for found in &mut matches {
                last = if *found == NO_MATCH { last } else { *found };
                *found = last;
            }
        }
    }
    if added.is_empty() || right.is_empty() {
        return Ok(left);
    }
    let mut others = right.select_columns(&added)?;
    if !matches.iter().copied().eq(0..right.len()) {
        others = others.select(matches)?;
    }
    if first_unmatched.is_some() && options.missing == MissingKey::Null {
        others = others.with_blanks(unmatched, &added)?;
    }
    Ok(Dataset::zip([left, others])?.with_note(note))
}

/// The fields of `right` but for the key. This refuses what would otherwise fail after the scans.
fn added_fields(left: &Dataset, right: &Dataset, on: &[String]) -> Result<Vec<String>> {
    if on.is_empty() {
        return Err(Error::argument("give at least one field to join on"));
    }
    for name in on {
        let family = |kind| if kind == Kind::Float { Kind::Int } else { kind };
        if let (Some(own), Some(other)) = (left.field(name)?, right.field(name)?)
            && family(own.kind) != family(other.kind)
            && ![own.kind, other.kind].iter().any(|kind| matches!(kind, Kind::Mixed | Kind::Null))
        {
            let problem =
                format!("its key {name:?} holds {own}, but that of {} holds {other}", right.name());
            return Err(left.argument_error(problem).with_remedy("give both one type"));
        }
    }
    let fields =
        right.fields().map_or_else(|| right.survey_fields(..), |known| Ok(Some(known.to_vec())))?;
    let fields =
        fields.ok_or_else(|| right.argument_error("it has too many fields to be joined"))?;
    let added = Vec::from_iter(
        fields.into_iter().map(|field| field.name).filter(|name| !on.contains(name)),
    );
    match added.iter().find(|name| matches!(left.field(name), Ok(Some(_)))) {
        Some(name) => Err(right
            .argument_error(format!("the field {name:?} is in {} too", left.name()))
            .with_remedy("leave one out with select_columns")),
        None => Ok(added),
    }
}

/// For each record of `left`, the index of its match in `right`.
fn find_matches(left: &Dataset, right: &Dataset, options: &JoinOptions) -> Result<Vec<u64>> {
    let mut matches = try_with_capacity(left.len() as usize)?;
    matches.resize(left.len() as usize, NO_MATCH);
    let mut found = NO_MATCH;
    // In each group, the records of the right side come first.
    for_each_member(&[right, left], Key::Matching(&options.on), &options.cancel, |member| {
        let Member { starts_group, part, index } = member;
        match options.repeated {
            _ if starts_group => found = if part == 0 { index } else { NO_MATCH },
            _ if part == 1 => matches[index as usize] = found,
            RepeatedKey::First => {}
            RepeatedKey::Last => found = index,
            RepeatedKey::Error => {
                let key = describe_key(right, index, &options.on)?;
                let error = Error::new(
                    ErrorKind::InvalidRecord,
                    format!("records {found} and {index} both have {key}"),
                );
                return Err(error
                    .in_file(right.name())
                    .with_remedy("give repeated \"first\" or \"last\""));
            }
        }
        Ok(())
    })?;
    Ok(matches)
}

/// As in `id = 7`.
fn describe_key(dataset: &Dataset, index: u64, on: &[String]) -> Result<String> {
    let record = dataset.get(index)?;
    let describe = |name: &String| {
        let value = match fields::get(&record, name)?.unwrap_or(Value::Null) {
            Value::Null => "null".into(),
            Value::Int(int) => int.to_string(),
            Value::Float(float) => float.to_string(),
            Value::Text(text) => format!("{text:?}"),
            Value::Bytes(bytes) => format!("b\"{}\"", bytes.escape_ascii()),
            _ => "its value".into(),
        };
        Ok(format!("{name} = {value:.SHOWN_KEY$}"))
    };
    Ok(on.iter().map(describe).collect::<Result<Vec<_>>>()?.join(" and "))
}
