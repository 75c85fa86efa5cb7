//! The strict readers, on any bytes.

use crate::reading::{self, strict};
use crate::reseal;

pub fn run(input: &[u8]) {
    for shard in reseal::variants(input) {
        let streamed = reading::stream(&shard);
        let indexed = reading::dataset(strict().open_source("x", shard));
        assert!(indexed.lost == 0 && !indexed.open_ended, "a strict reader skipped records");
        if streamed.finished && indexed.finished {
            assert!(streamed.records == indexed.records);
        }
    }
}
