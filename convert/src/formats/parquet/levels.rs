//! Reads the repetition levels of a Parquet page, which tell where its rows start.

use recshard::internal::varint;

/// Calls `visit(starts_row, count)` for each run of the first `count` levels in `bytes`, which are
/// in Parquet's hybrid of run lengths and bit packing. If `starts_row`, each level of the run is
/// zero. Damaged levels just end the runs, since the parquet crate reports them.
pub fn for_each_run(
    mut bytes: &[u8],
    max_level: i16,
    mut count: u64,
    mut visit: impl FnMut(bool, u64),
) {
    let width = (i16::BITS - max_level.leading_zeros()) as usize;
    while count > 0
        && let Some(header) = varint::take_lenient(&mut bytes)
    {
        let (is_packed, length) = (header & 1 == 1, header >> 1);
        let size =
            if is_packed { length.saturating_mul(width as u64) } else { width.div_ceil(8) as u64 };
        let (data, rest) = bytes.split_at(size.min(bytes.len() as u64) as usize);
        bytes = rest;
        if !is_packed {
            visit(data.iter().all(|&byte| byte == 0), length.min(count));
            count -= length.min(count);
            continue;
        }
        let levels = count.min((data.len() * 8 / width) as u64);
        for level in 0..levels as usize {
            let mut bits = level * width..(level + 1) * width;
            visit(bits.all(|bit| data[bit / 8] >> (bit % 8) & 1 == 0), 1);
        }
        count -= levels;
    }
}

#[test]
fn runs_and_packed_groups_are_read_up_to_the_count() {
    // Three zeros, 300 twos, and a packed group that starts 0, 1, 2, 0.
    let bytes = [6, 0, 0xd8, 4, 2, 3, 0b0010_0100, 0];
    let mut runs = Vec::new();
    for_each_run(&bytes, 2, 307, |starts_row, count| runs.push((starts_row, count)));
    assert_eq!(runs, [(true, 3), (false, 300), (true, 1), (false, 1), (false, 1), (true, 1)]);
}
