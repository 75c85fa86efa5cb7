//! Runs a conversion: it checks the request, then reads the inputs into the datasets.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};

use recshard::internal::{Published, Run};

use crate::columns::ColumnTypes;
use crate::error::{Error, Result};
use crate::event::{Event, Stage};
use crate::formats::dataset::is_shard;
use crate::input::Sink;
use crate::layouts::{self, Plan};
use crate::options::Options;
use crate::preview::Preview;
use crate::request::{self, ConversionRequest};
use crate::tree::{self, Argument};
use crate::write::{Counter, DatasetSink, Outcome, destinations, protect, write_options};
use crate::{detect, read};

/// Converts `inputs`, in order, into a dataset in the folder `output`.
///
/// An input is a file, a folder, a dataset, a glob, a URL, or `-` for standard input. `on_event`
/// gets progress and warnings, always on the calling thread. The dataset appears whole or not at
/// all, and the same inputs and options give the same bytes.
pub fn convert(
    inputs: &[impl AsRef<Path>],
    output: impl AsRef<Path>,
    options: &Options,
    on_event: impl FnMut(Event),
) -> Result<Outcome> {
    Conversion::plan(inputs, output.as_ref(), options)?.run(on_event)
}

/// Says what [`convert`] would make of `inputs`, and writes nothing. It reads as much of them as it
/// takes to know the columns.
pub fn preview(inputs: &[impl AsRef<Path>], options: &Options) -> Result<Preview> {
    Preview::new(layouts::plan(expand(inputs, options)?, options)?, options)
}

/// A conversion whose inputs have been found and checked, but which has written nothing yet.
///
/// It is [`convert`] in two steps, for a program that has something to do between them.
#[derive(Debug)]
pub struct Conversion<'a> {
    plan: Plan,
    output: &'a Path,
    options: &'a Options,
}

impl<'a> Conversion<'a> {
    /// Checks the options, expands globs, and makes sure that every input exists.
    pub fn plan(
        inputs: &[impl AsRef<Path>],
        output: &'a Path,
        options: &'a Options,
    ) -> Result<Self> {
        let arguments = expand(inputs, options)?;
        for (_, path, _) in destinations(output, options) {
            refuse_own_input(&arguments, &path)?;
        }
        let plan = layouts::plan(arguments, options)?;
        if options.resume {
            request::check_resumable(&plan, options)?;
        }
        Ok(Self { plan, output, options })
    }

    /// Reads the inputs and publishes the datasets.
    pub fn run(self, on_event: impl FnMut(Event)) -> Result<Outcome> {
        let cancel = &self.options.cancel;
        let (outcome, published) = self.run_unconfirmed(on_event)?;
        if let Some(published) = published {
            published.confirm(cancel)?;
        }
        Ok(outcome)
    }

    /// Like [`run`](Self::run), for a caller with more steps that can fail.
    #[doc(hidden)]
    pub fn run_unconfirmed(
        self,
        on_event: impl FnMut(Event),
    ) -> Result<(Outcome, Option<Published>)> {
        let on_event = RefCell::new(on_event);
        let (options, report) = (self.options, |event| on_event.borrow_mut()(event));
        let (outcome, published) = write_datasets(self, &report)?;
        Ok((protect(outcome, options, &report)?, published))
    }
}

/// Checks the options, and finds what the inputs stand for.
fn expand(inputs: &[impl AsRef<Path>], options: &Options) -> Result<Vec<Argument>> {
    options.check()?;
    write_options(options, 1.0).map(drop)?;
    detect::given_format(options)?;
    if inputs.is_empty() {
        return Err(Error::usage("there are no inputs; give at least one".into()));
    }
    tree::expand(&Vec::from_iter(inputs.iter().map(AsRef::as_ref)), &options.cancel)
}

fn write_datasets(
    conversion: Conversion,
    report: &dyn Fn(Event),
) -> Result<(Outcome, Option<Published>)> {
    let Conversion { plan, output, options } = conversion;
    let request = options.resume.then(|| ConversionRequest::new(&plan, options, report));
    let request = request.transpose()?;
    let request = request.as_ref().map(|request| request as &dyn Run);
    let mut sink = DatasetSink::reserve(output, options, request, report)?;
    if sink.was_finished() {
        return sink.finish(plan.inputs.len());
    }

    // Only inputs that can be read twice have a size.
    let total = plan.size();
    let read_all = |stage, sink: &mut dyn Sink| {
        report(Event::Started { stage, total });
        let done = Cell::new(0);
        let progress = |bytes| {
            done.set(done.get() + bytes);
            report(Event::Progress(done.get()));
        };
        read::read(&plan, options, &progress, sink).inspect(|()| report(Event::Finished))
    };
    let types = ColumnTypes::find(&plan, options, &|sink| read_all(Stage::Surveying, sink))?;
    let is_in_order = !options.shuffle && options.split.is_none();
    // A run that can resume has no pipes, and its checkpoint has the count.
    let may_count = (total.is_some() || options.resume) && !sink.has_started();
    if may_count && is_in_order && options.shards.is_some_and(|shards| shards.get() > 1) {
        // Reading files twice is cheaper than spooling their records until their number is known.
        let mut counter = Counter { records: 0, skip_bad: options.skip_bad };
        types.read(&mut counter, &|sink| read_all(Stage::Counting, sink))?;
        sink.expect(counter.records);
    }
    types.read(&mut sink, &|sink| read_all(Stage::Converting, sink))?;
    sink.finish(plan.inputs.len())
}

/// Refuses inputs that writing `output` would replace or add to. Other files in the output's folder
/// are fine, since a writer never touches them.
fn refuse_own_input(arguments: &[Argument], output: &Path) -> Result<()> {
    let absolute = std::path::absolute(output).unwrap_or_default();
    let nearest = absolute.ancestors().find_map(|folder| folder.canonicalize().ok());
    // A URL cannot be canonicalized, so it is compared as it was given.
    let resolve = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    let folder = resolve(output);
    let is_own = |path: &&PathBuf| {
        let path = resolve(path);
        let is_dataset_file = path.ends_with("manifest.json") || is_shard(&path);
        path == folder || (is_dataset_file && path.parent() == Some(&folder))
    };
    let holds_output = |path: &Path| {
        nearest
            .as_ref()
            .is_some_and(|nearest| path.canonicalize().is_ok_and(|path| nearest.starts_with(path)))
    };
    for argument in arguments {
        let paths = match argument {
            Argument::Folder(path) if holds_output(path) => {
                let problem = "the output lies inside this input; choose another --output";
                return Err(Error::usage(format!("{}: {problem}", path.display())));
            }
            Argument::Folder(path) => vec![path.clone()],
            Argument::Dataset(paths) => paths.clone(),
            // Standard input may be redirected from a shard.
            Argument::Files(tree) => tree.stream_location().into_iter().collect(),
        };
        if let Some(path) = paths.iter().find(is_own) {
            let problem = "a dataset cannot be written over its own input; choose another --output";
            return Err(Error::usage(format!("{}: {problem}", path.display())));
        }
    }
    Ok(())
}
