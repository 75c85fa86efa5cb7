//! Records with only some of their fields.

use std::ops::Range;
use std::slice::from_ref;

use super::Dataset;
use super::description::Step;
use super::kind::{Structure, Summary, View};
use crate::error::Result;
use crate::format::fields::cells::Cells;
use crate::format::fields::features::Features;
use crate::format::fields::shape::Shape;
use crate::pipeline::source::{Locality, Request, Source};
use crate::shard::read::batch::Batch;

struct SelectColumns {
    parent: Dataset,
    /// Sorted, as the fields of a record are.
    names: Vec<String>,
}

impl Dataset {
    /// Like [`select_columns`](Self::select_columns), but with no limit on how deeply views nest.
    pub(super) fn only_columns(&self, mut names: Vec<String>) -> Result<Self> {
        names.sort();
        names.dedup();
        if names.is_empty() {
            return Err(self.argument_error("select at least one column"));
        }
        let fields = names.iter().map(|name| Ok(self.field(name)?.cloned()));
        let fields = fields.collect::<Result<Option<Vec<_>>>>()?;
        let summary = Summary::derived(Step::SelectColumns(names.clone()), from_ref(self));
        let parent = self.reduced_to(&names)?;
        let summary = Summary { fields, record_size: parent.record_size(), ..summary };
        Ok(Self::from_view(SelectColumns { parent, names }, summary))
    }
}

impl View for SelectColumns {
    fn structure(&self) -> Structure {
        Structure::over(from_ref(&self.parent), Locality::Contiguous)
    }

    fn stored_in(&self, number: u64) -> (&Dataset, u64) {
        (&self.parent, number)
    }

    fn features(&self) -> Result<Features> {
        let mut features = self.parent.features()?.clone();
        features.0.retain(|name, _| self.names.binary_search(name).is_ok());
        Ok(features)
    }

    fn reduced_to(&self, names: &[String]) -> Result<Option<Dataset>> {
        let has_all = names.iter().all(|name| self.names.binary_search(name).is_ok());
        has_all.then(|| self.parent.reduced_to(names)).transpose()
    }

    fn read(&self, request: &Request, batch: &mut Batch) -> Result<()> {
        let (mut whole, mut shape) = (Batch::default(), Shape::new(&self.names));
        self.parent.read(&request.for_parent(), &mut whole)?;
        for (place, &number) in request.indices().iter().enumerate() {
            if let Some(gap) = whole.gap_at(place) {
                batch.add_lost(gap);
                continue;
            }
            let row = shape
                .read(&whole[place])
                .map_err(|error| self.with_record_context(error, number))?;
            batch.add_record((0..self.names.len()).filter_map(|place| row.entry(place)))?;
        }
        Ok(())
    }

    fn read_cells(&self, request: &Request, names: &[String]) -> Result<Option<Vec<Cells>>> {
        match names.iter().all(|name| self.names.binary_search(name).is_ok()) {
            true => self.parent.read_cells(request, names),
            false => Ok(None),
        }
    }

    fn shard_ranges(&self) -> Vec<Range<u64>> {
        self.parent.shard_ranges()
    }

    fn chunk_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Range<u64>>> {
        self.parent.chunk_ranges(ranges)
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
        Dataset::open(folder.path().join(name)).unwrap()
    });
    let filtered = Dataset::zip(parts).unwrap().select(vec![0]).unwrap();
    let [first, again, other] =
        ["a", "a", "b"].map(|name| filtered.reduced_to(&[name.into()]).unwrap());
    assert!(
        first.shares_base(&again) && !first.shares_base(&other) && !first.shares_base(&filtered)
    );
}
