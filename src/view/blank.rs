//! The same records, but for some that have null in every field. A join gives those for missing keys.

use std::ops::Range;
use std::slice::from_ref;
use std::sync::Arc;

use super::Dataset;
use super::description::Step;
use super::find::{Candidates, Search};
use super::kind::{Structure, Summary, View};
use crate::error::Result;
use crate::format::fields::{MapBuilder, Value};
use crate::pipeline::source::{Locality, Request, Source};
use crate::shard::read::batch::Batch;
use crate::support::index_set::IndexSet;

struct Blank {
    parent: Dataset,
    blanks: Arc<IndexSet>,
    nulls: Vec<u8>,
}

impl Dataset {
    /// `blanks` must be a set of this dataset's indices. Those records get the fields `names`.
    pub(super) fn with_blanks(&self, blanks: Arc<IndexSet>, names: &[String]) -> Result<Self> {
        self.check_depth()?;
        self.require_fields()?;
        let mut nulls = MapBuilder::new();
        names.iter().try_for_each(|name| nulls.insert(name, Value::Null))?;
        let nulls = nulls.finish()?.as_record().to_vec();
        let mut summary =
            Summary::derived(Step::Blank(Arc::clone(&blanks), names.into()), from_ref(self));
        for field in summary.fields.iter_mut().flatten() {
            field.count = field.count.saturating_add(blanks.len());
            field.nulls = field.nulls.saturating_add(blanks.len());
        }
        Ok(Self::from_view(Blank { parent: self.clone(), blanks, nulls }, summary))
    }
}

impl View for Blank {
    fn structure(&self) -> Structure {
        Structure::over(from_ref(&self.parent), Locality::Ascending)
    }

    fn stored_in(&self, number: u64) -> (&Dataset, u64) {
        (&self.parent, number)
    }

    fn made_of(&self, number: u64) -> Result<Vec<(&Dataset, u64)>> {
        Ok(Vec::from_iter((!self.blanks.contains(number)).then_some((&self.parent, number))))
    }

    fn candidates(&self, search: &mut Search) -> Result<Candidates> {
        if search.wants_null {
            return Ok(None);
        }
        self.parent.reduced_to(&[search.field.into()])?.candidates(search)
    }

    fn read(&self, request: &Request, batch: &mut Batch) -> Result<()> {
        let (numbers, mut others) = (request.indices(), Batch::default());
        let kept =
            Vec::from_iter(numbers.iter().copied().filter(|&number| !self.blanks.contains(number)));
        self.parent.read(&request.with_indices(&kept), &mut others)?;
        let mut place = 0;
        for &number in numbers.iter() {
            if kept.get(place) != Some(&number) {
                batch.add_record([&self.nulls[..]])?;
                continue;
            }
            match others.gap_at(place) {
                Some(gap) => batch.add_lost(gap),
                None => batch.add_record([&others[place]])?,
            }
            place += 1;
        }
        Ok(())
    }

    fn shard_ranges(&self) -> Vec<Range<u64>> {
        self.parent.shard_ranges()
    }

    fn chunk_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Range<u64>>> {
        self.parent.chunk_ranges(ranges)
    }
}
