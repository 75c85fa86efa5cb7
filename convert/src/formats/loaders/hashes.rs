//! Checks a stream against the size and the hashes that the index of a Streaming dataset gives.

use std::collections::BTreeMap;
use std::hash::Hasher as _;
use std::io::{self, Read};

use serde::{Deserialize, Serialize};
use sha2::Digest;
use twox_hash::{XxHash3_64, XxHash3_128, XxHash32, XxHash64};

use crate::error::Error;
use crate::input::Source;

/// What an index says about one file.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct FileInfo {
    pub basename: String,
    bytes: u64,
    /// The digests in hexadecimal, by the names that Python's `hashlib` and `xxhash` use.
    #[serde(default)]
    hashes: BTreeMap<String, String>,
}

impl FileInfo {
    /// The name of a hash that cannot be checked, if there is one.
    pub fn unknown_hash(&self) -> Option<&str> {
        self.hashes.keys().map(String::as_str).find(|name| hasher(name).is_none())
    }

    /// The same bytes, with an error at their end unless they are as the index says.
    pub fn check<'a>(&'a self, source: Source<'a>) -> Source<'a> {
        let (name, wrappers) = (source.name().to_owned(), source.wrappers().to_vec());
        let hashers = self.hashes.keys().filter_map(|name| Some((name.as_str(), hasher(name)?)));
        let checked = Checked { source, info: self, hashers: hashers.collect() };
        wrappers.into_iter().fold(Source::new(name, checked), Source::inside)
    }
}

struct Checked<'a> {
    source: Source<'a>,
    info: &'a FileInfo,
    hashers: Vec<(&'a str, Box<dyn Hasher>)>,
}

impl Checked<'_> {
    fn problem(&mut self, has_ended: bool) -> Option<String> {
        let (size, listed) = (self.source.offset(), self.info.bytes);
        if size > listed {
            return Some(format!("it has more than the {listed} bytes that its index says"));
        } else if !has_ended {
            return None;
        } else if size < listed {
            return Some(format!(
                "it is cut short: it has {size} bytes, and its index says {listed}"
            ));
        }
        self.hashers.drain(..).find_map(|(name, hasher)| {
            let digest =
                String::from_iter(hasher.digest().iter().map(|byte| format!("{byte:02x}")));
            (!digest.eq_ignore_ascii_case(&self.info.hashes[name]))
                .then(|| format!("it is damaged: its {name} hash differs from that in its index"))
        })
    }
}

impl Read for Checked<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(out)?;
        self.hashers.iter_mut().for_each(|(_, hasher)| hasher.update(&out[..count]));
        // Looking ahead finds damage before the last bytes are parsed.
        let has_ended = self.source.at_end().map_err(io::Error::other)?;
        let Some(problem) = self.problem(has_ended) else { return Ok(count) };
        let message = format!("{}: {problem}; get a fresh copy", self.source.name());
        Err(io::Error::other(Error::data(message)))
    }
}

trait Hasher {
    fn update(&mut self, bytes: &[u8]);
    fn digest(self: Box<Self>) -> Vec<u8>;
}

/// A hash's state, with the functions that feed and finish it.
struct Running<S>(S, fn(&mut S, &[u8]), fn(S) -> Vec<u8>);

impl<S> Hasher for Running<S> {
    fn update(&mut self, bytes: &[u8]) {
        self.1(&mut self.0, bytes);
    }

    fn digest(self: Box<Self>) -> Vec<u8> {
        self.2(self.0)
    }
}

fn cryptographic<D: Digest + 'static>() -> Box<dyn Hasher> {
    Box::new(Running(
        D::new(),
        |state, bytes| state.update(bytes),
        |state| state.finalize().to_vec(),
    ))
}

fn hasher(name: &str) -> Option<Box<dyn Hasher>> {
    Some(match name {
        "md5" => cryptographic::<md5::Md5>(),
        "sha1" => cryptographic::<sha1::Sha1>(),
        "sha224" => cryptographic::<sha2::Sha224>(),
        "sha256" => cryptographic::<sha2::Sha256>(),
        "sha384" => cryptographic::<sha2::Sha384>(),
        "sha512" => cryptographic::<sha2::Sha512>(),
        "sha3_224" => cryptographic::<sha3::Sha3_224>(),
        "sha3_256" => cryptographic::<sha3::Sha3_256>(),
        "sha3_384" => cryptographic::<sha3::Sha3_384>(),
        "sha3_512" => cryptographic::<sha3::Sha3_512>(),
        "blake2b" => cryptographic::<blake2::Blake2b512>(),
        "blake2s" => cryptographic::<blake2::Blake2s256>(),
        "xxh32" => Box::new(Running(XxHash32::with_seed(0), XxHash32::write, |state| {
            state.finish_32().to_be_bytes().into()
        })),
        "xxh64" => Box::new(Running(XxHash64::with_seed(0), XxHash64::write, |state| {
            state.finish().to_be_bytes().into()
        })),
        "xxh3_64" => Box::new(Running(XxHash3_64::new(), XxHash3_64::write, |state| {
            state.finish().to_be_bytes().into()
        })),
        "xxh128" | "xxh3_128" => {
            Box::new(Running(XxHash3_128::new(), XxHash3_128::write, |state| {
                state.finish_128().to_be_bytes().into()
            }))
        }
        _ => return None,
    })
}
