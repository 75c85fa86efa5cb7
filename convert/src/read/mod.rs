//! Gets from the paths that the user gave to the right reader. The arguments [`expand`] to
//! [`Input`]s. Each is opened, decompressed, identified and handed to the reader of its format.
//! Whatever concerns every format, such as a new compression or a kind of folder, belongs here.

mod ahead;
mod charset;
mod compression;
mod content_hash;
mod detect;
mod expand;
mod folder;
mod json_columns;
mod location;
mod open;
mod part;
mod part_sink;
mod pipe;
#[cfg(feature = "object-store")]
mod remote;

use std::cell::Cell;
use std::io::Cursor;
use std::rc::Rc;

use self::ahead::ReadAhead;
pub use self::content_hash::hash_contents;
pub use self::detect::given_format;
use self::detect::identify;
pub use self::expand::expand;
pub use self::folder::delta_log::replay as replay_delta_log;
pub use self::folder::list_folders;
pub use self::location::Input;
use self::part_sink::PartSink;
use crate::error::{Error, Result};
use crate::formats::dataset;
use crate::input::{Family, Format, Group, Sink, Source};
use crate::options::Options;

/// How many bytes of small tables are kept in memory, so that each is opened only once.
const KEPT_BYTES: usize = 64 << 20;

/// Reads the inputs to their ends, in order. Folders must have been through [`list_folders`].
///
/// `progress` gets the size of each read, in bytes as they are stored.
pub fn read(
    inputs: &[Input],
    options: &Options,
    progress: &dyn Fn(u64),
    sink: &mut dyn Sink,
) -> Result<()> {
    let mut parts = PartSink::new(inputs, sink);
    let sink = &mut parts;
    let (mut group, mut family) = (Group::new(&options.cancel), None::<&Family>);
    let (mut room, mut ahead) = (KEPT_BYTES, ReadAhead::new(inputs, options));
    for (index, input) in inputs.iter().enumerate() {
        if family.is_none() && sink.skip_input(index) {
            progress(input.size().unwrap_or(0));
            sink.assume_records(input);
            continue;
        }
        sink.start(input);
        if family.is_none() && ahead.replay(index, sink)? {
            progress(input.size().unwrap_or(0));
            continue;
        }
        let input = input.part().map_or(input, |part| &part.file);
        // A file that joins a group is opened again later, so this reading of it does not count.
        let (unreported, is_counted) = (Cell::new(0), Cell::new(input.size().is_none()));
        let count = |bytes| {
            if is_counted.get() {
                progress(bytes)
            } else {
                unreported.set(unreported.get() + bytes)
            }
        };
        let identified = match input {
            Input::Nothing(_) => continue,
            Input::Files(_) | Input::Dataset { .. } => None,
            _ => {
                let mut source = open::open(input, &options.cancel, &count)?;
                open::refuse_pointer(input, source.head()?.bytes)?;
                Some(identify(source, options)?)
            }
        };
        let own_family = identified.as_ref().and_then(|(_, format)| format.as_ref()?.family());
        let is_empty = matches!(identified, Some((_, None)));
        if let Some(family) = family
            .filter(|f| !is_empty && own_family.is_none_or(|own_family| own_family.name != f.name))
        {
            let name = family.name;
            return Err(Error::usage(format!(
                "{input}: cannot be converted together with {name}; convert them apart"
            )));
        }
        match (input, identified) {
            (Input::Files(files), _) => files.read(options, progress, sink)?,
            (Input::Dataset { paths, .. }, _) => {
                sink.detected(dataset::FORMAT.name);
                dataset::read(paths, &options.cancel, progress, sink)?;
            }
            (_, Some((mut source, Some(format)))) if own_family.is_some() => {
                family = own_family;
                match format.is_text {
                    true => sink.opened_as(source.name(), format.name),
                    // Arrays are joined row by row, so no record is one input's alone.
                    false => sink.assume_records(input),
                }
                let head = source.head()?;
                let is_kept = format.is_text && head.is_whole && head.bytes.len() <= room;
                if input.size().is_none() {
                    group.add_copy(&mut source, format.name)?;
                } else if is_kept {
                    let bytes = Rc::<[u8]>::from(source.window());
                    let (name, wrappers) = (source.name().to_owned(), source.wrappers().to_vec());
                    room -= bytes.len();
                    group.add(source.name(), format.name, move |is_last_pass| {
                        if is_last_pass {
                            progress(input.size().unwrap_or(0));
                        }
                        let kept = Source::new(&name, Cursor::new(bytes.clone()));
                        let kept = wrappers.iter().copied().fold(kept, Source::inside);
                        Ok(kept.with_cancel(&options.cancel))
                    });
                } else {
                    group.add(source.name(), format.name, move |is_last_pass| {
                        let progress = if is_last_pass { progress } else { &|_| {} };
                        Ok(identify(open::open(input, &options.cancel, progress)?, options)?.0)
                    });
                }
            }
            (_, Some((source, format))) => {
                is_counted.set(true);
                progress(unreported.take());
                // An empty file may come before tables, which are never read ahead.
                if format.is_some() {
                    ahead.start_after(index, sink);
                }
                read_identified(source, format, options, sink)?;
            }
            (_, None) => unreachable!("only folders and datasets are not opened"),
        }
    }
    family.map_or(Ok(()), |family| (family.read)(&group, options, sink))?;
    parts.finish();
    Ok(())
}

/// Reads one input that is already open.
pub fn read_source(source: Source, options: &Options, sink: &mut dyn Sink) -> Result<()> {
    let (source, format) = identify(source, options)?;
    read_identified(source, format, options, sink)
}

fn read_identified(
    mut source: Source,
    format: Option<&Format>,
    options: &Options,
    sink: &mut dyn Sink,
) -> Result<()> {
    let Some(format) = format else {
        sink.detected("empty");
        return Ok(());
    };
    if format.family().is_none() {
        sink.detected(&source.describe(format.name, &[]));
    }
    format.read(&mut source, options, sink)
}
