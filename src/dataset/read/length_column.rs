//! The lengths, sizes or keys of a run of records, kept in memory in as few bytes as they allow.

use crate::format::hash::mix;

pub(super) enum Column {
    /// These hold each word plus 1, so that `UNKNOWN` is 0 and fits too.
    Short(Box<[u16]>),
    Medium(Box<[u32]>),
    /// Each record's place in a dictionary, which suits the keys of buckets.
    Coded(Box<[u8]>, Box<[u64]>),
    Wide(Box<[u64]>),
}

impl Column {
    pub(super) fn new(words: Vec<u64>) -> Self {
        let raised = || words.iter().map(|word| word.wrapping_add(1));
        match raised().fold(0, |bits, word| bits | word) {
            ..=0xffff => Self::Short(raised().map(|word| word as u16).collect()),
            0x1_0000..=0xffff_ffff => Self::Medium(raised().map(|word| word as u32).collect()),
            _ => Self::coded(&words).unwrap_or_else(|| Self::Wide(words.into())),
        }
    }

    /// `None` if the words are too varied for a dictionary to save memory.
    fn coded(words: &[u64]) -> Option<Self> {
        let (mut codes, mut dictionary) = (Vec::with_capacity(words.len()), Vec::new());
        // The code that was last found for each hash, which spares nearly every search.
        let mut guesses = [0_u8; 4096];
        for &word in words {
            let guess = &mut guesses[mix(word) as usize % 4096];
            if dictionary.get(usize::from(*guess)) != Some(&word) {
                let code = dictionary.iter().position(|&own| own == word).unwrap_or_else(|| {
                    dictionary.push(word);
                    dictionary.len() - 1
                });
                *guess = u8::try_from(code).ok()?;
            }
            codes.push(*guess);
        }
        (8 * dictionary.len() < 7 * words.len())
            .then(|| Self::Coded(codes.into(), dictionary.into()))
    }

    #[inline]
    pub(super) fn get(&self, at: usize) -> u64 {
        match self {
            Self::Short(words) => u64::from(words[at]).wrapping_sub(1),
            Self::Medium(words) => u64::from(words[at]).wrapping_sub(1),
            Self::Coded(codes, dictionary) => dictionary[usize::from(codes[at])],
            Self::Wide(words) => words[at],
        }
    }

    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Short(words) => size_of_val(&**words),
            Self::Medium(words) => size_of_val(&**words),
            Self::Coded(codes, dictionary) => codes.len() + size_of_val(&**dictionary),
            Self::Wide(words) => size_of_val(&**words),
        }
    }
}
