//! Memory for the numeric columns of a long stream.
//!
//! A caller that keeps every batch needs fresh memory for each. With ordinary pages, the faults take
//! longer than unpacking the numbers does. So columns are cut from slabs of huge pages, each of which is
//! freed with its last column.

use std::sync::Mutex;

use arrow_buffer::{Buffer, ToByteSlice};
use bytes::BytesMut;
use recshard::internal::prefer_huge_pages;

const SLAB_SIZE: usize = 16 << 20;
/// A stream uses slabs only after this many bytes, so that a small table stays small.
const SMALL_STREAM: usize = 4 << 20;

#[derive(Default)]
pub(crate) struct Slabs(Mutex<Cursor>);

#[derive(Default)]
struct Cursor {
    /// What is left of the latest slab, as spare capacity.
    rest: BytesMut,
    /// How many bytes the stream's columns have taken.
    taken: usize,
}

impl Slabs {
    pub fn keep(&self, words: Vec<u64>) -> Buffer {
        let bytes = words.to_byte_slice();
        let Some(mut room) = self.room_for(bytes.len()) else { return Buffer::from_vec(words) };
        room.extend_from_slice(bytes);
        room.freeze().into()
    }

    /// Empty room for `size` bytes, which is aligned for words.
    fn room_for(&self, size: usize) -> Option<BytesMut> {
        // It never waits, since a fork may have left the lock with a thread that is gone.
        let mut cursor = self.0.try_lock().ok()?;
        let Cursor { rest, taken } = &mut *cursor;
        *taken = taken.saturating_add(size);
        if *taken <= SMALL_STREAM || size > SLAB_SIZE / 4 {
            return None;
        }
        if !rest.try_reclaim(size) {
            let mut slab = Vec::new();
            slab.try_reserve_exact(SLAB_SIZE).ok()?;
            prefer_huge_pages(slab.spare_capacity_mut());
            *rest = bytes::Bytes::from(slab).into();
        }
        rest.as_ptr().cast::<u64>().is_aligned().then(|| {
            let after = rest.split_off(size);
            std::mem::replace(rest, after)
        })
    }
}

#[test]
fn columns_keep_their_words_while_slabs_are_filled_and_freed() {
    let (slabs, mut kept) = (Slabs::default(), Vec::new());
    let words = |number: u64| vec![number; 10_000 + number as usize];
    for number in 0..600 {
        let column = slabs.keep(words(number));
        kept.extend((number % 250 < 3).then_some((number, column)));
    }
    assert!(slabs.0.lock().unwrap().rest.capacity() > 0);
    for (number, column) in kept {
        assert_eq!(column.typed_data::<u64>(), words(number));
    }
}
