//! Counts the entries of an archive or a folder that do not become records.

use std::collections::BTreeMap;

use super::sink::Sink;
use crate::text;

/// For each kind of entry, how many there were and the first one's name.
#[derive(Debug, Default)]
pub struct LeftOut(BTreeMap<&'static str, (u64, String)>);

impl LeftOut {
    /// Counts one entry. `kind` must be a noun whose plural adds an s.
    pub fn add(&mut self, kind: &'static str, name: &str) {
        self.0.entry(kind).or_insert_with(|| (0, name.into())).0 += 1;
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn report(&self, sink: &mut dyn Sink) {
        if let Some(text) = self.describe() {
            sink.warn(&text);
        }
    }

    /// Says what was left out, if anything was.
    pub fn describe(&self) -> Option<String> {
        (!self.is_empty()).then(|| format!("left out {}", Vec::from_iter(self.kinds()).join(", ")))
    }

    /// The count and the first name of each kind, as in `2 markers (_SUCCESS, …)`.
    pub fn kinds(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(kind, (count, first))| {
            format!(
                "{} ({first}{})",
                text::count(*count, kind),
                if *count > 1 { ", …" } else { "" }
            )
        })
    }
}
