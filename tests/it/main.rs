//! The library, tested through its public interface.

mod common;
mod datasets;
mod golden;
mod origin;
mod round_trip;
mod spec;
