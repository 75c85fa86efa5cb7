//! What a binding must know about an epoch to count its losses and to wait for it.

use super::epoch::Epoch;

impl Epoch {
    /// The `skip_damaged` and `max_lost` that hold for all the datasets that it reads.
    #[doc(hidden)]
    pub fn loss_limits(&self) -> (bool, Option<u64>) {
        let policy = self.plan.view.summary().policy;
        (policy.skip_damaged, policy.max_lost)
    }

    /// Whether it groups by length, so that a read may start with a long scan.
    #[doc(hidden)]
    pub fn groups_by_length(&self) -> bool {
        self.plan.options.by_length.is_some()
    }
}
