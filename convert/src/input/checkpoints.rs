//! How a reader passes over what an earlier run has stored.

use serde_json::Value;

use super::sink::Sink;

/// The place of a resumable run in its inputs.
pub trait Checkpoints {
    /// Announces the input at this place among all inputs. It returns true if a run that is being
    /// resumed has stored all its records, and the input must then not be read. Inputs that are
    /// read as a group count as one, with the place of the first.
    fn skip_input(&mut self, place: usize) -> bool;

    /// Like [`skip_input`](Self::skip_input), for the next part of the current input, such as a
    /// file of a folder or a table of a group. Every run must announce the same parts in the same
    /// order, and the records of a part must not depend on whether earlier parts were read.
    fn skip_part(&mut self) -> bool;

    /// Keeps what a reader has learned about the current input, for a run that resumes within it.
    /// It must come before the input's first record.
    fn keep(&mut self, key: &str, state: Value);

    /// What the run that is being resumed gave to [`keep`](Self::keep) for the current input.
    fn recall(&self, key: &str) -> Option<Value>;

    /// Whether this run goes on from an earlier one, and so does not see all the records.
    fn has_resumed(&self) -> bool;
}

impl dyn Sink + '_ {
    /// See [`Checkpoints::skip_part`].
    pub(crate) fn skip_part(&mut self) -> bool {
        self.checkpoints().is_some_and(Checkpoints::skip_part)
    }
}
