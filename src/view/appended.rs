//! Resumes a state that was saved before an append.
//!
//! After an append, `ds[:n]` has the old records, but another identity and another mean record size,
//! on which some orders depend. So a state that is refused is tried on the same views, made again of
//! the datasets as they were: their first shards. The state's hash does not say how many shards
//! those were, so the likely counts are tried in turn. Only an exact match is accepted.
//!
//! Up to 4,096 combinations are tried, and fewer for large selections and packs.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::slice::from_ref;
use std::sync::Weak;

use super::Dataset;
use super::description::{Description, ListedStep, Recipe, Step};
use super::kind::Summary;
use super::mix::Mix;
use crate::dataset::read::catalog::Catalog;
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::format::hash::Digest;
use crate::format::manifest::Manifest;
use crate::format::names::ShardName;
use crate::pipeline::epoch::Epoch;
use crate::pipeline::plans::options::EpochOptions;
use crate::support::slice::Slice;

/// How many combinations of earlier datasets are tried. Making a selection or a pack again takes
/// time for each record, so those get fewer tries the more records they have.
const MAX_TRIES: u64 = 4096;
const MIN_TRIES: u64 = 8;
const MAX_RECORDS_TRIED: u64 = 1 << 28;

/// Leads from the recipe of a stored dataset to that dataset, without keeping its shards open.
#[derive(Clone, Debug, Default)]
pub(super) struct CatalogLink(pub Weak<Catalog>);

/// The link is no part of what a description says.
impl PartialEq for CatalogLink {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Dataset {
    /// This stored dataset as it was when it had only its first `shards`.
    pub(super) fn before_append(&self, shards: usize) -> Result<Self> {
        let stored = self.whole_stored().filter(|stored| shards <= stored.shards().len());
        let stored = stored.ok_or_else(|| self.argument_error("it never had those shards"))?;
        let shards = &stored.shards()[..shards];
        let len = shards.iter().map(|shard| shard.records).sum::<u64>();
        let bytes = shards.iter().map(|shard| shard.record_bytes).fold(0, u64::saturating_add);
        Ok(Self::from_stored(Summary {
            len,
            identity: Manifest { shards: shards.into(), ..Manifest::default() }.identity(),
            record_size: bytes / len.max(1),
            recipe: Recipe::new(Step::BeforeAppend(shards.len()), from_ref(self)),
            ..Summary::of_stored(stored.clone())
        }))
    }

    /// The epoch that `options` ask for, and the view that it reads if that is not this one.
    pub(super) fn epoch_as_saved(&self, options: &EpochOptions) -> Result<(Epoch, Vec<Self>)> {
        let start = |views: &[Self]| views[0].start_epoch(options, None);
        match start(from_ref(self)) {
            Ok(epoch) => Ok((epoch, Vec::new())),
            Err(error) => search(from_ref(self), options, error, start),
        }
    }

    /// For a loader, which makes many epochs: the same records as they were when the state in
    /// `options` was saved, or `None` if nothing has been appended since.
    #[doc(hidden)]
    pub fn as_saved(&self, options: &EpochOptions) -> Result<Option<Self>> {
        Ok(self.epoch_as_saved(options)?.1.pop())
    }
}

impl Mix {
    /// The epoch that `options` ask for, and the sources that it reads if those are not its own.
    pub(super) fn epoch_as_saved(&self, options: &EpochOptions) -> Result<(Epoch, Vec<Dataset>)> {
        match self.start_epoch(options) {
            Ok(epoch) => Ok((epoch, Vec::new())),
            Err(error) => search(self.sources(), options, error, |sources| {
                self.with_sources(sources)?.start_epoch(options)
            }),
        }
    }

    /// As [`Dataset::as_saved`], for its sources.
    #[doc(hidden)]
    pub fn sources_as_saved(&self, options: &EpochOptions) -> Result<Option<Vec<Dataset>>> {
        Ok(Some(self.epoch_as_saved(options)?.1).filter(|sources| !sources.is_empty()))
    }
}

/// Finds the earlier forms of `views` for which `start` accepts the state in `options`. Otherwise it
/// fails with `refusal`, or with an error that says how far a dataset has grown.
fn search(
    views: &[Dataset],
    options: &EpochOptions,
    refusal: Error,
    start: impl Fn(&[Dataset]) -> Result<Epoch>,
) -> Result<(Epoch, Vec<Dataset>)> {
    if refusal.kind() != ErrorKind::Changed || options.identity.is_none() {
        return Err(refusal);
    }
    let Ok(remaker) = Remaker::new(views, options) else { return Err(refusal) };
    for counts in remaker.combinations(false) {
        options.cancel.check()?;
        let Some(earlier) = remaker.remake_all(views, &counts, false)? else { continue };
        match start(&earlier) {
            Err(error) if error.kind() == ErrorKind::Changed => {}
            epoch => return Ok((epoch?, earlier)),
        }
    }
    for counts in remaker.combinations(true) {
        options.cancel.check()?;
        // A view may well be impossible with fewer records.
        if let Ok(Some(shorter)) = remaker.remake_all(views, &counts, true)
            && start(&shorter).is_ok()
        {
            return Err(remaker.growth_error(&counts).unwrap_or(refusal));
        }
    }
    Err(refusal)
}

/// For each stored dataset that is to be as it was earlier, by its identity, how many shards it had.
type ShardCounts = HashMap<Digest, usize>;

/// Makes views again, of their stored datasets as those were before some appends.
struct Remaker {
    /// `None` for a view that was not opened by a path, and so cannot have been appended to.
    descriptions: Vec<Option<Description>>,
    /// The dataset of each `Open` step, by the places of its description and of the step.
    opened: HashMap<(usize, usize), Dataset>,
    histories: Vec<History>,
    options: OpenOptions,
    max_tries: usize,
}

/// A stored dataset, and where the slices that the views take of it end.
struct History {
    dataset: Dataset,
    slice_ends: BTreeSet<u64>,
}

impl History {
    /// How many shards it may have had, the likeliest first. `None` stands for all of them.
    fn shard_counts(&self, cuts: bool) -> Vec<Option<usize>> {
        let shards = self.dataset.shards();
        let (mut at_slice_end, mut others, mut len) = (Vec::new(), Vec::new(), self.dataset.len());
        for count in (1..shards.len()).rev() {
            len -= shards[count].records;
            let name = ShardName::parse(&shards[count - 1].name);
            if self.slice_ends.contains(&len) {
                at_slice_end.push(Some(count));
            } else if name.is_none_or(|name| name.number + 1 == name.count)
                && (cuts || self.slice_ends.first().is_some_and(|&end| end <= len))
            {
                others.push(Some(count));
            }
        }
        [at_slice_end, vec![None], others].concat()
    }
}

impl Remaker {
    fn new(views: &[Dataset], options: &EpochOptions) -> Result<Self> {
        let descriptions = Vec::from_iter(views.iter().map(|view| view.description().ok()));
        let options = OpenOptions::new().cancel(&options.cancel);
        let (mut opened, mut histories) = (HashMap::new(), Vec::<History>::new());
        let (mut places, mut records) = (HashMap::new(), 0_u64);
        for (view, description) in descriptions.iter().enumerate() {
            let Some(Description { steps, slice }) = description else { continue };
            for (at, ListedStep { step, parents, .. }) in steps.iter().enumerate() {
                match step {
                    Step::Open(arguments) => {
                        opened.insert((view, at), options.revive(step, arguments)?);
                    }
                    Step::Concat | Step::Zip | Step::SelectColumns(_) => {}
                    _ => {
                        records = parents.iter().fold(records, |n, (_, s)| n.saturating_add(s.len))
                    }
                }
            }
            let last = (steps.len() - 1, *slice);
            for (at, slice) in steps.iter().flat_map(|step| &step.parents).chain([&last]) {
                let Some(dataset) = opened.get(&(view, *at)) else { continue };
                let place = *places.entry(dataset.identity()).or_insert_with(|| {
                    let (dataset, slice_ends) = (dataset.clone(), BTreeSet::new());
                    histories.push(History { dataset, slice_ends });
                    histories.len() - 1
                });
                histories[place].slice_ends.insert(slice.range().end);
            }
        }
        let max_tries = (MAX_RECORDS_TRIED / records.max(1)).clamp(MIN_TRIES, MAX_TRIES) as usize;
        Ok(Self { descriptions, opened, histories, options, max_tries })
    }

    /// The combinations to try, the likeliest first. `cuts` says whether slices may lose records.
    fn combinations(&self, cuts: bool) -> Vec<ShardCounts> {
        let choices =
            self.histories.iter().map(|one| (one.dataset.identity(), one.shard_counts(cuts)));
        let choices = Vec::from_iter(choices.filter(|(_, counts)| counts.len() > 1));
        // Each entry has the place of each dataset's choice, and the first place that may still grow.
        let (mut queue, mut found) = (VecDeque::from([(vec![0; choices.len()], 0)]), Vec::new());
        while let Some((places, first)) = queue.pop_front() {
            let chosen = choices.iter().zip(&places);
            found.push(ShardCounts::from_iter(
                chosen.filter_map(|((identity, counts), &at)| Some((*identity, counts[at]?))),
            ));
            for at in (first..places.len()).filter(|&at| places[at] + 1 < choices[at].1.len()) {
                if found.len() + queue.len() < self.max_tries {
                    let mut next = places.clone();
                    next[at] += 1;
                    queue.push_back((next, at));
                }
            }
        }
        found.retain(|counts| !counts.is_empty());
        found
    }

    /// The `views` over the earlier datasets, or `None` if a slice of a view does not fit then.
    /// A slice with appended records loses those if `cuts` is set, and otherwise stays as it is.
    fn remake_all(
        &self,
        views: &[Dataset],
        counts: &ShardCounts,
        cuts: bool,
    ) -> Result<Option<Vec<Dataset>>> {
        let remake = |(view, description): (usize, &Option<Description>)| {
            let Some(Description { steps, slice }) = description else {
                return Ok(Some(views[view].clone()));
            };
            let take = |made: &[Dataset], at: usize, slice: Slice| {
                let whole = &made[at];
                Some(match slice.within(whole.len()) {
                    Some(slice) => whole.narrow(slice),
                    None if cuts => {
                        let kept = slice.indices_of(Vec::from_iter(Some(0..whole.len()))).pop()?;
                        whole.narrow(slice.narrow(Slice::of(kept, 1)))
                    }
                    None => self.opened.get(&(view, at))?.narrow(slice),
                })
            };
            let mut made = Vec::new();
            for (at, ListedStep { step, parents, .. }) in steps.iter().enumerate() {
                let parents = parents.iter().map(|&(at, slice)| take(&made, at, slice));
                let Some(parents) = parents.collect() else { return Ok(None) };
                made.push(match self.opened.get(&(view, at)) {
                    Some(stored) => match counts.get(&stored.identity()) {
                        Some(&count) => stored.before_append(count)?,
                        None => stored.clone(),
                    },
                    None => self.options.apply_step(step, parents)?,
                });
            }
            Ok(take(&made, steps.len() - 1, *slice))
        };
        self.descriptions.iter().enumerate().map(remake).collect()
    }

    /// Names each dataset of which the views take records that it lacked with these `counts`.
    fn growth_error(&self, counts: &ShardCounts) -> Option<Error> {
        let problems = Vec::from_iter(self.histories.iter().filter_map(|history| {
            let dataset = &history.dataset;
            let shards = &dataset.shards()[..*counts.get(&dataset.identity())?];
            let len = shards.iter().map(|shard| shard.records).sum::<u64>();
            (*history.slice_ends.last()? > len).then(|| {
                format!(
                    "{} has grown from {len} to {} records since the epoch's state was saved, so \
                     resume on ds[:{len}] in its place",
                    dataset.name(),
                    dataset.len()
                )
            })
        }));
        let error = Error::new(ErrorKind::Changed, problems.join("; "));
        (!problems.is_empty()).then(|| error.with_remedy("or start the epoch afresh"))
    }
}
