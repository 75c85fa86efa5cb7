//! The sources of a mix and their weights, as a plan sees them.

use crate::format::hash::Digest;
use crate::order::weights::Phase;
use crate::pipeline::source::Input;
use crate::support::range_index::RangeIndex;

#[derive(Clone)]
pub(crate) struct MixedSources {
    pub sources: Vec<Input>,
    /// The hash by which saved states know each source.
    pub identities: Vec<Digest>,
    /// Where each source lies in the records of all of them.
    pub ranges: RangeIndex,
    /// In the order of their starts, and each with other weights than the last. The first starts at 0.
    pub phases: Vec<Phase>,
    pub length: u64,
}

impl MixedSources {
    pub(super) fn phase_at(&self, position: u64) -> &Phase {
        &self.phases[self.phases.partition_point(|phase| phase.start <= position) - 1]
    }

    /// A hash of all that decides the records at the positions before `end`.
    pub(super) fn identity_before(&self, end: u64) -> Digest {
        let mut recipe = String::from("mix");
        for Phase { start, weights } in self.phases.iter().take_while(|phase| phase.start < end) {
            recipe += &format!(" from {start}");
            for (&source, sum) in weights.sources.iter().zip(&weights.sums[1..]) {
                recipe += &format!(" {source} {} {sum}", self.identities[source]);
            }
        }
        Digest::of(recipe.as_bytes())
    }
}
