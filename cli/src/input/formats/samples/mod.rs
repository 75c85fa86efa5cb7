//! Record files of other frameworks, archives and folders.

pub mod example;
pub mod folder;
mod left_out;
mod mxnet;
pub mod tfrecord;
mod webdataset;

use super::Format;

pub const FORMATS: &[Format] = &[tfrecord::FORMAT, mxnet::FORMAT, webdataset::FORMAT];

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "samples")]
#[command(next_help_heading = "TFRecord files and folders")]
pub struct Options {
    /// Turn each tf.Example of a TFRecord file into fields
    #[arg(long)]
    pub parse_example: bool,
    /// Give each file the `class` and the number (`label`) of the top-level folder that it is in
    #[arg(long)]
    pub labels: bool,
    /// Take only a folder's files whose path matches, such as '*.jpg'. May be repeated
    #[arg(long, value_name = "GLOB")]
    pub include: Vec<glob::Pattern>,
}
