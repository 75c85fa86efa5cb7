//! A dataset: many shards under one manifest. `read` opens and reads one, `write` fills shards,
//! `publish` makes them visible, `job` spreads a write over many tasks, `check` validates, repairs,
//! protects and restores, `index` and `key_index` store indexes of its records, and `side_files`
//! looks after those and the parity.

pub(crate) mod check;
#[cfg(test)]
pub(crate) mod fault_tests;
pub(crate) mod index;
pub(crate) mod job;
mod key_index;
pub(crate) mod publish;
pub(crate) mod read;
pub(crate) mod rewrite;
pub(crate) mod side_files;
pub(crate) mod view_folder;
pub(crate) mod write;
