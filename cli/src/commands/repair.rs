//! `recshard repair`, which writes a new dataset from the records that are intact.

use std::path::PathBuf;

use recshard::Repaired;
use serde_json::{Value, json};

use super::dataset::{Location, Paths, reading};
use super::losses;
use crate::error::{Error, Result};
use crate::{console, interrupt, text};

const EXAMPLES: &str = "\
Examples:
  recshard repair train -o train-repaired
  recshard repair train/data-00002-of-00008.recs -o saved --json";

const DETAILS: &str = "\
The input is only read. The new dataset has the same shard boundaries, notes, codecs and layouts,
and its records are numbered without gaps. zstd uses its default level, and dictionaries are
trained anew.

PATH may be a folder whose manifest is lost, or that a killed writer left. To save an interrupted
append or overwrite, give 'DATASET/.recshard-staging/*' before you write there again.

Keys of --json:
  records                   The number of records saved
  lost_records, open_ended  As for validate
  gaps                      For each: file, bytes and records (from start up to end, in the
                            input's numbering), open_ended and cause";

/// Write a new dataset from every record that is intact
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, after_long_help = format!("{EXAMPLES}\n\n{DETAILS}"))]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// The folder to write the new dataset in
    #[arg(short, long, value_name = "DATASET")]
    output: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let copy;
    let paths = match args.paths.location()? {
        Location::Stored(paths) => paths.to_vec(),
        Location::Stream(name, stream) => {
            copy = copy_stream(&name, stream)?;
            vec![copy.path().join(COPY_NAME)]
        }
    };
    interrupt::catch().map_err(Error::Io)?;
    let cancel = interrupt::cancel();
    let bar = console::record_progress("Repairing");
    let repaired = reading().cancel(&cancel).repair(&paths, &args.output, |done, total| {
        bar.set_length(total);
        bar.set_position(done);
        cancel.check()
    })?;
    bar.finish_and_clear();

    let records = repaired.shards.iter().map(|shard| shard.records).sum();
    let printed = if args.json {
        console::print_json(&to_json(records, &repaired))
    } else {
        let lost = repaired.gaps.iter().map(|gap| format!("lost: {gap}"));
        let saved = format!("{}: saved {}", args.output.display(), text::count(records, "record"));
        console::print(
            lost.chain([saved]).map(|line| text::escape(line) + "\n").collect::<String>(),
        )
    };
    losses::check_complete(&repaired.gaps).and(printed)
}

const COPY_NAME: &str = "piped-shard";

/// Copies a stream to a temporary file, since recovery starts from the end of a shard.
fn copy_stream(name: &str, mut stream: impl std::io::Read) -> Result<tempfile::TempDir> {
    let copy = tempfile::tempdir().and_then(|folder| {
        std::io::copy(&mut stream, &mut std::fs::File::create(folder.path().join(COPY_NAME))?)?;
        Ok(folder)
    });
    copy.map_err(|cause| Error::Io(format!("{name}: cannot make a temporary copy: {cause}")))
}

fn to_json(records: u64, Repaired { gaps, .. }: &Repaired) -> Value {
    let span = |range: &std::ops::Range<u64>| json!({"start": range.start, "end": range.end});
    let listed = gaps.iter().map(|gap| {
        json!({
            "file": gap.file,
            "bytes": span(&gap.bytes),
            "records": span(&gap.records),
            "open_ended": gap.open_ended,
            "cause": gap.cause,
        })
    });
    json!({
        "records": records,
        "lost_records": gaps.iter().map(recshard::Gap::lost).sum::<u64>(),
        "open_ended": gaps.iter().any(|gap| gap.open_ended),
        "gaps": listed.collect::<Value>(),
    })
}
