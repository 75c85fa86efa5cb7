//! What a reader learns about its input, besides the records.

use std::collections::BTreeMap;

use recshard::Digest;
use recshard::internal::{Feature, Features};

use super::sink::Sink;

/// One thing that a reader tells its [`Sink`]. A sink that wraps another passes on those that it
/// has no use for.
#[derive(Clone, Debug)]
pub enum Report {
    /// What follows comes from the input of this name.
    Enter(String),
    /// What follows comes from the input at this place of the plan.
    Place(usize),
    /// What the input was taken for, such as `csv (gzip)`, for the one-line summary.
    Detected(String),
    /// Something about the input that the user should know, but that loses no record.
    Warning(String),
    /// The order of a table's columns, which records sorted by name do not keep.
    Columns(Vec<String>),
    /// A note to store with the dataset. It counts only before the first record.
    Note(String, Vec<u8>),
    /// The notes of a dataset that is read, and its digest if that is known.
    Dataset(BTreeMap<String, Vec<u8>>, Option<Digest>),
}

impl dyn Sink + '_ {
    pub(crate) fn enter(&mut self, name: &str) {
        self.report(Report::Enter(name.into()));
    }

    pub(crate) fn detected(&mut self, description: &str) {
        self.report(Report::Detected(description.into()));
    }

    pub(crate) fn warn(&mut self, message: &str) {
        self.report(Report::Warning(message.into()));
    }

    /// Tells the class names and the media types of the fields.
    pub(crate) fn note_features(&mut self, features: &Features) {
        if !features.is_empty() {
            self.report(Report::Note(Features::KEY.into(), features.to_json().into()));
        }
    }

    /// Tells which class each integer in `field` stands for.
    pub(crate) fn note_classes(&mut self, field: &str, classes: &[(String, u64)]) {
        let feature = Feature::of_classes(classes.iter().cloned());
        self.note_features(&Features([(field.into(), feature)].into()));
    }

    pub(crate) fn note_columns(&mut self, names: &[&str]) {
        self.report(Report::Columns(names.iter().map(|&name| name.into()).collect()));
    }
}
