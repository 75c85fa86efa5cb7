//! `recshard cat`, which writes a dataset's records to standard output, a file or a folder.

use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::builder::{PossibleValue, PossibleValuesParser};
use recshard::{Dataset, Encoding, Gap, StreamReader};
use recshard_convert::internal::FieldChoice;
use recshard_convert::{ExportFormat, ExportOptions, Exporter, export_formats, export_table};

use super::condition::{Condition, describe_unmatched};
use super::dataset::{Location, Paths, no_such_record, reading};
use super::losses;
use super::output_file::{OutputFile, WatchedFile};
use super::output_folder::OutputFolder;
use crate::error::{Error, Result};
use crate::{console, interrupt, text};

const EXAMPLES: &str = "\
Examples:
  recshard cat train --range ..5
  recshard cat train --where id=1042
  recshard cat train --where url=@urls.txt
  recshard cat train --to jsonl | gzip > train.jsonl.gz
  recshard cat images --range ..100 --to folder -o sample
  recshard cat images --to tar > images.tar
  recshard cat train --fields text,label --to parquet -o train.parquet
  recshard cat - --to frames < train/data-00000-of-00008.recs | sha256sum";

const DETAILS: &str = "\
A range may end past the last record, but not start there. On a terminal, control characters and
bytes that are not UTF-8 are escaped, and binary formats are refused. With --skip-damaged, Parquet
or Arrow, a shard from a pipe is first copied to a temporary file. A Parquet or Arrow file on
standard output that fails midway has no footer, so no reader opens it.

The VALUE of --where is read by the field's type:
  text                 The text as it is, so 007 is not 7. Write @@ for an @ at its start
  numbers, bools       A number, which also finds equal floats, or true, false or null
  bytes                The text's bytes, or {\"$bytes\": BASE64}
  times                ISO 8601, as in 2020-01-02 or 2020-01-02T03:04:05+01:00
  lists, arrays, maps  JSON
  mixed or unknown     Each of these that it can be, so 7 finds both 7 and \"7\"

A FILE of values is UTF-8, or UTF-16 with a byte order mark. Blank lines are skipped, and so is a
first line with the field's name, unless a record has that value. A line that matches nothing is
tried again without the spaces and double quotes around it. A warning names the values that no
record has.";

/// Write records to standard output, a file or a folder
#[derive(Clone, clap::Args)]
#[command(after_help = EXAMPLES, after_long_help = format!("{EXAMPLES}\n\n{DETAILS}"))]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// Only these records, numbered from 0: A..B (without B), A.., ..B or one number
    #[arg(long, value_name = "A..B", value_parser = text::parse_range)]
    range: Option<Range<u64>>,
    /// Only the records with this value in this field. FIELD=@FILE takes a value from each line
    #[arg(long = "where", value_name = "FIELD=VALUE", conflicts_with = "skip_damaged")]
    condition: Option<Condition>,
    /// The output format [default: jsonl for json and fields, lines for text or a terminal, else
    /// frames]
    #[arg(long, value_name = "FORMAT", value_parser = format_names())]
    to: Option<String>,
    /// Keep only these fields
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    fields: Vec<String>,
    /// Write to this file or, with --to folder, this new or empty folder. It appears whole or not at all
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Replace the output file if it exists
    #[arg(long, requires = "output")]
    overwrite: bool,
    /// Write every intact record, list the lost ones on standard error, and exit 4 if there are any
    #[arg(long)]
    skip_damaged: bool,
    /// With --skip-damaged, fail once more than this many records are lost
    #[arg(long, value_name = "N", requires = "skip_damaged")]
    max_lost: Option<u64>,
}

pub fn run(args: &Args) -> Result<()> {
    let Some(path) = &args.output else { return copy(args, &mut io::stdout()) };
    interrupt::catch().map_err(Error::Io)?;
    if args.to.as_deref() == Some("folder") {
        let (folder, metadata) = OutputFolder::create(path)?;
        let staged = Args { output: Some(folder.staging().into()), ..args.clone() };
        copy_and_publish(&staged, path, metadata, |metadata| folder.publish(metadata))
    } else {
        copy_and_publish(args, path, OutputFile::create(path, args.overwrite)?, OutputFile::publish)
    }
}

/// Writes to `file`, and publishes the output at `path` unless that has failed.
fn copy_and_publish<W: Write + Send>(
    args: &Args,
    path: &Path,
    file: W,
    publish: impl FnOnce(W) -> Result<()>,
) -> Result<()> {
    let mut watched = WatchedFile { file, path, failure: None };
    let copied = copy(args, &mut watched);
    match (watched.failure, &copied) {
        (Some(failure), _) => Err(failure),
        (None, Ok(()) | Err(Error::Incomplete(_))) => publish(watched.file).and(copied),
        (None, Err(_)) => copied,
    }
}

fn copy(args: &Args, out: &mut (dyn Write + Send)) -> Result<()> {
    let mut out = BufWriter::with_capacity(128 << 10, out);
    let options = reading().skip_damaged(args.skip_damaged).cancel(&interrupt::cancel());
    let options = args.max_lost.into_iter().fold(options, recshard::OpenOptions::max_lost);
    let copied = match args.paths.location()? {
        location if args.is_table() => copy_table(&location.open(&options)?, args, &mut out),
        Location::Stream(name, stream) if !args.skip_damaged && args.condition.is_none() => {
            copy_stream(StreamReader::new(name, stream)?, args, &mut out)
        }
        location => copy_dataset(&location.open(&options)?, args, &mut out),
    };
    // The records before a failure are good, so they go out too.
    let flushed = out.flush().map_err(Error::writing_stdout);
    match (copied, flushed) {
        (Err(Error::Incomplete(_)), Err(failure)) => Err(failure),
        (copied, flushed) => copied.and(flushed),
    }
}

fn format_names() -> PossibleValuesParser {
    let value = |f: &ExportFormat| PossibleValue::new(f.name).aliases(f.aliases).help(f.about);
    export_formats().map(value).into()
}

impl Args {
    fn is_table(&self) -> bool {
        let is_named = |f: &ExportFormat, to: &str| f.name == to || f.aliases.contains(&to);
        self.to.as_ref().is_some_and(|to| export_formats().any(|f| f.is_table() && is_named(f, to)))
    }

    fn export_options(&self) -> ExportOptions {
        let mut options = ExportOptions::default();
        options.format.clone_from(&self.to);
        options.folder.clone_from(&self.output);
        options.to_terminal = self.output.is_none() && io::stdout().is_terminal();
        options
    }

    fn range(&self) -> Range<u64> {
        self.range.clone().unwrap_or(0..u64::MAX)
    }

    /// A range may overshoot, as `head` may, but it has to start within the dataset.
    fn check_range(&self, len: u64) -> Result<()> {
        let Range { start, end } = self.range();
        if start > len || (start == len && end - start == 1) {
            return Err(no_such_record(start, len));
        }
        Ok(())
    }

    /// The part of `dataset` that the range asks for.
    fn range_in(&self, dataset: &Dataset) -> Result<Range<u64>> {
        self.check_range(dataset.len())?;
        let Range { start, end } = self.range();
        Ok(start..end.min(dataset.len()))
    }

    /// With `--where`, the indices of the records in the range that it selects.
    fn matches_in(&self, dataset: &Dataset) -> Result<Option<Vec<u64>>> {
        let Some(condition) = &self.condition else { return Ok(None) };
        let range = self.range_in(dataset)?;
        let matches = condition.find(&dataset.slice(range.clone())?)?;
        if let Some(unmatched) = describe_unmatched(&matches) {
            console::say(format_args!("warning: {unmatched}"));
        }
        Ok(Some(matches.indices.into_iter().map(|index| range.start + index).collect()))
    }
}

fn report(gap: &Gap) {
    console::say(format_args!("lost: {gap}"));
}

fn copy_table(dataset: &Dataset, args: &Args, out: &mut (dyn Write + Send)) -> Result<()> {
    let view = match args.matches_in(dataset)? {
        Some(indices) => dataset.select(indices)?,
        None => dataset.slice(args.range_in(dataset)?)?,
    };
    let mut gaps = Vec::new();
    export_table(&view, &args.fields, &args.export_options(), out, &interrupt::cancel(), |gap| {
        report(gap);
        gaps.push(gap.clone());
    })?;
    losses::check_complete(&gaps)
}

fn copy_dataset(dataset: &Dataset, args: &Args, out: &mut dyn Write) -> Result<()> {
    let mut export = Export::new(args, dataset.encoding(), out)?;
    if !args.fields.is_empty() {
        // This refuses a name that the manifest does not list.
        dataset.select_columns(&args.fields)?;
    }
    let matches = args.matches_in(dataset)?.map(Arc::new);
    let mut records = match &matches {
        Some(indices) => dataset.select(Arc::clone(indices))?.iter(),
        None => dataset.range(args.range_in(dataset)?)?,
    };
    let mut reported = 0;
    loop {
        let more = records.prepare();
        records.gaps()[reported..].iter().for_each(report);
        reported = records.gaps().len();
        if !more? {
            export.finish(dataset.fields().is_some())?;
            return losses::check_complete(records.gaps());
        }
        while records.is_ready() {
            let at = records.next_number();
            let number = matches.as_ref().map_or(at, |indices| indices[at as usize]);
            export.write(number, records.next_record()?.unwrap_or_default())?;
        }
    }
}

fn copy_stream(mut shard: StreamReader<impl Read>, args: &Args, out: &mut dyn Write) -> Result<()> {
    let mut export = Export::new(args, shard.encoding(), out)?;
    let range = args.range();
    for number in 0..range.end {
        match shard.next_record()? {
            Some(record) if number >= range.start => export.write(number, record)?,
            Some(_) => {}
            None => {
                args.check_range(number)?;
                break;
            }
        }
    }
    export.finish(false)
}

/// Writes the chosen fields of each record in a format without columns.
struct Export<'a> {
    exporter: Box<dyn Exporter>,
    encoding: Encoding,
    choice: FieldChoice<'a>,
    /// For each chosen field, whether some record has had it.
    found: Vec<bool>,
    cancel: recshard::Cancel,
    out: &'a mut dyn Write,
}

impl<'a> Export<'a> {
    fn new(args: &'a Args, encoding: Encoding, out: &'a mut dyn Write) -> Result<Self> {
        if !args.fields.is_empty() && encoding != Encoding::Fields {
            let problem = format!("--fields needs records with fields, and these are {encoding}");
            return Err(Error::Usage(problem));
        }
        let exporter = recshard_convert::exporter(encoding, &args.export_options())?;
        let (choice, cancel) = (FieldChoice::new(&args.fields), interrupt::cancel());
        Ok(Self { exporter, encoding, choice, found: Vec::new(), cancel, out })
    }

    fn write(&mut self, number: u64, record: &[u8]) -> Result<()> {
        self.cancel.check()?;
        let record = self.choice.apply(record, self.encoding, "--fields", &mut self.found)?;
        let written = self.exporter.write(number, record, self.out);
        if let Some(warning) = self.exporter.take_warning() {
            console::say(format_args!("warning: {warning}"));
        }
        Ok(written?)
    }

    /// Unless a manifest has shown that the chosen fields exist, the records must have done so.
    fn finish(mut self, fields_are_listed: bool) -> Result<()> {
        if !fields_are_listed {
            self.choice.check(&self.found)?;
        }
        Ok(self.exporter.finish(self.out)?)
    }
}
