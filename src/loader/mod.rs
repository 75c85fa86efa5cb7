//! Feeds training. An epoch turns the positions of an order into record numbers and reads those ahead
//! on other threads, and batches stack their fields into arrays.

pub(crate) mod batches;
pub(crate) mod chunk_map;
pub(crate) mod column;
pub(crate) mod columns;
pub(crate) mod epoch;
mod lane_choice;
mod loss_limits;
pub(crate) mod mix;
pub(crate) mod number;
pub(crate) mod options;
mod order;
mod plan;
mod read_ahead;
pub(crate) mod stack;
mod stacker;
pub(crate) mod state;
mod stretch;
pub(crate) mod tensor;
mod window_buffer;
