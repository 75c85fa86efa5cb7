//! Several datasets, drawn from in given shares.

use super::Dataset;
use crate::error::{Error, Result};
use crate::format::MAX_NUMBER;
use crate::order::weights::{MAX_SOURCES, Phase, Weights};
use crate::pipeline::epoch::Epoch;
use crate::pipeline::plans::lane_choice::suggest_lanes;
use crate::pipeline::plans::mix::MixedSources;
use crate::pipeline::plans::options::EpochOptions;
use crate::support::range_index::RangeIndex;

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
/// let mix = Mix::new([web, code])?
///     .weights(0, &[3.0, 1.0])?
///     .weights(40, &[1.0, 1.0])?
///     .length(60)?;
/// let records = mix.epoch(&EpochOptions::new())?.collect::<Result<Vec<_>, _>>()?;
/// assert_eq!(records.iter().filter(|record| *record == b"web").count(), 30 + 10);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Mix {
    sources: Vec<Dataset>,
    records: Dataset,
    /// In the order of their starts. The first starts at 0.
    phases: Vec<Phase>,
    length: u64,
}

impl Mix {
    /// At first the weights are the sources' lengths, and the length is their sum. The sources
    /// must have one encoding, and none may be empty.
    pub fn new(sources: impl IntoIterator<Item = Dataset>) -> Result<Self> {
        let sources = Vec::from_iter(sources);
        if !(1..=MAX_SOURCES).contains(&sources.len()) {
            return Err(Error::argument(format!("a mix takes from 1 to {MAX_SOURCES} sources")));
        } else if let Some(place) = sources.iter().position(Dataset::is_empty) {
            let problem = format!("source {place} of the mix is empty");
            return Err(sources[place].argument_error(problem));
        }
        let records = Dataset::concat(sources.clone())?;
        let weights = Vec::from_iter(sources.iter().map(|source| source.len() as f64));
        let phases = vec![Phase { start: 0, weights: Weights::scaled(&weights) }];
        Ok(Self { sources, length: records.len(), records, phases })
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
    pub fn records(&self) -> &Dataset {
        &self.records
    }

    /// Plans an epoch, which opens no shard and reads nothing yet.
    pub fn epoch(&self, options: &EpochOptions) -> Result<Epoch> {
        Ok(self.epoch_as_saved(options)?.0)
    }

    pub(super) fn sources(&self) -> &[Dataset] {
        &self.sources
    }

    /// The same mix of other `sources`. Weights and a length that follow the sources' lengths still do.
    pub(super) fn with_sources(&self, sources: &[Dataset]) -> Result<Self> {
        let (default, mut mix) = (Self::new(self.sources.clone())?, Self::new(sources.to_vec())?);
        if self.phases.iter().any(|phase| phase.weights != default.phases[0].weights) {
            mix.phases.clone_from(&self.phases);
        }
        Ok(if self.length == default.length { mix } else { Self { length: self.length, ..mix } })
    }

    pub(super) fn start_epoch(&self, options: &EpochOptions) -> Result<Epoch> {
        if options.range.is_some() || options.step != 1 {
            return Err(Error::argument("a mix has no range or step; slice its sources"));
        }
        let mut phases = self.phases.clone();
        phases.dedup_by(|new, old| new.weights == old.weights);
        let mix = MixedSources {
            sources: self.sources.iter().map(Dataset::input).collect(),
            identities: self.sources.iter().map(Dataset::identity).collect(),
            ranges: RangeIndex::new(self.sources.iter().map(Dataset::len)),
            phases,
            length: self.length,
        };
        self.records.start_epoch(options, Some((mix, &self.sources)))
    }

    /// As [`Dataset::suggested_lanes`], for all the sources together.
    pub fn suggested_lanes(&self, is_grouped: bool) -> Result<Option<(u32, u32)>> {
        suggest_lanes(&Vec::from_iter(self.sources.iter().map(Dataset::input)), is_grouped)
    }
}
