//! A dataset: many shards under one manifest. `read` opens and reads one, `write` fills shards,
//! `publish` makes them visible, `job` spreads a write over many tasks, `check` validates, repairs,
//! protects and restores, and `index` stores the lengths of its records.

pub(crate) mod check;
#[cfg(test)]
pub(crate) mod fault_tests;
pub(crate) mod index;
pub(crate) mod job;
pub(crate) mod publish;
pub(crate) mod read;
pub(crate) mod write;
