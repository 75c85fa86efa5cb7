//! Looks after a dataset that may be damaged. `validate` lists all that is wrong, and `repair` copies
//! what is intact. `protect` adds parity, and `restore` puts files back from it.

mod held_folder;
mod json;
mod open_damaged;
mod progress;
mod protect;
mod protect_set;
pub(crate) mod protection;
pub(crate) mod repair;
pub(crate) mod restore;
mod restore_shard;
pub(crate) mod validate;
mod validate_parity;
