//! A mix that is made through the C interface has the order of the library's own.

use std::ffi::{CStr, CString};
use std::{ptr, slice};

use recshard::{Dataset, EpochOptions, Mix};
use recshard_c::dataset::{recshard_close, recshard_open};
use recshard_c::iterators::{recshard_epoch_free, recshard_epoch_state};
use recshard_c::mix::*;
use recshard_c::status::{RECSHARD_END, recshard_last_error};
use recshard_c::typed_batches::*;
use recshard_c::views::{recshard_select, recshard_slice};

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/v1/dataset");

#[track_caller]
fn ok(status: i32) {
    // SAFETY: the text lasts until this thread's next error.
    assert_eq!(status, 0, "{:?}", unsafe { CStr::from_ptr(recshard_last_error()) });
}

#[test]
fn a_resumed_mix_of_views_in_batches_has_the_order_of_the_library() -> recshard::Result<()> {
    let dataset = Dataset::open(GOLDEN)?;
    let sources = [dataset.slice(100..200)?.step_by(-3)?, dataset.select(vec![9, 4, 700])?];
    let mix = Mix::new(sources)?.weights(0, &[3.0, 1.0])?.weights(40, &[1.0, 2.0])?.length(90)?;
    let (mut expected, mut epoch) = (Vec::new(), mix.epoch(&EpochOptions::new().seed(7))?);
    while let Some(sample) = epoch.next_sample()? {
        expected.push((sample.index, sample.record.to_vec()));
    }
    // The tests of the Julia package expect the same.
    assert_eq!(
        Vec::from_iter(expected[..8].iter().map(|sample| sample.0)),
        [4, 2, 35, 3, 21, 34, 28, 18]
    );

    let mut found = Vec::new();
    // SAFETY: every pointer is to a local value or from the library, and is not used once freed.
    unsafe {
        let [mut dataset, mut sliced, mut selected] = [ptr::null_mut(); 3];
        ok(recshard_open(CString::new(GOLDEN).unwrap().as_ptr(), &mut dataset));
        ok(recshard_slice(dataset, 100, 200, -3, &mut sliced));
        ok(recshard_select(dataset, [9, 4, 700].as_ptr(), 3, &mut selected));
        let mut mix = ptr::null_mut();
        ok(recshard_mix_create([sliced.cast_const(), selected].as_ptr(), 2, &mut mix));
        for handle in [dataset, sliced, selected] {
            recshard_close(handle);
        }
        ok(recshard_mix_set_weights(mix, 40, [1.0, 2.0].as_ptr(), 2));
        ok(recshard_mix_set_weights(mix, 0, [3.0, 1.0].as_ptr(), 2));
        ok(recshard_mix_set_length(mix, 90));

        // Each batch comes from a new epoch, which resumes the one before.
        let mut option = CString::from(c"seed=7");
        loop {
            let (mut epoch, mut batch, mut state) = (ptr::null_mut(), ptr::null_mut(), ptr::null());
            ok(recshard_mix_epoch(mix, [option.as_ptr(), ptr::null()].as_ptr(), &mut epoch));
            ok(recshard_epoch_set_batches(epoch, 16, ptr::null(), 0, ptr::null()));
            let status = recshard_epoch_next_batch(epoch, &mut batch);
            ok(recshard_epoch_state(epoch, &mut state));
            option = CString::new([b"resume=", CStr::from_ptr(state).to_bytes()].concat()).unwrap();
            recshard_epoch_free(epoch);
            if status == RECSHARD_END {
                break;
            }
            ok(status);
            for place in 0..(*batch).count {
                let record = *(*batch).records.add(place);
                let record = slice::from_raw_parts(record.data, record.size);
                found.push((*(*batch).numbers.add(place), record.to_vec()));
            }
            recshard_typed_batch_free(batch);
        }
        recshard_mix_free(mix);
    }
    assert_eq!((found.len(), found), (90, expected));
    Ok(())
}
