mod args;
mod sink;

use std::path::Path;

use indicatif::ProgressBar;
use recshard::{Encoding, ShardInfo};

pub use self::args::Args;
use self::sink::{Counter, DatasetSink};
use crate::error::{Error, Result};
use crate::input::{self, Input};
use crate::{console, interrupt, text};

pub fn run(args: &Args) -> Result<()> {
    let inputs = input::expand(&args.inputs)?;
    refuse_own_input(&inputs, &args.output)?;
    interrupt::catch()?;
    let mut sink = DatasetSink::reserve(args)?;

    // Only inputs that can be read twice have a size.
    let size = inputs.iter().map(Input::size).sum::<Option<u64>>();
    if size.is_some() && args.shards.is_some_and(|shards| shards.get() > 1) {
        sink.expect(count(&inputs, args, &progress(args, "Counting", size))?);
    }

    let bar = progress(args, "Converting", size);
    sink.follow(&bar);
    input::read(&inputs, &args.input, &|bytes| bar.inc(bytes), &mut sink)?;
    let formats = sink.formats.clone();
    bar.finish_and_clear();

    let (encoding, shards) = sink.finish(|total| progress(args, "Sharding", Some(total)))?;
    report(args, &formats, encoding, &shards);
    Ok(())
}

fn progress(args: &Args, action: &'static str, total: Option<u64>) -> ProgressBar {
    if args.quiet { ProgressBar::hidden() } else { console::progress(action, total) }
}

/// Reading files twice is cheaper than spooling their records until their number is known.
fn count(inputs: &[Input], args: &Args, bar: &ProgressBar) -> Result<u64> {
    let mut counter = Counter::default();
    input::read(inputs, &args.input, &|bytes| bar.inc(bytes), &mut counter)?;
    Ok(counter.records)
}

/// Other files in the output's folder are fine as inputs, since a writer never touches them.
fn refuse_own_input(inputs: &[Input], output: &Path) -> Result<()> {
    let Ok(folder) = output.canonicalize() else { return Ok(()) };
    let is_own = |path: &Path| {
        let is_dataset_file =
            path.ends_with("manifest.json") || path.extension().is_some_and(|e| e == "recs");
        path == folder || (is_dataset_file && path.parent() == Some(&folder))
    };
    let resolve = |input: &Input| input.path().unwrap_or(Path::new("/dev/stdin")).canonicalize();
    match inputs.iter().find(|input| resolve(input).is_ok_and(|path| is_own(&path))) {
        Some(input) => Err(Error::Usage(format!(
            "{input}: a dataset cannot be written over its own input; choose another --output"
        ))),
        None => Ok(()),
    }
}

fn report(args: &Args, formats: &[String], encoding: Encoding, shards: &[ShardInfo]) {
    let records = shards.iter().map(|shard| shard.records).sum();
    if records == 0 {
        console::say("warning: the input holds no records");
    } else if records < shards.len() as u64 {
        console::say("warning: there are fewer records than shards, so some shards are empty");
    }
    if !args.quiet {
        console::say(format_args!(
            "{}: {} {} in {} ({}), from {}",
            args.output.display(),
            if args.append { "added" } else { "wrote" },
            text::count(records, &format!("{encoding} record")),
            text::count(shards.len() as u64, "shard"),
            text::size(shards.iter().map(|shard| shard.bytes).sum()),
            formats.join(", "),
        ));
    }
}
