//! Makes a huge allocation a finding. libFuzzer's own limit misses one that is never touched.

use std::alloc::{GlobalAlloc, Layout, System};

const LARGEST: usize = 512 << 20;

struct Wary;

#[global_allocator]
static ALLOCATOR: Wary = Wary;

/// Aborts, since an allocator may not unwind, and a null would be reported as a polite error.
fn check(size: usize) {
    if size > LARGEST {
        eprintln!("an allocation of {size} bytes");
        std::process::abort();
    }
}

// SAFETY: every call goes to `System` with its arguments unchanged, so the caller's promises are
// those that `System` needs.
unsafe impl GlobalAlloc for Wary {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        check(layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        check(layout.size());
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        check(size);
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
