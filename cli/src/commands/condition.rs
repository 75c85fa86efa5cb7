//! The `--where` argument of the commands that choose records by the value of a field.

use recshard::Dataset;
use recshard_convert::internal::{Matches, find_where};

use crate::error::Result;
use crate::{interrupt, text};

/// A message lists this many of the values that matched nothing.
const LISTED_VALUES: usize = 20;

/// `FIELD=VALUE` or `FIELD=@FILE`. The value is read once the field's type is known.
#[derive(Clone)]
pub struct Condition(String);

impl std::str::FromStr for Condition {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.contains('=') {
            true => Ok(Self(text.into())),
            false => {
                Err("expected FIELD=VALUE, or FIELD=@FILE for a file with a value on each line")
            }
        }
    }
}

impl Condition {
    /// The argument as it was given.
    pub fn text(&self) -> &str {
        &self.0
    }

    /// The records that have the value or one of the file's values, and the values that none has.
    pub fn find(&self, dataset: &Dataset) -> Result<Matches> {
        Ok(find_where(dataset, &self.0, &interrupt::cancel())?)
    }
}

/// Says which values matched nothing, if there are any.
pub fn describe_unmatched(Matches { field, unmatched, .. }: &Matches) -> Option<String> {
    let listed = Vec::from_iter(unmatched.iter().take(LISTED_VALUES).map(|v| format!("{v:?}")));
    let more = match unmatched.len() - listed.len() {
        0 => String::new(),
        more => format!(" and {} more", text::number(more as u64)),
    };
    (!listed.is_empty()).then(|| format!("no record has the {field:?} {}{more}", listed.join(", ")))
}
