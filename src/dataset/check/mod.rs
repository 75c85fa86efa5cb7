//! Looks after a dataset that may be damaged. `validate` lists all that is wrong, and `repair` copies
//! what is intact. `protect` adds parity, and `restore` puts files back from it.

mod held_folder;
mod open_damaged;
mod protect;
pub(crate) mod repair;
pub(crate) mod reports;
mod restore;
mod validate;
