//! The inside of a [`Dataset`]: what it is a slice of, and how the pipeline reads that.

use std::any::Any;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::Dataset;
use super::kind::{Structure, Summary, View};
use crate::dataset::read::StoredDataset;
use crate::error::{Error, ErrorKind, Gap, Result};
use crate::format::encoding::Encoding;
use crate::format::fields::Field;
use crate::format::fields::cells::Cells;
use crate::format::hash::Digest;
use crate::pipeline::epoch::Epoch;
use crate::pipeline::plans::epoch::EpochPlan;
use crate::pipeline::plans::mix::MixedSources;
use crate::pipeline::plans::options::EpochOptions;
use crate::pipeline::plans::schedule::ScheduleCache;
use crate::pipeline::source::{Cost, Input, Locality, Lookup, Request, Selection, Source};
use crate::shard::read::batch::Batch;
use crate::support::cancel::Cancel;
use crate::support::slice::Slice;
use crate::support::try_cache::TryCache;

/// How deeply views may nest, since a read takes some of the stack for each level. Slices add no
/// level, and neither do most concats of concats or selections of selections.
pub const MAX_VIEW_DEPTH: usize = 500;
/// From this depth on, a new view takes apart the views of its own kind that it is made of.
pub(super) const FLATTENING_DEPTH: usize = 8;

/// What a dataset is a slice of.
pub(super) struct Base {
    kind: Kind,
    summary: Summary,
    structure: Structure,
    /// These two cache results of the view. Without them, the work would double with each level of
    /// views that use one parent twice.
    shard_ranges: OnceBox<Vec<Range<u64>>>,
    reduced: TryCache<Option<Dataset>>,
    schedules: OnceBox<ScheduleCache>,
}

enum Kind {
    Stored(StoredDataset),
    View(Box<dyn View>),
}

impl Dataset {
    fn whole(kind: Kind, structure: Structure, summary: Summary) -> Self {
        let (slice, reduced) = (Slice::of(0..summary.len, 1), TryCache::new(1));
        let base = Base {
            kind,
            structure,
            summary,
            shard_ranges: OnceBox::new(),
            schedules: OnceBox::new(),
            reduced,
        };
        Self { base: Arc::new(base), slice }
    }

    /// All the records of `view`.
    pub(super) fn from_view(view: impl View, summary: Summary) -> Self {
        let structure = view.structure();
        Self::whole(Kind::View(Box::new(view)), structure, summary)
    }

    /// All the records of the stored dataset that `summary` is of.
    pub(super) fn from_stored(summary: Summary) -> Self {
        Self::whole(Kind::Stored(summary.first_dataset.clone()), Structure::default(), summary)
    }

    /// Notes the call that has made this new view, for `inspect` to show once it is saved.
    #[doc(hidden)]
    #[must_use]
    pub fn with_note(self, note: String) -> Self {
        self.summary().recipe.iter().for_each(|recipe| drop(recipe.note.set(note.clone())));
        self
    }

    /// Gives a view that nothing else has yet the name by which messages call it.
    pub(super) fn with_name(mut self, name: String) -> Self {
        if let Some(base) = Arc::get_mut(&mut self.base) {
            base.summary.name = name;
        }
        self
    }

    /// The view that this is a slice of, and `None` for a stored dataset.
    pub(super) fn view(&self) -> Option<&dyn View> {
        if let Kind::View(view) = &self.base.kind { Some(&**view) } else { None }
    }

    /// The view that this is a slice of, if it is of the kind `T`.
    pub(super) fn as_view<T: View>(&self) -> Option<&T> {
        (self.view()? as &dyn Any).downcast_ref()
    }

    /// The stored dataset that this is all of or a slice of, and `None` for a view.
    #[inline]
    pub(super) fn stored(&self) -> Option<&StoredDataset> {
        if let Kind::Stored(stored) = &self.base.kind { Some(stored) } else { None }
    }

    /// The innermost dataset that has the record at `index` unchanged, and its index there.
    pub(super) fn innermost(&self, index: u64) -> (&Self, u64) {
        let Some(view) = self.view().filter(|view| view.keeps_records()) else {
            return (self, index);
        };
        let (parent, index) = view.stored_in(self.slice.at(index));
        parent.innermost(index)
    }

    /// A view of the same records that has at least the fields `names`, and may cost less to read.
    pub(super) fn reduced_to(&self, names: &[String]) -> Result<Self> {
        let Some(view) = self.view() else { return Ok(self.clone()) };
        let key = names.iter().map(|name| Digest::of(name.as_bytes())).sum::<Digest>().0;
        Ok(match &*self.base.reduced.get_or_make(key, || view.reduced_to(names))? {
            Some(reduced) => reduced.narrow(self.slice),
            None => self.clone(),
        })
    }

    /// The stored dataset, if this has all of its records.
    pub(super) fn whole_stored(&self) -> Option<&StoredDataset> {
        self.stored().filter(|stored| stored.len() == self.len())
    }

    /// The summary of all that this is a slice of.
    pub(super) fn summary(&self) -> &Summary {
        &self.base.summary
    }

    pub(super) fn structure(&self) -> Structure {
        let own = if self.slice.step == 1 { Locality::Contiguous } else { Locality::Ascending };
        Structure { locality: own.max(self.base.structure.locality), ..self.base.structure }
    }

    pub(super) fn is_whole(&self) -> bool {
        self.len() == self.summary().len && self.slice.step == 1
    }

    pub(super) fn shares_base(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.base, &other.base)
    }

    /// The records at the indices that `inner` lists.
    pub(super) fn narrow(&self, inner: Slice) -> Self {
        Self { slice: self.slice.narrow(inner), ..self.clone() }
    }

    /// The records as the pipeline takes them.
    pub(super) fn input(&self) -> Input {
        let Summary { policy, record_size, ref open_ends, .. } = *self.summary();
        Input {
            source: Arc::new(self.clone()),
            len: self.len(),
            record_size,
            locality: self.structure().locality,
            policy,
            checks: policy.scan_checks(),
            is_whole_dataset: self.whole_stored().is_some(),
            open_ends: open_ends.clone(),
        }
    }

    /// An epoch of these records, or of a mix whose sources they are in turn.
    pub(super) fn start_epoch(
        &self,
        options: &EpochOptions,
        mix: Option<(MixedSources, &[Self])>,
    ) -> Result<Epoch> {
        let asked = options.range.clone().unwrap_or(0..self.len());
        let records = self.slice(asked.clone())?.step_by(options.step)?;
        // Saved states hold the bounds of an unsliced dataset as they were given.
        let (range, step) = match self.is_whole() {
            true => (asked.clone(), options.step),
            false => (records.slice.range(), records.slice.step),
        };
        let reading = format!("{} {range:?} {step} {}", self.summary().identity, options.shuffle);
        let (mix, sources) = mix.unzip();
        if let Some(index) = options.exclude.last().filter(|&&index| index >= self.len()) {
            return Err(self.out_of_range(&format!("exclude names record {index}")));
        }
        let plan = options.batches.as_ref();
        let by_length =
            options.by_length.as_ref().map(|(field, _)| field).or_else(|| plan?.by_length.as_ref());
        for source in sources.unwrap_or(std::slice::from_ref(&records)) {
            by_length.map_or(Ok(()), |field| source.require_sizes(field))?;
            plan.and_then(|plan| plan.bucket.as_ref())
                .map_or(Ok(()), |field| source.require_buckets(field))?;
        }
        let plan = EpochPlan {
            name: self.name().into(),
            encoding: self.encoding(),
            fields: self.fields().map(Arc::from),
            indices: Slice::of(asked, options.step),
            numbers: records.slice,
            identity: Some(Digest::of(reading.as_bytes())),
            mix,
            lookup: Some(Arc::new(records.clone())),
            options: options.clone(),
            ..EpochPlan::in_order(records.input())
        };
        let plan = plan.checked()?;
        Epoch::new(plan)
    }

    /// See [`split`](Self::split). The step must be 1.
    pub(super) fn split_between_chunks(
        &self,
        range: Range<u64>,
        parts: usize,
    ) -> Result<Vec<Range<u64>>> {
        let (Range { start, end }, len) = (range.clone(), u128::from(range.end - range.start));
        let parts = (parts as u128).min(len);
        let mut cuts = Vec::from_iter((1..parts).map(|part| start + (len * part / parts) as u64));
        let shards = self.shard_ranges();
        let mut cut_shards = Vec::from_iter(cuts.iter().filter_map(|&cut| around(&shards, cut)));
        cut_shards.dedup();
        let chunks = self.chunk_ranges(&cut_shards)?;
        for cut in &mut cuts {
            if let Some(chunk) = around(&chunks, *cut) {
                let is_start_nearer = *cut - chunk.start <= chunk.end - *cut;
                *cut = if is_start_nearer { chunk.start } else { chunk.end }.clamp(start, end);
            }
        }
        let starts = [start].into_iter().chain(cuts.iter().copied());
        let ranges = starts.zip(cuts.iter().copied().chain([end])).map(|(from, to)| from..to);
        Ok(ranges.filter(|range| !range.is_empty()).collect())
    }

    /// The bounds as a range of indices, which must lie within the dataset.
    pub(super) fn resolve(&self, range: impl RangeBounds<u64>) -> Result<Range<u64>> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len(),
        };
        if start > end || end > self.len() {
            return Err(self.out_of_range(&format!("there is no range {start}..{end}")));
        }
        Ok(start..end)
    }

    #[cold]
    pub(super) fn out_of_range(&self, problem: &str) -> Error {
        let message = format!("{problem}: the dataset has {} records", self.len());
        Error::new(ErrorKind::OutOfRange, message).in_file(self.name())
    }

    /// An error about an argument, which names this dataset.
    pub(super) fn argument_error(&self, problem: impl Into<String>) -> Error {
        Error::argument(problem).in_file(self.name())
    }

    /// Fails if no further view may be made of this one.
    pub(super) fn check_depth(&self) -> Result<()> {
        if self.structure().depth < MAX_VIEW_DEPTH {
            return Ok(());
        }
        let remedy = "give `concat` or `zip` all the parts at once, combine the indices of \
                      selections, or store the view as a dataset";
        let problem = format!("views may nest at most {MAX_VIEW_DEPTH} deep");
        Err(self.argument_error(problem).with_remedy(remedy))
    }

    /// The summary of the field `name`, or `None` if no manifest sums up the fields.
    pub(super) fn field(&self, name: &str) -> Result<Option<&Field>> {
        self.require_fields()?;
        let Some(fields) = self.fields().filter(|_| !self.is_empty()) else { return Ok(None) };
        match fields.binary_search_by(|field| field.name.as_str().cmp(name)) {
            Ok(place) => Ok(Some(&fields[place])),
            Err(_) => Err(self.argument_error(format!("there is no field {name:?}"))),
        }
    }

    pub(super) fn require_fields(&self) -> Result<()> {
        match self.encoding() {
            Encoding::Fields => Ok(()),
            other => Err(self
                .argument_error(format!("{other} records have no fields"))
                .with_remedy("write them as dicts")),
        }
    }

    /// Gives `read` the request with numbers in place of the slice's indices.
    fn with_numbers<T>(&self, request: &Request, read: impl FnOnce(&Request) -> T) -> T {
        match &request.records {
            _ if self.is_whole() => read(request),
            Selection::Range(range) if self.slice.step == 1 => {
                read(&request.with_range(self.numbers(range)))
            }
            _ => {
                let numbers = Vec::from_iter(request.indices().iter().map(|&at| self.slice.at(at)));
                read(&request.with_indices(&numbers))
            }
        }
    }

    /// The `ranges`, reversed if the slice goes backwards.
    fn in_direction(&self, mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
        if self.slice.step < 0 {
            ranges.reverse();
        }
        ranges
    }

    /// The numbers, in the view, that lie from the first to the last of these indices.
    fn numbers(&self, indices: &Range<u64>) -> Range<u64> {
        self.slice.narrow(Slice::of(indices.clone(), 1)).range()
    }
}

/// The one of the ascending `ranges` that has records on both sides of `cut`.
fn around(ranges: &[Range<u64>], cut: u64) -> Option<Range<u64>> {
    let next = ranges.get(ranges.partition_point(|range| range.end <= cut))?;
    (next.start < cut).then(|| next.clone())
}

impl Lookup for Dataset {
    fn lengths(&self, field: &str, indices: &[u64], cancel: &Cancel) -> Result<Vec<f64>> {
        self.sizes_at(field, indices, cancel)
    }

    fn buckets(&self, field: &str, indices: &[u64], cancel: &Cancel) -> Result<Vec<u64>> {
        self.buckets_at(field, indices, cancel)
    }

    fn schedules(&self) -> &ScheduleCache {
        self.base.schedules.get_or_init(Box::default)
    }
}

/// Each method turns the slice's indices into numbers, and asks the view or the stored dataset.
impl Source for Dataset {
    fn read(&self, request: &Request, batch: &mut Batch) -> Result<()> {
        batch.buffer.limit = request.byte_limit;
        let read = self.with_numbers(request, |request| match &self.base.kind {
            Kind::Stored(stored) => stored.read(request, batch),
            Kind::View(view) => view.read(request, batch),
        });
        batch.buffer.limit = None;
        read
    }

    fn read_cells(&self, request: &Request, names: &[String]) -> Result<Option<Vec<Cells>>> {
        self.with_numbers(request, |request| match &self.base.kind {
            Kind::Stored(stored) => stored.read_cells(request, names),
            Kind::View(view) => view.read_cells(request, names),
        })
    }

    #[inline]
    fn cost(&self, index: u64) -> Cost {
        match &self.base.kind {
            Kind::Stored(stored) => stored.cost(self.slice.at(index)),
            Kind::View(view) => view.cost(self.slice.at(index)),
        }
    }

    fn is_cheap(&self, index: u64) -> bool {
        match &self.base.kind {
            Kind::Stored(stored) => stored.is_cheap(self.slice.at(index)),
            Kind::View(view) => view.is_cheap(self.slice.at(index)),
        }
    }

    fn shard_ranges(&self) -> Vec<Range<u64>> {
        let all = self.base.shard_ranges.get_or_init(|| match &self.base.kind {
            Kind::Stored(stored) => stored.shard_ranges().into(),
            Kind::View(view) => view.shard_ranges().into(),
        });
        let Range { start, end } = self.slice.range();
        let from_start = &all[all.partition_point(|range| range.end <= start)..];
        let entered = &from_start[..from_start.partition_point(|range| range.start < end)];
        self.in_direction(self.slice.indices_of(entered.to_vec()))
    }

    fn chunk_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Range<u64>>> {
        // Going backwards through the ranges, and then through the result, keeps their order.
        let numbers = self.in_direction(ranges.iter().map(|range| self.numbers(range)).collect());
        let chunks = match &self.base.kind {
            Kind::Stored(stored) => stored.chunk_ranges(&numbers)?,
            Kind::View(view) => view.chunk_ranges(&numbers)?,
        };
        Ok(self.in_direction(self.slice.indices_of(chunks)))
    }

    fn with_record_context(&self, error: Error, index: u64) -> Error {
        match &self.base.kind {
            Kind::Stored(stored) => stored.with_record_context(error, self.slice.at(index)),
            Kind::View(view) => view.with_record_context(error, self.slice.at(index)),
        }
    }

    fn chunk_size(&self) -> u64 {
        self.base.structure.chunk_size
    }

    fn known_gap(&self, chunk: &Range<u64>) -> Option<Gap> {
        self.stored()?.known_gap(&self.numbers(chunk))
    }

    fn check_border(&self, index: u64) -> Result<Vec<Gap>> {
        let Some(stored) = self.stored() else {
            // In a view, a shard of unknown length has no place, so it counts from the start.
            return Ok(if index == 0 { self.summary().open_ends.clone() } else { Vec::new() });
        };
        // What follows a slice is no part of it, unless the stored records end there too.
        let number = self.slice.at(index);
        let is_beyond = index == self.len() && number < stored.len();
        if is_beyond { Ok(Vec::new()) } else { stored.check_border(number) }
    }
}
