//! Describes the inputs and options of a conversion, so that only the same one resumes it.

use recshard::internal::{Request, absolute};

use crate::error::{Error, Result};
use crate::formats::dataset;
use crate::options::Options;
use crate::read::Input;

/// Refuses a conversion that cannot resume.
pub fn describe(inputs: &[Input], options: &Options) -> Result<Request> {
    if options.shuffle || options.split.is_some() {
        return Err(Error::usage(
            "--resume cannot be used with --shuffle or --split; convert with --resume first, and \
             then shuffle or split that dataset"
                .into(),
        ));
    }
    let mut request = vec![("the version of recshard".into(), env!("CARGO_PKG_VERSION").into())];
    request.extend(describe_options(options));
    for input in inputs {
        let (Some(path), Some(version)) = (input.path(), version(input, options)?) else {
            return Err(Error::usage(format!(
                "{input}: --resume cannot tell whether this input stays the same, as with a pipe; \
                 save it to a file first, or leave out --resume"
            )));
        };
        let name = format!("the input {}", absolute(path)?.display());
        request.push((name, format!("{} {version}", input.size().unwrap_or(0))));
    }
    Ok(request)
}

/// The options that decide the bytes and are not at their defaults. They are taken from the derived
/// `Debug`, so that a new option cannot be forgotten.
fn describe_options(options: &Options) -> Request {
    let list = |options: &Options| {
        let Options { cancel, threads, overwrite, resume, parity, shuffle_memory, .. } =
            Options::default();
        let compression = Some(options.compression.unwrap_or_default());
        let options = options.clone();
        let options = Options {
            cancel,
            threads,
            overwrite,
            resume,
            parity,
            shuffle_memory,
            compression,
            ..options
        };
        let mut all = Request::new();
        for line in format!("{options:#?}").lines().filter_map(|line| line.strip_prefix("    ")) {
            match (line.split_once(": ").filter(|_| !line.starts_with(' ')), all.last_mut()) {
                (Some((name, value)), _) => all.push((format!("the option {name}"), value.into())),
                (None, Some((_, value))) => value.push_str(line.trim_start()),
                (None, None) => {}
            }
        }
        all
    };
    let defaults = list(&Options::default());
    list(options).into_iter().filter(|option| !defaults.contains(option)).collect()
}

fn version(input: &Input, options: &Options) -> Result<Option<String>> {
    if let Input::Dataset { paths, .. } = input {
        return Ok(Some(dataset::open(paths, &options.cancel)?.identity().to_string()));
    }
    Ok(input.version())
}
