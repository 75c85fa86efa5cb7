//! The Python binding. It converts values and errors, and leaves the format to the library.

#![warn(clippy::undocumented_unsafe_blocks)]

/// The docstring that `recshard/_native.pyi` has for a public name.
macro_rules! docstring {
    ($name:literal) => {
        include_str!(concat!(env!("OUT_DIR"), "/", $name))
    };
}

mod arrangement;
mod arrow;
mod batches;
mod buffer_ring;
mod checks;
mod choice;
#[cfg(feature = "command")]
mod convert_files;
mod dataset;
mod decode;
mod encode;
mod epoch;
mod errors;
mod gil;
mod images;
mod indices;
mod interruptible;
mod job;
mod join;
mod keys;
mod map;
mod open;
mod pack;
mod read_into;
mod records;
mod rewrite;
mod shutdown;
mod writer;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[cfg(feature = "command")]
    #[pymodule_export]
    use super::convert_files::{convert_files, preview_files};
    #[pymodule_export]
    use super::{
        arrow::{ArrowBatch, ArrowBatches, ArrowInput, ArrowTable, arrow_notes, empty_arrow_batch},
        batches::Batches,
        buffer_ring::BufferRing,
        checks::{index, parity_share, protect, restore, validate},
        choice::check_padded_size,
        dataset::Dataset,
        epoch::Epoch,
        images::check_image_field,
        job::{JobPart, abort_job, begin_job, commit_job},
        join::join,
        keys::diff,
        map::{MapPart, MapRun, check_map_losses, map_parts, merge_parts},
        open::{Mixture, concat, is_remote, open, reopen, zip},
        records::Records,
        rewrite::{copy, delete},
        writer::{Published, Writer},
    };
    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    /// Runs the command line, and returns its exit status.
    #[cfg(feature = "command")]
    #[pyo3::pyfunction]
    fn run_command(py: pyo3::Python, arguments: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| recshard_cli::run(arguments))
    }
}
