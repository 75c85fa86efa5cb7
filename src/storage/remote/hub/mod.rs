//! Dataset repositories on the Hugging Face Hub, as one read-only store.
//!
//! A key is `OWNER/NAME[@REVISION]/PATH`. Readers first replace the revision by its commit, so all
//! their listings and downloads, in any process, see the same files.
//!
//! `hf-hub` and OpenDAL are not used, since their Xet client would add 71 crates to the build and
//! would bypass this library's retries and timeouts. After the first range of a large file,
//! requests go straight to the CDN.

mod content_hash;
mod service;
mod store;

use std::fmt;

use percent_encoding::percent_decode_str;

pub(super) use self::content_hash::ContentHash;
pub(super) use self::service::Refusal;
pub(super) use self::store::{FindCommit, HubStore};

/// What stands before every key.
pub(super) const HUB_URL: &str = "hf://datasets";
pub(super) const URL_FORM: &str = "a Hub URL is hf://datasets/OWNER/NAME[@REVISION][/PATH]";

/// The parts of a key. It displays as a key in which the revision has no slash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct HubKey<'a> {
    /// `OWNER/NAME`.
    pub repository: &'a str,
    /// A branch, a tag or a commit. `None` stands for `main`.
    pub revision: Option<String>,
    pub path: &'a str,
}

impl<'a> HubKey<'a> {
    /// As in `huggingface_hub`, a slash in a revision is written `%2F`, which `refs/convert/NAME`
    /// and `refs/pr/NUMBER` may do without.
    pub(super) fn parse(key: &'a str) -> Option<Self> {
        let (owner, rest) = key.split_once('/')?;
        let (name, rest) = rest.split_at(rest.find(['/', '@']).unwrap_or(rest.len()));
        let is_legal = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let (revision, path) = match rest.strip_prefix('@') {
            Some(rest) => {
                let is_special = rest.starts_with("refs/convert/") || rest.starts_with("refs/pr/");
                let slash = rest.match_indices('/').nth(if is_special { 2 } else { 0 });
                let (revision, path) = rest.split_at(slash.map_or(rest.len(), |(at, _)| at));
                let revision = percent_decode_str(revision).decode_utf8().ok()?;
                if ["", ".", ".."].contains(&&*revision) {
                    return None;
                }
                (Some(revision.into_owned()), path)
            }
            None => (None, rest),
        };
        let (repository, path) = (&key[..owner.len() + 1 + name.len()], path.trim_matches('/'));
        (is_legal(owner) && is_legal(name)).then_some(Self { repository, revision, path })
    }

    pub(super) fn of_url(url: &'a str) -> Option<Self> {
        Self::parse(url.strip_prefix(HUB_URL)?.strip_prefix('/')?)
    }

    pub(super) fn revision(&self) -> &str {
        self.revision.as_deref().unwrap_or("main")
    }

    /// Whether the revision is a commit, whose files never change.
    pub(super) fn is_pinned(&self) -> bool {
        is_hex(self.revision(), 40)
    }
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl fmt::Display for HubKey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.repository)?;
        if let Some(revision) = &self.revision {
            write!(f, "@{}", revision.replace('%', "%25").replace('/', "%2F"))?;
        }
        if self.path.is_empty() { Ok(()) } else { write!(f, "/{}", self.path) }
    }
}

#[test]
fn a_key_has_a_repository_a_revision_and_a_path() {
    for (key, revision, path) in [
        ("a/b", "main", ""),
        ("a/b/c@d/e", "main", "c@d/e"),
        ("a/b@v1/c/", "v1", "c"),
        ("a/b@refs/convert/parquet", "refs/convert/parquet", ""),
        ("a/b@refs/pr/7/c/d", "refs/pr/7", "c/d"),
        ("a/b@fix%2F100%25/c", "fix/100%", "c"),
    ] {
        let parsed = HubKey::parse(key).unwrap();
        assert_eq!((parsed.repository, parsed.revision(), parsed.path), ("a/b", revision, path));
        assert_eq!(HubKey::parse(&parsed.to_string()), Some(parsed));
    }
    for key in ["", "a", "a/", "a@v1/b", "a/*", "a/b@", "a/b@%2E%2E/c"] {
        assert_eq!(HubKey::parse(key), None, "{key}");
    }
}
