//! Works out the content digest of records.

use crate::format::hash::Digest;
use crate::pipeline::stage::{RecordFailure, Samples, Stage};

pub(crate) struct DigestStage;

impl Stage for DigestStage {
    type Output = Digest;
    type State = ();

    fn batch_size(&self) -> Option<usize> {
        None
    }

    fn output_size(&self, _: u64) -> u64 {
        0
    }

    fn run(&self, samples: &Samples, (): &mut ()) -> Result<Digest, RecordFailure> {
        Ok(samples.records().map(Digest::of).sum())
    }
}
