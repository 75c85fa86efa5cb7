//! Record files of other frameworks, archives and folders.

use super::Format;

pub const FORMATS: &[Format] = &[];

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "samples")]
#[command(next_help_heading = "Record files, archives and folders")]
pub struct Options {}

pub fn read_folder(
    path: &std::path::Path,
    _: &crate::input::Options,
    _: &dyn Fn(u64),
    _: &mut dyn crate::input::Sink,
) -> crate::input::Result<()> {
    Err(crate::input::Error::Usage(format!("{} is a folder; name its files", path.display())))
}
