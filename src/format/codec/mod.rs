//! Compresses and decompresses one block of bytes. [`Compression`] is what a writer chooses, and
//! [`Codec`] is the byte that a chunk stores. No other folder knows how a codec works.
//!
//! To add a codec, give `Codec` the next free byte and `Compression` a variant, and extend each of
//! their methods, `Compressor` and `Decompressor`. Some matches end in a catch-all for zstd, so the
//! compiler will not point them out. Add the byte to `SPEC.md`, the codec to `layouts()` in
//! `tests/it/common.rs`, and golden files. Older readers report such chunks as written by a newer
//! recshard.

mod dictionary;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use zstd::zstd_safe::{self, CCtx, CDict, CParameter, DCtx, DParameter, FrameFormat};

use self::dictionary::DictionaryDecoder;
pub(crate) use self::dictionary::{Dictionary, load_dictionary};
use super::{DecodeError, ensure};
use crate::error::Error;
use crate::support::buffer::{Buffer, NoMemory};
use crate::support::choice::serde_as_text;
use crate::support::stored_bytes::StoredBytes;

/// How a writer compresses. As text and in serde, it is `none`, `snappy`, `zstd` or `zstd:LEVEL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// Stored as given. The fastest to read, and zero-copy when mapped.
    None,
    /// Snappy: quick, with a modest ratio.
    Snappy,
    /// zstd at a level from -7 (fastest) to 22 (smallest). The default is level 3.
    Zstd(i32),
}

impl Compression {
    pub(crate) fn checked(self) -> Result<Self, Error> {
        match self {
            Self::Zstd(level) if !(-7..=22).contains(&level) => {
                Err(Error::argument(format!("the zstd level is {level}; choose from -7 to 22")))
            }
            _ => Ok(self),
        }
    }
}

impl Default for Compression {
    fn default() -> Self {
        Self::Zstd(3)
    }
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let level = text.strip_prefix("zstd:").and_then(|level| level.parse().ok());
        match (text, level) {
            ("none", _) => Ok(Self::None),
            ("snappy", _) => Ok(Self::Snappy),
            ("zstd", _) => Ok(Self::default()),
            (_, Some(level)) => Self::Zstd(level).checked(),
            _ => Err(Error::argument(format!(
                "unknown compression {text:?}; choose none, snappy, zstd or zstd:LEVEL"
            ))),
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Snappy => f.write_str("snappy"),
            Self::Zstd(level) => write!(f, "zstd:{level}"),
        }
    }
}

serde_as_text!(Compression);

/// The codec byte of a chunk header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Codec(pub u8);

impl Codec {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const SNAPPY: Self = Self(1);
    pub(crate) const ZSTD: Self = Self(2);
    pub(crate) const ZSTD_DICTIONARY: Self = Self(3);

    pub(crate) fn is_known(self) -> bool {
        self.0 <= Self::ZSTD_DICTIONARY.0
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::NONE => "none",
            Self::SNAPPY => "snappy",
            _ => "zstd",
        }
    }

    /// The most that `stored` bytes can decode to: a snappy copy gives 64 bytes for 3, and a
    /// zstd block 128 KiB for 4.
    fn max_decoded(self, stored: usize) -> usize {
        stored.saturating_mul(match self {
            Self::NONE => 1,
            Self::SNAPPY => 22,
            _ => 32 << 10,
        })
    }
}

#[derive(Clone)]
pub(crate) struct EncodingDictionary(Arc<CDict<'static>>);

impl EncodingDictionary {
    pub(crate) fn try_create(bytes: &[u8], level: i32) -> Option<Self> {
        CDict::try_create(bytes, level).map(|dictionary| Self(dictionary.into()))
    }
}

/// A reusable compression context.
pub(crate) struct Compressor {
    engine: Engine,
    codec: Codec,
    out: Vec<u8>,
    /// The engine points into the dictionary, so this field must come after it and be dropped
    /// later.
    _dictionary: Option<EncodingDictionary>,
}

enum Engine {
    None,
    Snappy(Box<snap::raw::Encoder>),
    Zstd(CCtx<'static>),
}

impl Compressor {
    pub(crate) fn new(compression: Compression, dictionary: Option<&EncodingDictionary>) -> Self {
        let (engine, codec) = match compression {
            Compression::None => (Engine::None, Codec::NONE),
            Compression::Snappy => {
                (Engine::Snappy(snap::raw::Encoder::new().into()), Codec::SNAPPY)
            }
            Compression::Zstd(level) => {
                let mut context = CCtx::create();
                // Otherwise every record would repeat a magic number, its size and its dictionary.
                for parameter in [
                    CParameter::CompressionLevel(level),
                    CParameter::Format(FrameFormat::Magicless),
                    CParameter::ContentSizeFlag(false),
                    CParameter::DictIdFlag(false),
                ] {
                    context.set_parameter(parameter).expect("a new context takes these");
                }
                let codec = dictionary.map_or(Codec::ZSTD, |dictionary| {
                    context.ref_cdict(&dictionary.0).expect("a new context takes a dictionary");
                    Codec::ZSTD_DICTIONARY
                });
                (Engine::Zstd(context), codec)
            }
        };
        Self { engine, codec, out: Vec::new(), _dictionary: dictionary.cloned() }
    }

    pub(crate) fn codec(&self) -> Codec {
        self.codec
    }

    /// Sets memory aside, so that [`Self::shrink`] never lacks it for inputs of up to `size` bytes.
    pub(crate) fn reserve(&mut self, size: usize) -> Result<(), NoMemory> {
        let room = match self.engine {
            Engine::None => 0,
            Engine::Snappy(_) => snap::raw::max_compress_len(size),
            Engine::Zstd(_) => zstd_safe::compress_bound(size),
        };
        self.out.try_reserve_exact(room.saturating_sub(self.out.len())).or(Err(NoMemory(room)))
    }

    /// The compressed form of `plain`, if that is shorter. The caller stores it raw otherwise.
    pub(crate) fn shrink(&mut self, plain: &[u8]) -> Option<&[u8]> {
        self.reserve(plain.len()).ok()?;
        let len = match &mut self.engine {
            Engine::None => return None,
            Engine::Snappy(encoder) => {
                let room = snap::raw::max_compress_len(plain.len());
                self.out.resize(room.max(self.out.len()), 0);
                encoder.compress(plain, &mut self.out).ok()?
            }
            Engine::Zstd(context) => {
                self.out.clear();
                context.compress2(&mut self.out, plain).ok()?
            }
        };
        (len < plain.len()).then(|| &self.out[..len])
    }
}

/// A reusable decompression context.
#[derive(Default)]
pub(crate) struct Decompressor {
    zstd: Option<DCtx<'static>>,
    dictionary_decoder: DictionaryDecoder,
    /// A copy of input that may change, which no codec could read safely.
    pub input: Buffer,
}

impl Decompressor {
    /// Like [`expand`](Self::expand), for bytes that may change.
    #[inline]
    pub(crate) fn expand_stored(
        &mut self,
        codec: Codec,
        dictionary: Option<&Dictionary>,
        stored: StoredBytes,
        sizes: (usize, usize),
        out: &mut Buffer,
    ) -> Result<(), DecodeError> {
        let mut input = std::mem::take(&mut self.input);
        let expanded = self.expand(codec, dictionary, stored.settle(&mut input)?, sizes, out);
        input.clear();
        self.input = input;
        expanded
    }

    /// Appends the decoded form of `stored` to `out`, if its length is within `least..=most`.
    pub(crate) fn expand(
        &mut self,
        codec: Codec,
        dictionary: Option<&Dictionary>,
        stored: &[u8],
        (least, most): (usize, usize),
        out: &mut Buffer,
    ) -> Result<(), DecodeError> {
        const FAILS: &str = "compressed data does not decode to its stated size";
        ensure(least <= codec.max_decoded(stored.len()), FAILS)?;
        let room = out.spare(most)?;
        let len = match codec {
            Codec::NONE => room.get_mut(..stored.len()).map(|room| {
                room.copy_from_slice(stored);
                stored.len()
            }),
            Codec::SNAPPY => snap::raw::Decoder::new().decompress(stored, room).ok(),
            Codec::ZSTD => zstd(&mut self.zstd).decompress(room, stored).ok(),
            _ => {
                let dictionary =
                    dictionary.ok_or(DecodeError::Damaged("the dictionary is lost"))?;
                self.dictionary_decoder.decode(zstd(&mut self.zstd), dictionary, stored, room)
            }
        };
        out.advance(len.filter(|&len| len >= least).ok_or(DecodeError::Damaged(FAILS))?);
        Ok(())
    }
}

fn zstd<'a>(context: &'a mut Option<DCtx<'static>>) -> &'a mut DCtx<'static> {
    context.get_or_insert_with(|| {
        let mut context = DCtx::create();
        let format = DParameter::Format(FrameFormat::Magicless);
        context.set_parameter(format).expect("a new context takes a format");
        context
    })
}
