//! The library, tested through its public interface.

mod anatomy;
mod batches;
mod check_options;
mod common;
mod conformance;
#[cfg(feature = "object-store")]
mod custom_store;
mod damage;
mod datasets;
mod epochs;
mod faults;
mod fields;
mod golden;
mod jobs;
mod lanes;
mod layout;
mod lies;
mod mapped;
mod origin;
mod packs;
mod parity;
mod parity_appends;
mod parity_sweep;
mod parity_versions;
mod read_ahead;
mod readings;
mod repair;
mod round_trip;
mod serde_fields;
mod shuffle;
mod side_names;
mod spec;
mod std_traits;
mod sweeps;
mod typed_batches;
