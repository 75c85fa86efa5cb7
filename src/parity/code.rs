//! The Reed-Solomon code. It treats every 64 bytes of a row alone, so one call can serve the
//! neighbouring stripes whose blocks stand side by side in each row.
//!
//! This is the high-rate code of `reed-solomon-simd`. It is driven through that crate's transforms,
//! since its own encoder holds all the rows of data at once.
//!
//! A stripe is encoded in groups of rows, so memory does not grow with it. To rebuild, it is
//! encoded again with zeros for the lost blocks, and a small system is solved for them. That is
//! less work than the crate's general decoder.

use reed_solomon_simd::engine::utils::xor;
use reed_solomon_simd::engine::{DefaultEngine, Engine, GF_MODULUS, ShardsRefMut, tables};

/// 32 elements of GF(2^16): their low bytes, and then their high bytes.
pub(super) type Unit = [u8; 64];

/// Works out parity. Its buffers are kept from one call to the next.
#[derive(Default)]
pub(crate) struct Encoder {
    sum: Vec<Unit>,
    group: Vec<Unit>,
}

impl Encoder {
    /// The parity rows of `data_rows` rows of `width` bytes. `fill` gets the number of a row and
    /// room for that row and those after it, at most as many as there are parity rows.
    pub(super) fn encode<E>(
        &mut self,
        (data_rows, parity_rows): (usize, usize),
        width: usize,
        mut fill: impl FnMut(usize, &mut [u8]) -> Result<(), E>,
    ) -> Result<&[u8], E> {
        let (engine, units) = (DefaultEngine::new(), width / size_of::<Unit>());
        self.sum.resize(parity_rows * units, [0; 64]);
        self.group.resize(parity_rows * units, [0; 64]);
        for first in (0..data_rows).step_by(parity_rows) {
            let count = parity_rows.min(data_rows - first);
            let group = if first == 0 { &mut self.sum } else { &mut self.group };
            let (filled, unused) = group.split_at_mut(count * units);
            fill(first, filled.as_flattened_mut())?;
            unused.fill([0; 64]);
            let mut rows = ShardsRefMut::new(parity_rows, units, group);
            engine.ifft(&mut rows, 0, parity_rows, count, first + parity_rows);
            if first > 0 {
                xor(&mut self.sum, &self.group);
            }
        }
        let mut rows = ShardsRefMut::new(parity_rows, units, &mut self.sum);
        engine.fft(&mut rows, 0, parity_rows, parity_rows, 0);
        Ok(self.sum.as_flattened())
    }
}

/// What one parity row says of the lost rows.
pub(super) struct Syndrome {
    parity_row: usize,
    units: Vec<Unit>,
}

impl Syndrome {
    /// From a `stored` parity block, and the one `computed` with zeros for the lost blocks.
    pub(super) fn new(parity_row: usize, stored: &[u8], computed: &[u8]) -> Self {
        let mut units = stored.as_chunks().0.to_vec();
        xor(&mut units, computed.as_chunks().0);
        Self { parity_row, units }
    }
}

/// The blocks of the `lost` rows, from as many `syndromes`.
pub(super) fn solve(parity_rows: usize, lost: &[usize], syndromes: &[Syndrome]) -> Vec<Vec<u8>> {
    let equation = |syndrome: &Syndrome| {
        Vec::from_iter(lost.iter().map(|&row| coefficient(parity_rows, row, syndrome.parity_row)))
    };
    let (engine, mut term) = (DefaultEngine::new(), Vec::new());
    let combine = |factors: Vec<u16>| {
        let mut block = vec![[0; 64]; syndromes[0].units.len()];
        for (syndrome, factor) in syndromes.iter().zip(factors).filter(|&(_, factor)| factor != 0) {
            term.clone_from(&syndrome.units);
            engine.mul(&mut term, log(factor));
            xor(&mut block, &term);
        }
        block.into_flattened()
    };
    invert(syndromes.iter().map(equation).collect()).into_iter().map(combine).collect()
}

/// The factor by which a data row enters a parity row.
fn coefficient(parity_rows: usize, data_row: usize, parity_row: usize) -> u16 {
    let point = parity_rows + data_row;
    scale((point / parity_rows) as u16, GF_MODULUS - log((point ^ parity_row) as u16))
}

fn log(element: u16) -> u16 {
    tables::get_exp_log().log[usize::from(element)]
}

/// Multiplies `element` by the factor that has this logarithm.
fn scale(element: u16, log_factor: u16) -> u16 {
    let tables::ExpLog { exp, log } = tables::get_exp_log();
    tables::mul(element, log_factor, exp, log)
}

/// Gauss-Jordan elimination. Every square part of a Cauchy matrix is regular, so no pivot is zero.
fn invert(mut rows: Vec<Vec<u16>>) -> Vec<Vec<u16>> {
    let size = rows.len();
    for (at, row) in rows.iter_mut().enumerate() {
        row.extend((0..size).map(|column| u16::from(column == at)));
    }
    for at in 0..size {
        let inverse = GF_MODULUS - log(rows[at][at]);
        let pivot = Vec::from_iter(rows[at].iter().map(|&element| scale(element, inverse)));
        for row in rows.iter_mut().filter(|row| row[at] != 0) {
            let factor = log(row[at]);
            row.iter_mut().zip(&pivot).for_each(|(element, &by)| *element ^= scale(by, factor));
        }
        rows[at] = pivot;
    }
    rows.into_iter().map(|row| row[size..].to_vec()).collect()
}

#[cfg(test)]
mod tests {
    use reed_solomon_simd::rate::{HighRateEncoder, RateEncoder};

    use super::*;
    use crate::format::hash::mix;

    const WIDTH: usize = 128;

    fn parity(data: &[u8], parity_rows: usize) -> Vec<u8> {
        let fill = |first: usize, rows: &mut [u8]| {
            rows.copy_from_slice(&data[first * WIDTH..][..rows.len()]);
            Ok::<_, ()>(())
        };
        Encoder::default().encode((data.len() / WIDTH, parity_rows), WIDTH, fill).unwrap().to_vec()
    }

    #[test]
    fn the_code_is_the_librarys_and_any_parity_rows_rebuild_as_many_lost_ones() {
        for (rows, parity_rows) in [(1, 4), (7, 8), (33, 16), (310, 32), (32_768, 64)] {
            let data = Vec::from_iter((0..rows * WIDTH).map(|at| mix(at as u64) as u8));
            let stored = parity(&data, parity_rows);
            let mut library =
                HighRateEncoder::new(rows, parity_rows, WIDTH, DefaultEngine::new(), None).unwrap();
            data.chunks(WIDTH).for_each(|row| library.add_original_shard(row).unwrap());
            assert!(library.encode().unwrap().recovery_iter().eq(stored.chunks(WIDTH)));

            for count in 1..=parity_rows.min(rows) {
                let some = |of: usize| {
                    let mut all = Vec::from_iter(0..of);
                    all.sort_by_cached_key(|&at| mix((at * 64 + count) as u64));
                    all[..count].to_vec()
                };
                let (lost, mut left) = (some(rows), data.clone());
                lost.iter().for_each(|&row| left[row * WIDTH..][..WIDTH].fill(0));
                let computed = parity(&left, parity_rows);
                let row = |all: &[u8], row: usize| all[row * WIDTH..][..WIDTH].to_vec();
                let syndrome = |at| Syndrome::new(at, &row(&stored, at), &row(&computed, at));
                let syndromes = Vec::from_iter(some(parity_rows).into_iter().map(syndrome));
                let expected = Vec::from_iter(lost.iter().map(|&at| row(&data, at)));
                assert_eq!(solve(parity_rows, &lost, &syndromes), expected);
            }
        }
    }
}
