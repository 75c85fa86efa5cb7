//! What `convert` says when it is done.

use std::path::PathBuf;

use recshard::{Digest, Encoding, ShardInfo};

use super::Args;
use crate::error::{Error, Result};
use crate::{console, text};

#[derive(Default)]
pub struct Outcome {
    pub encoding: Encoding,
    /// Each dataset, and the shards that it gained.
    pub datasets: Vec<(PathBuf, Vec<ShardInfo>)>,
    pub formats: Vec<String>,
    /// Those of the inputs that are datasets.
    pub input_digests: Vec<Digest>,
    pub skipped: u64,
}

impl Outcome {
    pub fn report(&self, args: &Args, inputs: usize) -> Result<()> {
        for (path, shards) in &self.datasets {
            let (path, records) = (path.display(), shards.iter().map(|shard| shard.records).sum());
            if records == 0 {
                console::say(format_args!("warning: {path}: there are no records"));
            } else if records < shards.len() as u64 {
                console::say(
                    "warning: there are fewer records than shards, so some shards are empty",
                );
            }
            if !args.quiet {
                console::say(format_args!(
                    "{path}: {} {} in {} ({}), from {}",
                    if args.append { "added" } else { "wrote" },
                    text::count(records, &format!("{} record", self.encoding)),
                    text::count(shards.len() as u64, "shard"),
                    text::size(shards.iter().map(|shard| shard.bytes).sum()),
                    self.formats.join(", "),
                ));
            }
        }
        if self.input_digests.len() == inputs {
            let read: Digest = self.input_digests.iter().copied().sum();
            let shards = self.datasets.iter().flat_map(|(_, shards)| shards);
            let written: Digest = shards.map(|shard| shard.digest).sum();
            if read != written {
                return Err(Error::Data(format!(
                    "{}: the digest is {written}, but the inputs state {read}; validate them",
                    args.output.display()
                )));
            } else if !args.quiet {
                console::say(format_args!("the digest is unchanged: {written}"));
            }
        }
        match self.skipped {
            0 => Ok(()),
            rows => Err(Error::Incomplete(format!("skipped {}", text::count(rows, "bad row")))),
        }
    }
}
