//! Survives the SIGBUS that reading a map raises once its file is cut or its disk fails.
//!
//! The handler marks the map as failed, puts zero pages in its place and returns. The reads that
//! are under way then fail their checks and look again by position, as all later reads do at once.
//! So only the file itself, never the zeros, can show that a record is damaged.
//!
//! A process has one handler, and others install theirs after ours: `faulthandler`, or PyTorch in
//! each worker. Reads therefore put ours back in front, and it passes on every signal that is not
//! about one of our maps.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

static IS_NEEDED: AtomicBool = AtomicBool::new(false);
/// The [`period`] in which the handler was last seen to be ours.
static CHECKED: AtomicU64 = AtomicU64::new(0);

/// Installs the handler, for a new map.
pub(super) fn install() {
    IS_NEEDED.store(true, Relaxed);
    check(period());
}

/// Makes sure that the handler is still ours, if any file has been mapped. The system call that
/// tells would slow a get down by a third, so it is made at most once in each [`period`].
#[inline]
pub(crate) fn keep_installed() {
    if IS_NEEDED.load(Relaxed) {
        let now = period();
        if CHECKED.load(Relaxed) != now {
            check(now);
        }
    }
}

#[cold]
fn check(now: u64) {
    #[cfg(unix)]
    unix::put_in_front();
    CHECKED.store(now, Relaxed);
}

/// A number that changes about every 20 microseconds, which is less than a fork or a cut takes.
#[inline]
fn period() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the instruction is part of x86-64, and only reads the processor's clock.
    return unsafe { std::arch::x86_64::_rdtsc() } >> 16;
    #[cfg(not(target_arch = "x86_64"))]
    return std::time::UNIX_EPOCH.elapsed().map_or(0, |time| (time.as_nanos() >> 14) as u64);
}

/// Windows lets no one cut a mapped file.
#[cfg(unix)]
mod unix {
    use std::ffi::{c_int, c_void};
    use std::{mem, ptr};

    use libc::{SIGBUS, sigaction, siginfo_t};
    use once_cell::race::OnceBox;

    use crate::storage::map;

    type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

    macro_rules! handlers {
        ($($place:literal)*) => { [$(handle::<$place>),*] };
    }

    /// Each action that we displace gets a handler of its own, which passes signals on to it. The
    /// displaced handler may in turn call or restore an earlier one of ours. With a single handler,
    /// the two would pass a signal back and forth for ever.
    static HANDLERS: [Handler; 16] = handlers!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    static DISPLACED: [OnceBox<sigaction>; 16] = [const { OnceBox::new() }; 16];

    /// Sets the action for SIGBUS to `new`, if given, and returns the one from before.
    fn exchange(new: Option<&sigaction>) -> sigaction {
        // SAFETY: zeros are a valid `sigaction`, and both pointers are valid or null. `new` names one
        // of `HANDLERS`, or is an action that the process had before.
        unsafe {
            let mut old = mem::zeroed();
            sigaction(SIGBUS, new.map_or(ptr::null(), ptr::from_ref), &mut old);
            old
        }
    }

    pub(super) fn put_in_front() {
        let mut current = exchange(None);
        while !HANDLERS.iter().any(|&ours| ours as usize == current.sa_sigaction) {
            let is_current = |known: &OnceBox<sigaction>| {
                known.get_or_init(|| Box::new(current)).sa_sigaction == current.sa_sigaction
            };
            let Some(place) = DISPLACED.iter().position(is_current) else { return };
            // The mask and the other flags stay, since the displaced handler expects them.
            let mut ours = current;
            ours.sa_sigaction = HANDLERS[place] as usize;
            ours.sa_flags =
                ours.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO | libc::SA_ONSTACK;
            let displaced = exchange(Some(&ours));
            if displaced.sa_sigaction == current.sa_sigaction {
                return;
            }
            // Another thread has installed a handler in between.
            current = displaced;
        }
    }

    /// This uses only atomics and system calls, as a signal handler must.
    ///
    /// # Safety
    /// The arguments must be those that the system gives to a handler.
    unsafe extern "C" fn handle<const PLACE: usize>(
        signal: c_int,
        info: *mut siginfo_t,
        context: *mut c_void,
    ) {
        // SAFETY: passed on to the caller.
        unsafe {
            if !info.as_ref().is_some_and(replace_failed_map)
                && let Some(displaced) = DISPLACED[PLACE].get()
            {
                pass_on(displaced, signal, info, context);
            }
        }
    }

    /// Returns whether the signal is a fault in one of our maps, which can now be read again.
    fn replace_failed_map(info: &siginfo_t) -> bool {
        if !matches!(info.si_code, libc::BUS_ADRALN | libc::BUS_ADRERR | libc::BUS_OBJERR) {
            return false;
        }
        // SAFETY: a signal with one of those codes has an address.
        let address = unsafe { info.si_addr() } as usize;
        map::mark_failed(address).is_some_and(|(start, len)| {
            let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON;
            // SAFETY: the interrupted thread is reading this map, so it is not unmapped meanwhile.
            // No reference points into a watched map, so its contents may change.
            let zeros = unsafe { libc::mmap(start as _, len, libc::PROT_READ, flags, -1, 0) };
            zeros != libc::MAP_FAILED
        })
    }

    /// Does what the system would have done under `action`.
    ///
    /// # Safety
    /// As for [`handle`].
    unsafe fn pass_on(
        action: &sigaction,
        signal: c_int,
        info: *mut siginfo_t,
        context: *mut c_void,
    ) {
        // SAFETY: `action` came from the system, so `SA_SIGINFO` tells the type of its handler.
        unsafe {
            if matches!(action.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN) {
                exchange(Some(action));
                libc::raise(signal);
                return;
            }
            if action.sa_flags & libc::SA_RESETHAND != 0 {
                libc::signal(signal, libc::SIG_DFL);
            }
            if action.sa_flags & libc::SA_SIGINFO != 0 {
                mem::transmute::<usize, Handler>(action.sa_sigaction)(signal, info, context);
            } else {
                mem::transmute::<usize, unsafe extern "C" fn(c_int)>(action.sa_sigaction)(signal);
            }
        }
    }
}
