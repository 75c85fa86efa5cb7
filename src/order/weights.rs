//! The weights of a mix, as integers.

/// The largest weight becomes this integer, which a float of 53 bits can scale to exactly.
const SCALE: f64 = (1_u64 << 52) as f64;
/// The scaled weights of this many sources add up within 64 bits.
pub(crate) const MAX_SOURCES: usize = 4095;

/// The sources that take part in a stretch of a mix, and their weights.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Weights {
    /// The sources whose weight is not zero, in ascending order.
    pub sources: Vec<usize>,
    /// The sum of the weights before each of those sources, and then the sum of all.
    pub sums: Vec<u64>,
}

impl Weights {
    /// Takes pairs of a source and its weight.
    pub(crate) fn new(weights: impl IntoIterator<Item = (usize, u64)>) -> Self {
        let (mut sources, mut sums) = (Vec::new(), vec![0]);
        for (source, weight) in weights.into_iter().filter(|&(_, weight)| weight > 0) {
            sums.push(sums[sources.len()] + weight);
            sources.push(source);
        }
        Self { sources, sums }
    }

    /// Takes a finite weight of 0 or more for each source. One of them must be above 0.
    pub(crate) fn scaled(weights: &[f64]) -> Self {
        let largest = weights.iter().copied().fold(0.0, f64::max);
        Self::new(weights.iter().map(|weight| (weight / largest * SCALE) as u64).enumerate())
    }

    pub(crate) fn total(&self) -> u64 {
        self.sums[self.sources.len()]
    }

    pub(crate) fn includes(&self, source: usize) -> bool {
        self.sources.binary_search(&source).is_ok()
    }
}

/// The weights that hold from one position of a mix on.
#[derive(Clone, Debug)]
pub(crate) struct Phase {
    pub start: u64,
    pub weights: Weights,
}
