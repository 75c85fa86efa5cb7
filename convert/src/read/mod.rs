//! Runs a plan. Each input is opened, identified and handed to the reader of its format, and its rows
//! gain the columns that the plan gives them.

mod ahead;
mod attachments;
mod files;
mod json_columns;
mod metadata;
mod part_sink;
mod sample_file;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::Cursor;
use std::rc::Rc;

use self::ahead::ReadAhead;
use self::part_sink::PartSink;
use crate::detect::{self, Content, identify, read_identified};
use crate::error::{Error, Result};
use crate::formats::dataset;
use crate::formats::region::TempFiles;
use crate::input::{Family, Format, Group, Sink, Source};
use crate::layouts::{self, Input, Part, Plan};
use crate::options::Options;
use crate::options::scope::Scope;
use crate::tree::{File, Kind, archive};

/// How many bytes of small tables are kept in memory, so that each is opened only once.
const KEPT_BYTES: usize = 64 << 20;
/// How many archives may lie one within another.
const MAX_DEPTH: usize = 4;

/// Reads the inputs of `plan` to their ends, in order.
///
/// `progress` gets the size of each read, in bytes as they are stored.
pub fn read(
    plan: &Plan,
    options: &Options,
    progress: &dyn Fn(u64),
    sink: &mut dyn Sink,
) -> Result<()> {
    Reading::new(plan, options, progress, 0).run(sink).map(drop)
}

/// Reads one input that is already open, and may be an archive.
pub fn read_source(source: Source, options: &Options, sink: &mut dyn Sink) -> Result<()> {
    let (mut source, content) = identify(source, options)?;
    match holds_tree(&mut source, content, options)? {
        true => Reading::new(&Plan::default(), options, &|_| {}, 0).read_archive(source, sink),
        false => read_identified(source, content, options, sink),
    }
}

/// The hash of a file of the Hub can be checked only at its end. A run that keeps its shards therefore
/// downloads all of the file first, or it could keep rows of one that turns out to be damaged.
fn open<'a>(file: &File, options: &'a Options, progress: &'a dyn Fn(u64)) -> Result<Source<'a>> {
    let mut source = file.open(&options.cancel, progress)?;
    if options.resume && file.tree().is_remote() && file.tree().root.starts_with("hf:") {
        return Ok(Source::new(file.to_string(), source.seekable()?));
    }
    Ok(source)
}

fn holds_tree(source: &mut Source, content: Content, options: &Options) -> Result<bool> {
    match content {
        Content::Records(format) => layouts::holds_tree(source, format, options),
        other => Ok(matches!(other, Content::Zip)),
    }
}

/// One pass over a plan.
struct Reading<'a> {
    plan: &'a Plan,
    options: &'a Options,
    progress: &'a dyn Fn(u64),
    /// How many archives were opened while reading to get to this plan.
    depth: usize,
    /// The inputs that are read together at the end, and their family once there is one.
    group: Group<'a>,
    family: Option<&'static Family>,
    /// How many more bytes of small tables may be kept.
    room: usize,
    scopes: BTreeSet<Scope>,
}

impl<'a> Reading<'a> {
    fn new(plan: &'a Plan, options: &'a Options, progress: &'a dyn Fn(u64), depth: usize) -> Self {
        let mut group = Group::new(&options.cancel);
        let columns = plan.parts().flat_map(|part| &part.columns).map(|(name, _)| name.as_str());
        group.added_columns.extend(BTreeSet::from_iter(columns));
        let mut trees = plan.inputs.iter().filter_map(Input::origin).map(|origin| &origin.tree);
        group.is_found = trees.any(|tree| !matches!(tree.kind, Kind::Named | Kind::Stream));
        group.splits.extend(plan.inputs.iter().map(|input| input.part()?.split.as_deref()));
        let scopes = plan.scopes.clone();
        Self { plan, options, progress, depth, group, family: None, room: KEPT_BYTES, scopes }
    }

    /// Returns what it has met that flags apply to.
    fn run(mut self, sink: &mut dyn Sink) -> Result<BTreeSet<Scope>> {
        let (plan, options, progress) = (self.plan, self.options, self.progress);
        let has_resumed = sink.checkpoints().is_some_and(|run| run.has_resumed());
        let (mut sink, mut ahead) = (PartSink::new(plan, sink), ReadAhead::new(plan, options));
        for (place, input) in plan.inputs.iter().enumerate() {
            // To the checkpoints, an archive that is opened while reading is one input.
            let is_announced = self.family.is_none() && self.depth == 0;
            if is_announced && sink.checkpoints().is_some_and(|run| run.skip_input(place)) {
                progress(input.size().unwrap_or(0));
                continue;
            }
            sink.start(place);
            if self.family.is_none()
                && let Some(format) = ahead.replay(place, &mut sink)?
            {
                self.scopes.extend(format.map(Scope::Format));
                progress(input.size().unwrap_or(0));
                continue;
            }
            match input {
                Input::Nothing(_) => {}
                Input::Part(part, _) => self.read_part(place, part, &mut ahead, &mut sink)?,
                Input::Files(files, origin) => {
                    self.meet(place, None)?;
                    files::read(files, &origin.tree, options, progress, &mut sink)?;
                }
                Input::Dataset { paths, .. } => {
                    self.meet(place, Some(&dataset::FORMAT))?;
                    (&mut sink as &mut dyn Sink).detected(dataset::FORMAT.name);
                    dataset::read(paths, &options.cancel, progress, &mut sink)?;
                }
            }
        }
        let has_read =
            self.scopes.iter().any(|scope| matches!(scope, Scope::Format(_) | Scope::Samples));
        if self.depth == 0 && has_read && !has_resumed {
            options.check_scopes(&self.scopes, &plan.inputs[0])?;
        }
        if let Some(family) = self.family {
            (family.read)(&self.group, options, &mut sink)?;
        }
        if !has_resumed {
            sink.warn_of_empty_inputs();
        }
        Ok(self.scopes)
    }

    /// Checks that the input at `place`, which has this format, goes with the others and the flags.
    fn meet(&mut self, place: usize, format: Option<&'static Format>) -> Result<()> {
        let (inputs, own) = (&self.plan.inputs, format.and_then(Format::family));
        if let Some(Family { name, .. }) =
            self.family.filter(|f| own.is_none_or(|own| own.name != f.name))
        {
            let input = &inputs[place];
            return Err(Error::usage(format!(
                "{input}: cannot be converted together with {name}; convert them apart"
            )));
        }
        self.scopes.extend(format.map(|format| Scope::Format(format.name)));
        // If the others are named as the first is, a flag that does not apply need not wait for them.
        let by_name = |input: &Input| Some(detect::by_name(input.part()?.file.path())?.name);
        let is_like_first =
            |input| by_name(input).is_some() && by_name(input) == by_name(&inputs[0]);
        if place == 0 && self.depth == 0 && inputs[1..].iter().all(is_like_first) {
            self.options.check_scopes(&self.scopes, &inputs[0])?;
        }
        Ok(())
    }

    fn read_part(
        &mut self,
        place: usize,
        part: &'a Part,
        ahead: &mut ReadAhead,
        sink: &mut PartSink,
    ) -> Result<()> {
        let (file, options, progress) = (&part.file, self.options, self.progress);
        if let Some(decoder) = &part.decoder {
            self.scopes.insert(Scope::Format(decoder.format()));
            self.meet(place, None)?;
            ahead.start_after(place, sink);
            let mut source = open(file, options, progress)?.with_cancel(&options.cancel);
            detect::refuse_pointer(file, source.head()?.bytes)?;
            return decoder.read(source, options, sink);
        }
        // A file that joins a group is opened again later, so this reading of it does not count.
        let (unreported, is_counted) = (Cell::new(0), Cell::new(file.is_stream()));
        let count = |bytes| match is_counted.get() {
            true => progress(bytes),
            false => unreported.set(unreported.get() + bytes),
        };
        let (mut source, content) = identify(open(file, options, &count)?, options)?;
        let format = if let Content::Records(format) = content { Some(format) } else { None };
        if let Some(format) = format.filter(|format| format.family().is_some()) {
            self.meet(place, Some(format))?;
            self.family = format.family();
            sink.join_group(format, options)?;
            return self.add_to_group(place, file, format, source);
        }
        is_counted.set(true);
        progress(unreported.take());
        if holds_tree(&mut source, content, options)? {
            return self.read_archive(source, sink);
        } else if format.is_some() {
            // An empty file may come before tables, which are never read ahead.
            self.meet(place, format)?;
            ahead.start_after(place, sink);
        }
        read_identified(source, content, options, sink)
    }

    fn add_to_group(
        &mut self,
        place: usize,
        file: &'a File,
        format: &'static Format,
        mut source: Source,
    ) -> Result<()> {
        let (options, progress) = (self.options, self.progress);
        let head = source.head()?;
        let is_kept = format.is_text && head.is_whole && head.bytes.len() <= self.room;
        if file.is_stream() {
            return self.group.add_copy(place, &mut source, format.name);
        } else if is_kept {
            let (bytes, wrappers) = (Rc::<[u8]>::from(source.window()), source.wrappers().to_vec());
            self.room -= bytes.len();
            self.group.add(place, source.name(), format.name, move |is_last_pass| {
                if is_last_pass {
                    progress(file.size());
                }
                let kept = Source::new(file.to_string(), Cursor::new(bytes.clone()));
                Ok(wrappers.iter().copied().fold(kept, Source::inside).with_cancel(&options.cancel))
            });
        } else {
            self.group.add(place, source.name(), format.name, move |is_last_pass| {
                let progress = if is_last_pass { progress } else { &|_| {} };
                Ok(identify(open(file, options, progress)?, options)?.0)
            });
        }
        Ok(())
    }

    /// Reads an archive that was not opened for the plan, such as one in a pipe.
    fn read_archive(&mut self, source: Source, sink: &mut dyn Sink) -> Result<()> {
        let (options, name) = (self.options, source.name().to_owned());
        if self.family.is_some() || self.depth == MAX_DEPTH {
            return Err(Error::usage(format!(
                "{name}: this archive cannot be read among the other inputs; unpack it"
            )));
        }
        let tree = archive::list(source, None, &TempFiles::default(), &options.cancel)?;
        let plan = layouts::plan_archive(tree, self.plan.inputs.len() > 1, options)?;
        self.scopes.append(&mut Reading::new(&plan, options, &|_| {}, self.depth + 1).run(sink)?);
        Ok(())
    }
}
