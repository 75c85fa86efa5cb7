//! The settings of a pack, and the checked arguments that they become.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Dataset;
use super::description::Step;
use crate::error::{Error, Result};
use crate::support::cancel::Cancel;

/// The field that holds the targets of a loss, unless another is named.
const LABELS: &str = "labels";
/// The label that PyTorch and `transformers` leave out of a loss.
const IGNORED_LABEL: i128 = -100;

/// What a pack of [whole](PackOptions::whole) documents does with one that is longer than a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Overlong {
    /// Making the pack fails, and names the document.
    #[default]
    Error,
    /// The document's first tokens fill one record, and the rest is left out.
    Truncate,
    /// The document is cut into pieces of the record's length, and each counts as a document.
    Split,
    /// The document is left out.
    Drop,
}

impl Overlong {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Truncate => "truncate",
            Self::Split => "split",
            Self::Drop => "drop",
        }
    }
}

impl FromStr for Overlong {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let all = [Self::Error, Self::Truncate, Self::Split, Self::Drop];
        all.into_iter().find(|rule| rule.name() == name).ok_or_else(|| {
            Error::argument(format!(
                "overlong must be \"error\", \"truncate\", \"split\" or \"drop\", not {name:?}"
            ))
        })
    }
}

/// A token for all the fields, and tokens for single ones.
#[derive(Clone, Debug, Default)]
struct Tokens {
    common: Option<i128>,
    by_field: BTreeMap<String, i128>,
}

impl Tokens {
    fn is_given(&self) -> bool {
        self.common.is_some() || !self.by_field.is_empty()
    }

    fn of(&self, field: &str) -> Option<i128> {
        self.by_field.get(field).copied().or(self.common)
    }
}

#[derive(Clone, Debug, Default)]
enum Labels {
    #[default]
    Usual,
    Named(String),
    Absent,
}

/// The settings of [`Dataset::pack`] and [`Dataset::pack_fields`]. By default the documents are
/// joined with no separator and cut anywhere, and no field is added.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PackOptions {
    separators: Tokens,
    pads: Tokens,
    segments: bool,
    positions: bool,
    whole: bool,
    overlong: Overlong,
    labels: Labels,
    pub(super) cancel: Cancel,
}

impl PackOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts this token after each document, in every field. It must fit the type of the tokens.
    pub fn separator(mut self, token: impl Into<i128>) -> Self {
        self.separators.common = Some(token.into());
        self
    }

    /// Gives `field` a [`separator`](Self::separator) of its own. All the fields then need one.
    pub fn separator_for(mut self, field: impl Into<String>, token: impl Into<i128>) -> Self {
        self.separators.by_field.insert(field.into(), token.into());
        self
    }

    /// Adds the field `segments`, an array of `i4` that numbers each record's documents from 0.
    /// It is -1 in padding.
    pub fn segments(self, segments: bool) -> Self {
        Self { segments, ..self }
    }

    /// Adds the field `positions`, an array of `i4` that counts from 0 in each of a record's
    /// documents, and again in its padding.
    pub fn positions(self, positions: bool) -> Self {
        Self { positions, ..self }
    }

    /// Cuts no document that fits a record. Each record gets the neighbouring documents that fill
    /// it best, and is then padded.
    pub fn whole(self, whole: bool) -> Self {
        Self { whole, ..self }
    }

    /// What to do with a document that is too long to stay [`whole`](Self::whole).
    pub fn overlong(self, overlong: Overlong) -> Self {
        Self { overlong, ..self }
    }

    /// Pads records of [`whole`](Self::whole) documents with this token instead of 0, in every
    /// field but the [`labels`](Self::labels).
    pub fn pad(mut self, token: impl Into<i128>) -> Self {
        self.pads.common = Some(token.into());
        self
    }

    /// Pads `field` with this token.
    pub fn pad_for(mut self, field: impl Into<String>, token: impl Into<i128>) -> Self {
        self.pads.by_field.insert(field.into(), token.into());
        self
    }

    /// Names the field that has the targets of a loss, or `None` if no field has. By default, that
    /// is the field `labels` of a pack that is `whole` or has `positions`.
    ///
    /// A model predicts each label from the tokens before it, and before a document's first label
    /// comes another document. So the first label becomes -100, which a loss ignores, and so does
    /// the padding. A negative [`pad_for`](Self::pad_for) this field takes the place of -100.
    pub fn labels(self, field: Option<&str>) -> Self {
        Self { labels: field.map_or(Labels::Absent, |name| Labels::Named(name.into())), ..self }
    }

    /// Lets `cancel` stop the scan and the planning that making the view may need.
    pub fn cancel(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }

    /// The arguments of a pack of `view`. Fails if they contradict each other.
    pub(super) fn arguments(
        &self,
        view: &Dataset,
        names: &[String],
        length: u64,
    ) -> Result<PackArguments> {
        let refuse = |problem: String| Err(view.argument_error(problem));
        let labels = match &self.labels {
            Labels::Named(name) => Some(name.as_str()),
            Labels::Usual if self.whole || self.positions => Some(LABELS),
            Labels::Usual | Labels::Absent => None,
        };
        let mut named = Vec::from_iter(self.pads.by_field.keys().map(|name| ("pad", name)));
        named.extend(self.separators.by_field.keys().map(|name| ("separator", name)));
        if let Labels::Named(name) = &self.labels {
            named.push(("labels", name));
        }
        if let Some((argument, name)) = named.into_iter().find(|(_, name)| !names.contains(name)) {
            return refuse(format!("{argument} names the field {name:?}, which is not packed"));
        } else if !self.whole && self.pads.is_given() {
            return refuse("pad needs `whole`, since other packs have no padding".into());
        } else if !self.whole && self.overlong != Overlong::Error {
            return refuse("overlong needs `whole`, since other packs cut any document".into());
        }
        let mut fields = Vec::new();
        for (at, name) in names.iter().enumerate() {
            let separator = self.separators.of(name);
            if names[..at].contains(name) {
                return refuse(format!("the field {name:?} is given twice"));
            } else if separator.is_none() && self.separators.is_given() {
                return refuse(format!("separator has no token for the field {name:?}"));
            }
            let own_pad = self.pads.by_field.get(name).copied();
            let ignored = own_pad.filter(|&pad| pad < 0).unwrap_or(IGNORED_LABEL);
            let first = (labels == Some(name.as_str())).then_some(ignored);
            let pad = own_pad.or(first).or(self.pads.common).unwrap_or(0);
            fields.push(PackedField { name: name.clone(), separator, pad, first });
        }
        let Self { segments, positions, .. } = *self;
        let whole = self.whole.then_some(self.overlong);
        Ok(PackArguments { fields, length, segments, positions, whole })
    }
}

/// All that decides the records of a pack, besides its documents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PackArguments {
    /// The lengths of the first decide where the documents go.
    pub fields: Vec<PackedField>,
    pub length: u64,
    pub segments: bool,
    pub positions: bool,
    /// Set if documents stay whole.
    pub whole: Option<Overlong>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct PackedField {
    pub name: String,
    pub separator: Option<i128>,
    pub pad: i128,
    /// For labels, what replaces the first of each document.
    pub first: Option<i128>,
}

impl PackArguments {
    pub(super) fn into_step(self) -> Step {
        let Self { length, segments, positions, whole, .. } = self;
        match &self.fields[..] {
            [PackedField { name, separator, first: None, .. }] if !positions && whole.is_none() => {
                Step::Pack { field: name.clone(), length, separator: *separator, segments }
            }
            _ => Step::PackFields(self.into()),
        }
    }

    /// The arguments as an identity hashes them. Saved states hold that, so this must never change.
    pub(super) fn spelling(&self) -> String {
        let Self { fields, length, segments, positions, whole } = self;
        let token = |token: Option<i128>| token.map_or("none".into(), |token| token.to_string());
        let fields = fields.iter().map(|PackedField { name, separator, pad, first }| {
            format!(" {} {pad} {} {} {name}", token(*separator), token(*first), name.len())
        });
        let whole = whole.map_or("joined", Overlong::name);
        format!("{whole} {length} {segments} {positions}{}", String::from_iter(fields))
    }
}
