//! Asks the kernel for large pages, each of which saves hundreds of page faults.

use std::mem::MaybeUninit;

/// Linux then backs the aligned parts of `room` with huge pages, where it has some. Other systems take
/// no such hint.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn prefer_huge_pages(room: &mut [MaybeUninit<u8>]) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let skipped = room.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        let Some(aligned) = room.get_mut(skipped..) else { return };
        let len = aligned.len() - aligned.len() % HUGE_PAGE;
        // SAFETY: the range lies within `room`, and this advice changes none of its contents.
        unsafe { libc::madvise(aligned.as_mut_ptr().cast(), len, libc::MADV_HUGEPAGE) };
    }
}
