//! Keeps the end of the interpreter from aborting the process.
//!
//! Before 3.14, Python ends a daemon thread that asks for the GIL during shutdown by calling
//! `pthread_exit`. glibc then unwinds the stack, and aborts at the first Rust frame that forbids
//! that. A cleanup handler runs before the unwinding, and parks the thread instead, as 3.14 does.
//!
//! A thread's cleanup handlers form a stack, whose pushes and pops must nest. Ours stays until the
//! thread ends, so it may only be the outermost. All others are pushed and popped within one block
//! of C, and therefore nest inside it.

/// Call this before anything that may run Python code. It acts once for each thread.
#[inline]
pub fn protect_thread() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    glibc::install_handler();
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc {
    use std::cell::OnceCell;
    use std::ffi::{c_int, c_void};
    use std::ptr;

    /// `struct _pthread_cleanup_buffer` of `pthread.h`.
    #[repr(C)]
    #[derive(Default)]
    struct CleanupBuffer {
        routine: usize,
        argument: usize,
        cancel_type: c_int,
        /// The address of the handler that was pushed before this one, or 0.
        previous: usize,
    }

    unsafe extern "C" {
        fn _pthread_cleanup_push(
            buffer: *mut CleanupBuffer,
            routine: extern "C" fn(*mut c_void),
            argument: *mut c_void,
        );
        fn _pthread_cleanup_pop(buffer: *mut CleanupBuffer, execute: c_int);
    }

    /// glibc runs a handler once the unwinding has passed its buffer's address. For a buffer that
    /// is not on the stack, that is before the first frame.
    struct Handler(*mut CleanupBuffer);

    impl Handler {
        /// `None` if the caller runs within the scope of another handler, as under `pthread_once`.
        fn push_outermost() -> Option<Self> {
            let handler = Self(Box::into_raw(Box::default()));
            // SAFETY: the buffer stays allocated until `drop` has popped it, on this same thread.
            let previous = unsafe {
                _pthread_cleanup_push(handler.0, park_during_shutdown, ptr::null_mut());
                (*handler.0).previous
            };
            (previous == 0).then_some(handler)
        }
    }

    impl Drop for Handler {
        fn drop(&mut self) {
            // SAFETY: a pop makes `previous` the top of the stack. Either this directly follows the
            // push, or `previous` is null and the thread is ending, so that no block with a handler
            // goes on. glibc holds no pointer to the buffer afterwards.
            unsafe {
                _pthread_cleanup_pop(self.0, 0);
                drop(Box::from_raw(self.0));
            }
        }
    }

    extern "C" fn park_during_shutdown(_: *mut c_void) {
        // SAFETY: this reads a flag, and may be called at any time without the GIL.
        while unsafe { pyo3::ffi::Py_IsInitialized() } == 0 {
            std::thread::sleep(std::time::Duration::MAX);
        }
    }

    #[inline]
    pub fn install_handler() {
        thread_local!(static HANDLER: OnceCell<Handler> = const { OnceCell::new() });
        let _ = HANDLER.try_with(|installed| {
            if installed.get().is_none()
                && let Some(handler) = Handler::push_outermost()
            {
                let _ = installed.set(handler);
            }
        });
    }
}
