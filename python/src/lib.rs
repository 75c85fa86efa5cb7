//! The Python binding. It converts values and errors, and leaves the format to the library.

#![warn(clippy::undocumented_unsafe_blocks)]

mod arrow;
mod arrow_capsule;
mod arrow_stream;
mod batches;
mod checks;
#[cfg(feature = "command")]
mod convert_files;
mod dataset;
mod decode;
mod encode;
mod epoch;
mod errors;
mod gil_cell;
mod gil_policy;
mod indices;
mod interruptible;
mod job;
mod pickling;
mod published;
mod read_into;
mod rebuilt;
mod records;
mod scans;
mod shutdown;
mod tensor;
mod values;
mod views;
mod writer;
mod writer_state;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use super::arrow::{ArrowBatches, ArrowInput, arrow_notes, empty_arrow_batch, is_remote};
    #[pymodule_export]
    use super::arrow_capsule::ArrowBatch;
    #[pymodule_export]
    use super::checks::{parity_share, protect, restore, validate};
    #[cfg(feature = "command")]
    #[pymodule_export]
    use super::convert_files::convert_files;
    #[pymodule_export]
    use super::{
        batches::Batches, dataset::Dataset, dataset::open, epoch::Epoch, job::abort_job,
        job::begin_job, job::commit_job, pickling::reopen, published::Published, records::Records,
        scans::index, views::Mixture, views::concat, views::zip, writer::Writer,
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
