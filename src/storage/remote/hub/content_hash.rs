//! Checks a file against the hash in the Hub's listing.

use std::io;

use aws_lc_rs::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};

use super::is_hex;

pub(in crate::storage::remote) struct ContentHash {
    expected: String,
    name: &'static str,
    context: Context,
}

impl ContentHash {
    /// `expected` is the SHA-256 of a large file, or git's id for a small one.
    pub fn new(expected: &str, size: u64) -> Self {
        let (name, context) = if is_hex(expected, 64) {
            ("SHA-256", Context::new(&SHA256))
        } else {
            let mut context = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
            context.update(format!("blob {size}\0").as_bytes());
            ("git id", context)
        };
        Self { expected: expected.to_ascii_lowercase(), name, context }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.context.update(bytes);
    }

    /// Call it after the file's last byte.
    pub fn check(self) -> io::Result<()> {
        let Self { expected, name, context } = self;
        let digest = context.finish();
        let actual = String::from_iter(digest.as_ref().iter().map(|byte| format!("{byte:02x}")));
        if actual == expected {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "the download has the {name} {actual}, but the Hub lists {expected}; check any proxy \
             or mirror, and try again"
        )))
    }
}
