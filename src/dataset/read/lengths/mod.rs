//! The length of each stored record in one field. `scan` measures records, `side_file` reads the
//! index, and `cache` takes each length from the cheaper of the two.

pub(crate) mod cache;
pub(crate) mod side_file;
