//! Describes a conversion as the first release did, to recognise its checkpoints and receipts.
//!
//! That release knew an option by its field's name and `Debug` text, and an input by its path, size
//! and modification time or ETag. `testdata/resume-v1/requests.json` has what it stored.

use recshard::internal::{Request, absolute};

use super::{INPUT, OPTION, VERSION, version};
use crate::error::Result;
use crate::formats::dataset;
use crate::layouts::{Input, Plan};
use crate::options::Options;

pub fn describe(plan: &Plan, options: &Options) -> Result<Request> {
    let mut request = vec![(VERSION.into(), "0.1.0".into())];
    request.extend(describe_options(options));
    for input in &plan.inputs {
        let version = match input {
            Input::Dataset { paths, .. } => {
                dataset::open(paths, &options.cancel)?.identity().to_string()
            }
            Input::Part(part, origin) if origin.tree.is_whole() || !part.columns.is_empty() => {
                format!("{} {:?}", version(input), part.columns)
            }
            _ => version(input),
        };
        let path =
            absolute(Some(input.location()).filter(|path| path != "").unwrap_or(".".into()))?;
        let size = input.size().unwrap_or(0);
        request.push((format!("{INPUT}{}", path.display()), format!("{size} {version}")));
    }
    Ok(request)
}

fn describe_options(options: &Options) -> Request {
    let compression = options.compression.filter(|&codec| codec != Default::default());
    let (options, defaults) = (Options { compression, ..options.clone() }, Options::default());
    let mut request = Request::new();
    macro_rules! describe {
        ($($field:ident)*) => {$(
            if options.$field != defaults.$field {
                let value = format!("{:#?},", options.$field).lines().map(str::trim_start).collect();
                request.push((format!("{OPTION}{}", stringify!($field)), value));
            }
        )*};
    }
    describe!(format charset skip_bad fields parse_json json_path arrays delimiter quoting escape);
    describe!(row_names header no_header columns skip_lines types nulls decimal thousands);
    describe!(array_fields parse_example blobs labels include append shards shard_size name);
    describe!(compression solid chunk_size record_encoding metadata);
    request
}

#[test]
fn options_are_described_as_the_first_release_stored_them_and_serialise_without_loss() {
    let golden = include_str!("../../../testdata/resume-v1/requests.json");
    for (options, stored) in serde_json::from_str::<Vec<(Options, Request)>>(golden).unwrap() {
        assert_eq!(describe_options(&options), stored);
        let copy = serde_json::from_value(serde_json::to_value(options).unwrap()).unwrap();
        assert_eq!(describe_options(&copy), stored);
    }
}
