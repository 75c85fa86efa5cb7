//! Tells the parts of one table from different tables that lie in one folder.

use std::collections::BTreeSet;

use super::header::Header;
use crate::error::{Error, Result};
use crate::input::Group;

/// The distinct sets of columns so far, each with the first input of its split that has it.
#[derive(Default)]
pub struct SameTable(Vec<(BTreeSet<String>, usize)>);

impl SameTable {
    /// Fails if the input `index`, which has this header, is not of the table of those before it.
    pub fn check(&mut self, header: &Header, group: &Group, index: usize) -> Result<()> {
        let named = header.names.iter().zip(&header.is_blank).filter(|(_, is_blank)| !**is_blank);
        let (own, mut is_new) = (BTreeSet::from_iter(named.map(|(name, _)| name.clone())), true);
        if own.is_empty() {
            return Ok(());
        }
        for (names, other) in &self.0 {
            let splits = (group.split(index), group.split(*other));
            is_new &= *names != own || splits.0 != splits.1;
            let are_splits = matches!(splits, (Some(ours), Some(theirs)) if ours != theirs);
            if *names != own && !(header.is_named && are_alike(&own, names, are_splits)) {
                let describe = |index, names: &BTreeSet<String>, others| {
                    let name = group.name(index);
                    match names.difference(others).next() {
                        Some(column) => format!("{name}, which has the column {column:?},"),
                        None => name.into(),
                    }
                };
                return Err(Error::usage(format!(
                    "{} and {} seem to be different tables; choose one with --include, or join \
                     them with --unmarked",
                    describe(*other, names, &own),
                    describe(index, &own, names).trim_end_matches(','),
                )));
            }
        }
        self.0.extend(is_new.then_some((own, index)));
        Ok(())
    }
}

/// A part may lack up to half of another's columns. Splits may differ more: a test set has no
/// labels, however many there are, and may have an id of its own.
fn are_alike(ours: &BTreeSet<String>, theirs: &BTreeSet<String>, are_splits: bool) -> bool {
    let shared = ours.intersection(theirs).count();
    let (fewer, more) = (ours.len().min(theirs.len()), ours.len().max(theirs.len()));
    if are_splits { 2 * shared >= fewer } else { shared == fewer && 2 * shared >= more }
}
