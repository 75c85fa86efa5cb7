//! The one way by which many records are read: scans, epochs, columns, lengths, batches and Arrow.
//!
//! # The path of a record
//!
//! 1. A **plan** (`plans/`) says which records come next. `chunks.rs` walks through stored chunks
//!    and asks for ranges. `ordered.rs` follows an epoch's order, whether in turn, shuffled, in
//!    lanes, mixed or grouped, and asks for indices. Records that cost a request or a whole chunk
//!    are put into a [`SharedRead`](shared_read::SharedRead), such as a window. For batches by
//!    budget or by bucket, `pools.rs` and `schedule.rs` have worked out the order beforehand.
//! 2. The **executor** (`executor.rs`) turns the plan into tasks of about 1 MiB, and keeps a bounded
//!    number of them on its threads. It alone knows the order of results, the memory budget,
//!    forks, cancelling, and the error that ends a pass.
//! 3. A **task** (`task.rs`) runs on any of those threads. It takes its records from their shared
//!    reads, and sends a [`Request`](source::Request) for the others to the
//!    [`Source`](source::Source). A view passes that on to its parents, until a stored dataset has
//!    `shard/read/` read the records and check them.
//! 4. The **rule for losses** (`losses.rs`) makes a lost record an error, leaves it out, or puts a
//!    filler in its place.
//! 5. The **stage** (`stage.rs`, `stages/`) turns the records into what the caller gets, on the
//!    same thread, while they are still in its cache. From packed chunks, a stage that makes arrays
//!    gets the *cells* of its fields instead, and no record is made.
//! 6. The executor hands the results back in order, and checks the losses against their budget.
//!    `records.rs`, `epoch.rs` and `batches.rs` are the iterators that callers see.
//!
//! A single `get` has a shorter path of its own, in `dataset/read/get.rs`.
//!
//! # Adding a stage
//!
//! Implement [`Stage`](stage::Stage), and give it to `Epoch::pipe` or `Dataset::pipe`. It says how
//! many records make one result, which fields it needs, and how large its results are. Nothing in
//! the plans or the executor changes. `stages/digest.rs` is a short example. To add an array to typed
//! batches, as `recshard-media` does for images, implement
//! [`FieldDecoder`](stages::decode::FieldDecoder) instead.

pub(crate) mod batches;
pub(crate) mod epoch;
pub(crate) mod executor;
pub(crate) mod losses;
pub(crate) mod plans;
pub(crate) mod records;
mod shared_read;
pub(crate) mod source;
pub(crate) mod stage;
pub(crate) mod stages;
mod task;
