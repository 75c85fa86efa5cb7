//! Turns Ctrl-C and SIGTERM into an error, so that a writer gets to remove its temporary files.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::error::{Error, Result};

/// The signal that arrived, or 0.
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// From now on a signal makes [`check`] fail. A second Ctrl-C ends the process at once.
pub fn catch() -> Result<()> {
    let pressed_once = Arc::new(AtomicBool::new(false));
    let register = || {
        flag::register_conditional_shutdown(SIGINT, 128 + SIGINT, pressed_once.clone())?;
        // Caught, a file-size limit is a write error like a full disk.
        #[cfg(unix)]
        flag::register(signal_hook::consts::SIGXFSZ, Arc::default())?;
        flag::register(SIGINT, pressed_once.clone())?;
        flag::register_usize(SIGINT, SIGNAL.clone(), SIGINT as usize)?;
        flag::register_usize(SIGTERM, SIGNAL.clone(), SIGTERM as usize)
    };
    SIGNAL.store(0, Ordering::Relaxed);
    register().map(drop).map_err(|cause| Error::Io(format!("cannot catch signals: {cause}")))
}

pub fn check() -> Result<()> {
    match SIGNAL.load(Ordering::Relaxed) {
        0 => Ok(()),
        signal => Err(Error::Interrupted(signal as u8)),
    }
}
