//! Several views, drawn from in given shares.

use super::epoch::Epoch;
use super::options::EpochOptions;
use crate::error::{Error, Result};
use crate::format::MAX_NUMBER;
use crate::format::hash::Digest;
use crate::order::weights::{MAX_SOURCES, Phase, Weights};
use crate::support::range_index::RangeIndex;
use crate::view::View;

/// An order that takes records from several sources in given shares.
///
/// Each source is shuffled in itself, and starts again in a new order once all its records have
/// come. A saved state is accepted by any mix that has the same records before the state's
/// `start`, so a run can change its later weights, add a source or grow longer when it resumes.
///
/// ```
/// use recshard::{Dataset, EpochOptions, Mix};
/// # let folder = tempfile::tempdir()?;
/// # let write = |name: &str| {
/// #     let mut writer = recshard::Writer::create(folder.path().join(name))?;
/// #     for _ in 0..10 { writer.write(name)?; }
/// #     writer.finish()?;
/// #     Dataset::open(folder.path().join(name))
/// # };
/// # let (web, code) = (write("web")?, write("code")?);
///
/// let mix = Mix::new([web.view(), code.view()])?
///     .weights(0, &[3.0, 1.0])?
///     .weights(40, &[1.0, 1.0])?
///     .length(60)?;
/// let records = mix.epoch(&EpochOptions::new())?.collect::<Result<Vec<_>, _>>()?;
/// assert_eq!(records.iter().filter(|record| *record == b"web").count(), 30 + 10);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Mix {
    pub(super) sources: Vec<View>,
    records: View,
    /// Where each source lies in `records`.
    pub(super) ranges: RangeIndex,
    /// In the order of their starts. The first starts at 0.
    phases: Vec<Phase>,
    length: u64,
}

impl Mix {
    /// At first the weights are the sources' lengths, and the length is their sum. The sources
    /// must have one encoding, and none may be empty.
    pub fn new(sources: impl IntoIterator<Item = View>) -> Result<Self> {
        let sources = Vec::from_iter(sources);
        if !(1..=MAX_SOURCES).contains(&sources.len()) {
            return Err(Error::argument(format!("a mix takes from 1 to {MAX_SOURCES} sources")));
        } else if let Some(place) = sources.iter().position(View::is_empty) {
            return Err(sources[place].refuse(format!("source {place} of the mix is empty")));
        }
        let records = View::concat(sources.clone())?;
        let weights = Vec::from_iter(sources.iter().map(|source| source.len() as f64));
        let phases = vec![Phase { start: 0, weights: Weights::scaled(&weights) }];
        let ranges = RangeIndex::new(sources.iter().map(View::len));
        Ok(Self { sources, length: records.len(), records, ranges, phases })
    }

    /// Gives each source its weight from `position` on. A source goes on where it was.
    pub fn weights(mut self, position: u64, weights: &[f64]) -> Result<Self> {
        let sources = self.sources.len();
        if weights.len() != sources {
            let problem = format!("there are {} weights for {sources} sources", weights.len());
            return Err(Error::argument(problem));
        } else if let Some(at) = weights.iter().position(|w| !(w.is_finite() && *w >= 0.0)) {
            let problem = format!("the weight of source {at} is {}", weights[at]);
            return Err(Error::argument(problem).with_remedy("it must be finite and not negative"));
        } else if weights.iter().all(|&weight| weight == 0.0) {
            return Err(Error::argument(format!("all the weights from {position} on are zero")));
        }
        let phase = Phase { start: position, weights: Weights::scaled(weights) };
        match self.phases.binary_search_by_key(&position, |phase| phase.start) {
            Ok(place) => self.phases[place] = phase,
            Err(place) => self.phases.insert(place, phase),
        }
        Ok(self)
    }

    /// The number of positions in an epoch.
    pub fn length(self, length: u64) -> Result<Self> {
        if length > MAX_NUMBER {
            return Err(Error::argument(format!("the length {length} exceeds 2^53")));
        }
        Ok(Self { length, ..self })
    }

    /// The number of positions in an epoch.
    pub fn len(&self) -> u64 {
        self.length
    }

    /// Whether an epoch has no positions.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// The sources one after another. An epoch's record numbers are indices into this.
    pub fn records(&self) -> &View {
        &self.records
    }

    /// Plans an epoch, which opens no shard and reads nothing yet.
    pub fn epoch(&self, options: &EpochOptions) -> Result<Epoch> {
        Epoch::new(&self.records, Some(self), options)
    }

    /// The phases, without those that change nothing.
    pub(super) fn phases(&self) -> Vec<Phase> {
        let mut phases = self.phases.clone();
        phases.dedup_by(|new, old| new.weights == old.weights);
        phases
    }

    /// Whether the source of the record `index` has a weight at `position`.
    pub(super) fn uses(&self, index: u64, position: u64) -> bool {
        self.phase_at(position).weights.includes(self.ranges.find(index))
    }

    /// The sources that have a weight at `position`, with where each starts in the records.
    pub(super) fn sources_at(&self, position: u64) -> impl Iterator<Item = (u64, &View)> {
        let sources = self.phase_at(position).weights.sources.iter();
        sources.map(|&source| (self.ranges.range(source).start, &self.sources[source]))
    }

    fn phase_at(&self, position: u64) -> &Phase {
        &self.phases[self.phases.partition_point(|phase| phase.start <= position) - 1]
    }

    /// A hash of all that decides the records at the positions before `end`.
    pub(super) fn identity_before(&self, end: u64) -> Digest {
        let mut recipe = String::from("mix");
        for phase in self.phases().iter().take_while(|phase| phase.start < end) {
            recipe += &format!(" from {}", phase.start);
            for (&source, sum) in phase.weights.sources.iter().zip(&phase.weights.sums[1..]) {
                recipe += &format!(" {source} {} {sum}", self.sources[source].identity());
            }
        }
        Digest::of(recipe.as_bytes())
    }
}
