//! Copies a dataset byte for byte, and deletes records from one.
//!
//! `copy` moves a stored dataset, `copy_side_files` its parity and indexes, and `copy_view` a saved view.
//! `delete` runs a takedown: `plan` chooses the shards, `leftovers` the unlisted files that must go too,
//! `reencode` writes the new shards and `summary` the fields of the new manifest. Both publish through
//! a `Revision`, and `cleanup` does what follows that, also for a run that was killed.

mod cleanup;
pub(crate) mod copy;
mod copy_side_files;
mod copy_view;
pub(crate) mod delete;
mod leftovers;
mod meter;
mod plan;
mod reencode;
mod summary;
