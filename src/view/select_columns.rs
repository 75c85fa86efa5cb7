//! Records with only some of their fields.

use std::ops::Range;

use super::View;
use super::source::{Cost, Source, Structure, Summary};
use crate::error::{Error, Result};
use crate::format::fields::shape::Shape;
use crate::format::hash::Digest;
use crate::shard::read::batch::Batch;

struct SelectColumns {
    parent: View,
    /// Sorted, as the fields of a record are.
    names: Vec<String>,
}

impl View {
    /// The same records with only the fields `names`. The others are stepped over, not decoded,
    /// though a record is still read and checked whole. A part of a [`zip`](Self::zip) that has none
    /// of the fields is not read at all.
    pub fn select_columns(
        &self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self> {
        self.check_depth()?;
        self.select_columns_at_any_depth(names.into_iter().map(Into::into).collect())
    }

    pub(crate) fn select_columns_at_any_depth(&self, mut names: Vec<String>) -> Result<Self> {
        names.sort();
        names.dedup();
        if names.is_empty() {
            return Err(self.refuse("select at least one column"));
        }
        let fields = names.iter().map(|name| Ok(self.field(name)?.cloned()));
        let fields = fields.collect::<Result<Option<Vec<_>>>>()?;
        let arguments = serde_json::json!(names).to_string();
        let summary = Summary::derived("select_columns", std::slice::from_ref(self), &arguments);
        let parent = self.reduced_to(&names)?;
        let summary = Summary { fields, record_size: parent.record_size(), ..summary };
        Ok(Self::of(SelectColumns { parent, names }, summary, None))
    }

    /// A view of the same records that has at least the fields `names`, and may cost less to read.
    pub(crate) fn reduced_to(&self, names: &[String]) -> Result<Self> {
        let key = names.iter().map(|name| Digest::of(name.as_bytes())).sum::<Digest>().0;
        let reduced = self.base.reduced.get_or_make(key, || self.base.source.reduced_to(names))?;
        Ok(match &*reduced {
            Some(reduced) => reduced.narrow(self.slice),
            None => self.clone(),
        })
    }
}

impl Source for SelectColumns {
    fn structure(&self) -> Structure {
        Structure::over([&self.parent])
    }

    fn stored_in(&self, number: u64) -> Option<(&View, u64)> {
        Some((&self.parent, number))
    }

    fn gather(&self, numbers: &[u64], threads: usize, batch: &mut Batch) -> Result<()> {
        let (mut whole, mut shape) = (batch.scratch(), Shape::new(&self.names));
        self.parent.gather(numbers, threads, &mut whole)?;
        for (place, &number) in numbers.iter().enumerate() {
            if let Some(gap) = whole.gap_at(place) {
                batch.add_lost(gap);
                continue;
            }
            let row = shape.read(&whole[place]).map_err(|error| self.blame(error, number))?;
            batch.add_record((0..self.names.len()).filter_map(|place| row.entry(place)))?;
        }
        Ok(())
    }

    fn reduced_to(&self, names: &[String]) -> Result<Option<View>> {
        let has_all = names.iter().all(|name| self.names.binary_search(name).is_ok());
        has_all.then(|| self.parent.reduced_to(names)).transpose()
    }

    fn cost(&self, number: u64) -> Cost {
        self.parent.cost(number)
    }

    fn is_cheap(&self, number: u64) -> bool {
        self.parent.is_cheap(number)
    }

    fn shard_ranges(&self) -> Vec<Range<u64>> {
        self.parent.shard_ranges()
    }

    fn chunk_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Range<u64>>> {
        self.parent.chunk_ranges(ranges)
    }

    fn blame(&self, error: Error, number: u64) -> Error {
        self.parent.blame_index(error, number)
    }
}

#[test]
fn a_view_is_reduced_only_once() {
    use crate::format::fields::{MapBuilder, Value};

    let folder = tempfile::tempdir().unwrap();
    let parts = ["a", "b"].map(|name| {
        let options = crate::WriteOptions::new().encoding(crate::Encoding::Fields).sync(false);
        let (mut writer, mut record) =
            (options.create(folder.path().join(name)).unwrap(), MapBuilder::new());
        record.insert(name, Value::Null).unwrap();
        writer.write(record.finish().unwrap().as_record()).unwrap();
        writer.finish().unwrap();
        crate::Dataset::open(folder.path().join(name)).unwrap().view()
    });
    let filtered = View::zip(parts).unwrap().select(vec![0]).unwrap();
    let [first, again, other] =
        ["a", "a", "b"].map(|name| filtered.reduced_to(&[name.into()]).unwrap());
    assert!(
        first.shares_base(&again) && !first.shares_base(&other) && !first.shares_base(&filtered)
    );
}
