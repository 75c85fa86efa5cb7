//! Describes the inputs and options of a conversion, so that only the same one resumes it.
//!
//! A request has the version of recshard, a pair for each option that is not at its default, and
//! a pair for each input. A local input is known by its bytes, so it may be touched or moved.

mod content_hash;
mod first_release;

use std::cell::Cell;

use recshard::Digest;
use recshard::internal::{Difference, Request, Run, without_revision};
use serde_json::{Map, Value, json};

use self::content_hash::hash_contents;
use crate::error::{Error, Result};
use crate::event::{Event, Stage};
use crate::layouts::{Input, Plan};
use crate::options::Options;

const VERSION: &str = "the version of recshard";
const OPTION: &str = "the option ";
const INPUT: &str = "the input ";
/// Starts the value of an input that was hashed. That of any other starts with its size.
const HASHED: &str = "hash:";
/// The options that have no effect on the bytes of the shards.
const IRRELEVANT: [&str; 5] = ["threads", "overwrite", "resume", "parity", "shuffle_memory"];

/// Refuses a conversion that cannot resume.
pub fn check_resumable(plan: &Plan, options: &Options) -> Result<()> {
    if options.shuffle || options.split.is_some() {
        return Err(Error::usage(
            "--resume cannot be used with --shuffle or --split; convert with --resume first, and \
             then shuffle or split that dataset"
                .into(),
        ));
    }
    match plan.parts().map(|part| &part.file).find(|file| file.version().is_none()) {
        Some(input) => Err(Error::usage(format!(
            "{input}: --resume cannot tell whether this input stays the same, as with a pipe; \
             save it to a file first, or leave out --resume"
        ))),
        None => Ok(()),
    }
}

pub struct ConversionRequest {
    request: Request,
    /// The same request as the first release described it.
    former: Request,
}

impl ConversionRequest {
    /// Reads every local input once. The inputs must have passed [`check_resumable`].
    pub fn new(plan: &Plan, options: &Options, report: &dyn Fn(Event)) -> Result<Self> {
        let version = format!("{} (request 3)", env!("CARGO_PKG_VERSION"));
        let mut request = vec![(VERSION.into(), version)];
        request.extend(describe_options(options));
        report(Event::Started { stage: Stage::Hashing, total: plan.size() });
        let done = Cell::new(0);
        let progress = |bytes| {
            done.set(done.get() + bytes);
            report(Event::Progress(done.get()));
        };
        for input in &plan.inputs {
            request.push(describe_input(input, options, &progress)?);
        }
        report(Event::Finished);
        Ok(Self { request, former: first_release::describe(plan, options)? })
    }
}

fn describe_options(options: &Options) -> Request {
    let values = |options: &Options| {
        let compression = Some(options.compression.unwrap_or_default());
        let all = serde_json::to_value(Options { compression, ..options.clone() });
        all.and_then(serde_json::from_value::<Map<_, _>>).expect("options serialise as a map")
    };
    let defaults = values(&Options::default());
    let matters = |(name, value): &(String, Value)| {
        defaults.get(name) != Some(value) && !IRRELEVANT.contains(&name.as_str())
    };
    let changed = values(options).into_iter().filter(matters);
    let mut pairs =
        Request::from_iter(changed.map(|(k, v)| (format!("{OPTION}{k}"), v.to_string())));
    // Whether a map of serde_json is sorted depends on that crate's features.
    pairs.sort();
    pairs
}

/// The value starts with a word that changes only if the bytes do. The rest, like the name, is
/// what else can decide the records.
fn describe_input(
    input: &Input,
    options: &Options,
    progress: &dyn Fn(u64),
) -> Result<(String, String)> {
    let (name, state) = match hash_contents(input, options, progress)? {
        // A file's name can decide its format, its header and the name of its field.
        Some(hash) => {
            let name = without_revision(&input.location());
            let name = name.file_name().unwrap_or_default().display().to_string();
            (name, format!("{HASHED}{hash}"))
        }
        // An ETag means something only together with its URL. The Hub's are hashes of the contents.
        None => {
            let name = without_revision(input.to_string().as_ref()).display().to_string();
            (name, format!("{} {}", input.size().unwrap_or(0), version(input)))
        }
    };
    let added = match input {
        Input::Part(part, _) => {
            json!((&part.columns, part.decoder.as_ref().map(|d| d.fingerprint())))
        }
        Input::Files(files, _) => json!((
            files.marks_splits,
            files.classes.as_ref().map(|c| Digest::of(json!(c.labels).to_string().as_bytes()))
        )),
        _ => Value::Null,
    };
    Ok((format!("{INPUT}{name}"), format!("{state} {added}")))
}

/// What changes when a file does, or any file of a folder of samples. Released checkpoints hold it.
fn version(input: &Input) -> String {
    let Input::Files(files, _) = input else {
        return input.part().and_then(|part| part.file.version()).unwrap_or_default();
    };
    let (mut first, mut second) = (crc32fast::Hasher::new(), 0);
    for file in files.items.iter().map(|(file, _)| file).chain(&files.metadata) {
        let line =
            format!("{}\0{}\0{}\0", file.path(), file.size(), file.version().unwrap_or_default());
        first.update(line.as_bytes());
        second = crc32c::crc32c_append(second, line.as_bytes());
    }
    format!("{:08x}{second:08x}", first.finalize())
}

impl Run for ConversionRequest {
    fn request(&self) -> &Request {
        &self.request
    }

    fn former_request(&self) -> &Request {
        &self.former
    }

    fn difference(&self, earlier: &Request) -> Difference {
        let is_former = earlier.first() == self.former.first();
        difference(earlier, if is_former { &self.former } else { &self.request })
    }
}

fn difference(earlier: &Request, now: &Request) -> Difference {
    let pairs = |request: &Request, kind: &str| {
        Request::from_iter(request.iter().filter(|(name, _)| name.starts_with(kind)).cloned())
    };
    let (old, new) = (pairs(earlier, OPTION), pairs(now, OPTION));
    if let Some((name, _)) = new.iter().chain(&old).find(|o| old.contains(o) != new.contains(o)) {
        return Difference::Certain(format!("{name} has changed"));
    }
    let (old, new) = (pairs(earlier, INPUT), pairs(now, INPUT));
    if old.len() != new.len() {
        return Difference::Certain("the number of the inputs has changed".into());
    }
    let mut doubt = None;
    for (old, new) in old.iter().zip(&new).filter(|(old, new)| old != new) {
        let [before, after] = [old, new].map(|(_, value)| value.split(' ').next().unwrap_or(""));
        if before != after && before.starts_with(HASHED) == after.starts_with(HASHED) {
            return Difference::Certain(format!("{} has changed", new.0));
        }
        doubt.get_or_insert_with(|| format!("{} may have changed", new.0));
    }
    Difference::Possible(doubt.unwrap_or_else(|| format!("{VERSION} has changed")))
}
