//! `recshard validate`, which checks a dataset and reports its problems.

use std::num::NonZeroUsize;

use recshard::{OpenOptions, Report};
use recshard_media::check_images;

use super::dataset::{Location, Paths};
use super::losses;
use crate::error::{Error, Result};
use crate::{console, text};

const EXAMPLES: &str = "\
Examples:
  recshard validate train
  recshard validate photos --decode data
  recshard validate 'train/*.recs' --json | jq -r '.problems[].file'";

const DETAILS: &str = "\
The exit status is 1 if any problem is damage, and 3 if all are failures to read. A failure to
read the parity or an index ends the run with status 3.

Keys of --json:
  ok               Whether there is no problem
  records          The number of records, lost ones included
  lost_records     How many of them cannot be read
  open_ended       Whether an unknown number more are lost, from a cut or missing shard with no
                   manifest
  problems         For each: file, message, and where known (else null) the byte offset and the
                   records from start up to end
  restorable       Whether `restore` would leave no problem
  undecodable      With --decode, the records that fail. Each is among the problems too
  parity_warnings  If there are any: parity that is stale, unfinished or leaves shards out
  index_problems   If there are any: stale or damaged indexes. No data is lost";

/// Check every byte of a dataset, and list all that is wrong
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, after_long_help = format!("{EXAMPLES}\n\n{DETAILS}"))]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// Also decode the images in this field, and list those that fail
    #[arg(long, value_name = "FIELD")]
    decode: Option<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// How many threads to check with [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

pub fn run(args: &Args) -> Result<()> {
    let options = OpenOptions::new().threads(args.threads.map_or(0, NonZeroUsize::get));
    let location = args.paths.location()?;
    if args.decode.is_some() && matches!(location, Location::Stream(..)) {
        return Err(Error::Usage(
            "--decode reads the data twice, so save the stream to a file first".into(),
        ));
    }
    let report =
        validate(location, args.decode.as_deref(), &options).or_else(Report::of_unopened)?;
    for file in &report.unlisted {
        console::say(format_args!("warning: {file}: not in the manifest, so not checked"));
    }
    for problem in report.index_problems.iter().chain(&report.parity_warnings) {
        console::say(format_args!("warning: {problem}"));
    }
    let printed =
        if args.json { console::print_json(&report) } else { console::print(to_text(&report)) };
    // The check comes first, since a closed pipe must not turn damage into success.
    check_report(&report).and(printed)
}

fn validate(
    location: Location,
    images: Option<&str>,
    options: &OpenOptions,
) -> recshard::Result<Report> {
    match location {
        Location::Stored(paths) => {
            let bar = console::progress("Validating", Some(0));
            let mut report = options.validate_shards(paths, |done, total| {
                bar.set_length(total);
                bar.set_position(done);
            })?;
            drop(bar);
            if let Some(field) = images {
                // The damage has been reported, and the intact images are still worth checking.
                let dataset = options.clone().skip_damaged(true).open_shards(paths)?;
                let bar = console::record_progress("Decoding");
                bar.set_length(dataset.len());
                check_images(&dataset, field, &mut report, |done| {
                    bar.set_position(done);
                    Ok(())
                })?;
            }
            Ok(report)
        }
        Location::Stream(name, stream) => {
            options.validate_stream(&name, console::progress("Reading", None).wrap_read(stream))
        }
    }
}

/// Fails if there are problems. Damage outranks a failure to read, which says nothing about the
/// data.
fn check_report(report: &Report) -> Result<()> {
    let statuses = report.problems.iter().map(|problem| Error::from(problem.clone()).status());
    let problems = text::count(report.problems.len() as u64, "problem");
    let lost = losses::describe(report.lost_records, report.open_ended);
    let undecodable = report.undecodable.as_ref().map_or(0, Vec::len);
    match statuses.min() {
        None => Ok(()),
        Some(_) if undecodable == report.problems.len() => {
            let images = text::count(undecodable as u64, "image");
            Err(Error::Data(format!(
                "{images} cannot be decoded, though every byte is as it was written"
            )))
        }
        Some(1) if report.restorable => {
            Err(Error::Data(format!("found {problems}, all restorable with `recshard restore`")))
        }
        Some(1) => Err(Error::Data(format!("found {problems}; {lost} lost"))),
        Some(_) => Err(Error::Io(format!("found {problems}; not everything could be read"))),
    }
}

fn to_text(report: &Report) -> String {
    if report.is_ok() {
        return format!("ok: {}\n", text::count(report.records, "record"));
    }
    report.problems.iter().map(|problem| text::escape(problem.to_string()) + "\n").collect()
}
