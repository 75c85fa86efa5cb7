//! Object stores, the Hub and web servers, behind blocking calls. A [`Remote`] names one key or
//! prefix, and its requests run on a private tokio runtime. All async code of the library is in
//! this folder, and the object_store crate retries every request to a store.

mod aws;
mod client;
mod hub;
pub(crate) mod listings;
pub(crate) mod object;
mod settings;
mod transport;
mod upload;
mod web;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use futures_util::{StreamExt, TryStreamExt};
use http::StatusCode;
use object_store::path::Path as Key;
use object_store::{GetOptions, ListResult, PutMode, PutOptions, PutPayload, UpdateVersion};

use self::client::{Bucket, Pending, Store};
use self::hub::{FindCommit, HUB_URL, HubKey, URL_FORM};
use self::listings::{Listed, Listings};
use self::object::Object;
use self::transport::{Attempts, last_status};
use self::upload::Upload;
use self::web::ExactUrl;
use super::ByteSource;
use super::cache::Cached;
use super::glob::HiddenFolders;
use super::location::{Access, CustomStore, Location, OpenFile, local_path};
use super::sink::ShardSink;
use crate::error::{Error, Result};
use crate::format::manifest::ShardInfo;
use crate::format::names::SHARD_SUFFIX;
use crate::support::cancel::Cancel;

#[derive(Clone, Debug)]
pub(crate) struct Remote {
    bucket: Arc<Bucket>,
    /// If there is one, it takes the place of the bucket's client.
    custom: CustomStore,
    /// The key has no slash at either end. For a web server, it keeps the escapes that were given.
    key: String,
    cancel: Cancel,
}

/// Names the state of an object that was read, for a conditional put.
pub(crate) type Version = UpdateVersion;

/// The commit of each repository and revision on the Hub.
pub(super) type Commits = HashMap<(String, String), String>;

/// `url` with no revision, if it is on the Hub.
pub(super) fn without_revision(url: &str) -> Option<String> {
    Some(format!("{HUB_URL}/{}", HubKey { revision: None, ..HubKey::of_url(url)? }))
}

/// Why a conditional put failed. The kind `AlreadyExists` says that the condition did not hold.
#[derive(Debug)]
pub(crate) enum PutFailure {
    /// No attempt had any effect, and none will.
    Refused(io::Error),
    /// An attempt may have been applied, or may yet be.
    Unknown(io::Error),
}

/// What stands before a key of a custom store, in messages and in a serialised job.
const CUSTOM_URL: &str = "store://";
/// How many objects one request of a clean-up deletes.
const DELETE_BATCH: usize = 250;

impl Remote {
    pub(super) fn parse(scheme: &str, rest: &str) -> Result<Self> {
        let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
        let bucket = Bucket::new(format!("{scheme}://{host}"));
        let parsed = if bucket.is_web() { Key::from_url_path(key) } else { Key::parse(key) };
        // The URL is not repeated here, since it may hold a secret.
        let complaint = if bucket.url == CUSTOM_URL {
            "this is a key in a custom store; give the store with `store` or `Job::with_store`"
                .into()
        } else if !["s3", "s3a", "gs", "az", "hf", "http", "https"].contains(&scheme) {
            format!("{scheme}:// is unknown; use s3://, gs://, az://, hf://, http:// or https://")
        } else if scheme == "hf" {
            match HubKey::parse(key).filter(|_| bucket.is_hub() && parsed.is_ok()) {
                Some(key) => {
                    return Ok(Self::new(bucket, CustomStore::default(), &key.to_string()));
                }
                None => URL_FORM.into(),
            }
        } else if host.contains('@') || (bucket.is_web() && rest.contains(['?', '#'])) {
            "a URL cannot hold a user, a password or a query; credentials come from the environment"
                .into()
        } else if parsed.is_err() || host.is_empty() {
            format!("the {scheme}:// URL lacks a bucket or host, or its path has `//`, `.` or `..`")
        } else {
            return Ok(Self::new(bucket, CustomStore::default(), key));
        };
        Err(Error::argument(complaint))
    }

    /// The place to read `url` from. Waits for it end with `cancel`.
    fn from_url(url: &str, cancel: &Cancel) -> Result<Self> {
        match Location::resolve(Path::new(url), &CustomStore::default(), cancel)? {
            Location::Remote(remote) => remote.pinned(&mut Commits::new()),
            Location::Local(_) => Err(Error::argument("not a URL").in_file(url)),
        }
    }

    /// On the Hub, this place at the commit that its revision has in `commits`, or else has now.
    pub(super) fn pinned(self, commits: &mut Commits) -> Result<Self> {
        let key = HubKey::parse(&self.key).filter(|key| self.bucket.is_hub() && !key.is_pinned());
        let Some(key) = key else { return Ok(self) };
        let branch = (key.repository.to_owned(), key.revision().to_owned());
        if !commits.contains_key(&branch) {
            let mut options = GetOptions::default();
            options.extensions.insert(FindCommit);
            let ask =
                |store: Store, key| async move { Ok(store.get_opts(&key, options).await?.meta) };
            let meta = self.start(ask).and_then(Pending::wait);
            let commit = meta.map_err(|error| Error::io("open", error).in_file(&self))?.version;
            commits.insert(branch.clone(), commit.unwrap_or_default());
        }
        let key = HubKey { revision: commits.get(&branch).cloned(), ..key }.to_string();
        Ok(Self { key, ..self })
    }

    /// The key `path` in a caller's store. A URL is refused, since it may mean another store.
    pub(super) fn in_store(store: &CustomStore, path: &Path) -> Result<Self> {
        match path.to_str().map(|text| text.strip_prefix(CUSTOM_URL).unwrap_or(text)) {
            Some(key)
                if local_path(key.as_ref()) == Some(key.as_ref()) && Key::parse(key).is_ok() =>
            {
                Ok(Self::new(Bucket::new(CUSTOM_URL.into()), store.clone(), key))
            }
            _ => Err(Error::argument("with a custom store, a path must be a key in it")
                .with_remedy("give one such as sets/train, with no scheme, `//`, `.` or `..`")),
        }
    }

    fn new(bucket: Bucket, custom: CustomStore, key: &str) -> Self {
        let key = key.trim_matches('/').into();
        Self { bucket: bucket.into(), custom, key, cancel: Cancel::new() }
    }

    fn store(&self) -> io::Result<Store> {
        self.custom.get().map_or_else(|| self.bucket.store(), Ok)
    }

    pub(super) fn with_cancel(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }

    fn start<T: Send + 'static, F>(
        &self,
        request: impl FnOnce(Store, Key) -> F,
    ) -> io::Result<Pending<T>>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let (store, key) = (self.store()?, Key::parse(&self.key).map_err(io::Error::other)?);
        Pending::start(&self.cancel, request(store, key))
    }

    /// The options that every GET and HEAD needs.
    fn get_options(&self) -> GetOptions {
        let mut options = GetOptions::default();
        if self.bucket.is_web() {
            options.extensions.insert(ExactUrl(self.to_string()));
        }
        options
    }

    /// Explains the 403 with which S3 hides whether a key exists.
    fn explain_denial(&self, error: io::Error) -> io::Error {
        if error.kind() != io::ErrorKind::PermissionDenied || !self.bucket.is_s3() {
            return error;
        }
        let hint = "S3 also says this of a missing key, unless the role has s3:ListBucket";
        io::Error::new(error.kind(), format!("{error}; {hint}"))
    }

    pub(super) fn join(&self, name: &str) -> Self {
        let name = if self.bucket.is_web() { web::escape(name) } else { name.into() };
        let key = if self.key.is_empty() { name } else { format!("{}/{name}", self.key) };
        Self { key, ..self.clone() }
    }

    pub(super) fn parent(&self) -> Self {
        let key = self.key.rsplit_once('/').map_or("", |(parent, _)| parent).into();
        Self { key, ..self.clone() }
    }

    pub(super) fn name(&self) -> String {
        let name = self.key.rsplit('/').next().unwrap_or_default();
        if self.bucket.is_web() { web::unescape(name) } else { name.into() }
    }

    pub(super) fn canonical(&self) -> Option<PathBuf> {
        Some(self.to_string().into())
    }

    /// Judges by the name alone, which saves a request.
    pub(super) fn is_folder(&self) -> io::Result<bool> {
        Ok(!self.key.ends_with(SHARD_SUFFIX))
    }

    pub(super) fn matches(&self) -> io::Result<Option<Vec<Self>>> {
        let found = Listings::of(self.clone()).matches(HiddenFolders::Entered)?;
        let file = |one: &Listed| (!one.is_folder).then(|| self.at(&one.url));
        Ok(found.map(|all| all.iter().filter_map(file).collect()))
    }

    /// Another place in this bucket, by its whole URL.
    fn at(&self, url: &str) -> Self {
        let key = url.strip_prefix(&self.bucket.url).unwrap_or(url).trim_matches('/').into();
        Self { key, ..self.clone() }
    }

    pub(super) fn read(&self, limit: u64) -> io::Result<Vec<u8>> {
        Ok(self.read_with_version(limit)?.0)
    }

    pub(crate) fn read_with_version(&self, limit: u64) -> io::Result<(Vec<u8>, Version)> {
        let options = self.get_options();
        let get = |store: Store, key| async move {
            let found = store.get_opts(&key, options).await?;
            let (meta, mut bytes) = (found.meta.clone(), Vec::new());
            let mut body = found.into_stream();
            while (bytes.len() as u64) < limit
                && let Some(more) = body.try_next().await?
            {
                bytes.extend_from_slice(&more);
            }
            Ok((bytes, meta))
        };
        let (bytes, meta) = self.start(get)?.wait().map_err(|error| self.explain_denial(error))?;
        if (bytes.len() as u64) < meta.size.min(limit) {
            return Err(object::short_response());
        }
        Ok((bytes, Version { e_tag: meta.e_tag, version: meta.version }))
    }

    /// Writes the object only if it is still `replaced` or, with `None`, if there is none.
    pub(crate) fn put_if(
        &self,
        replaced: Option<Version>,
        bytes: Vec<u8>,
    ) -> Result<(), PutFailure> {
        let attempts = Attempts::default();
        let mut options =
            PutOptions::from(replaced.clone().map_or(PutMode::Create, PutMode::Update));
        options.extensions.insert(attempts.clone());
        // Ceph refuses an ETag in its quotes. Without them the condition is the same.
        let quoted = replaced.and_then(|version| version.e_tag).filter(|tag| tag.starts_with('"'));
        let unquoted = quoted.filter(|_| self.bucket.is_s3()).map(|tag| tag.replace('"', ""));
        let payload = PutPayload::from(bytes);
        let put = |store: Store, key| async move {
            let first = store.put_opts(&key, payload.clone(), options.clone()).await;
            if unquoted.is_none() || !matches!(first, Err(object_store::Error::Precondition { .. }))
            {
                return first;
            }
            options.mode = PutMode::Update(Version { e_tag: unquoted, version: None });
            match store.put_opts(&key, payload, options).await {
                // This store insists on the quotes, so its first answer stands.
                Err(_) if last_status() == Some(StatusCode::BAD_REQUEST) => first,
                second => second,
            }
        };
        let Err(error) = self.start(put).map_err(PutFailure::Refused)?.wait() else {
            return Ok(());
        };
        // The attempts of a custom store cannot be counted, so any of them may have arrived.
        let is_uncounted =
            self.custom.get().is_some() && error.kind() != io::ErrorKind::Unsupported;
        // A cancelled task can still begin an attempt before it stops.
        if is_uncounted || attempts.may_have_had_effect() || self.cancel.is_cancelled() {
            Err(PutFailure::Unknown(error))
        } else {
            Err(PutFailure::Refused(error))
        }
    }

    pub(super) fn list(&self) -> io::Result<Vec<String>> {
        let objects = self.listing()?.objects.into_iter();
        let own = objects.filter(|object| object.location.as_ref() != self.key);
        Ok(own.filter_map(|object| object.location.filename().map(String::from)).collect())
    }

    fn listing(&self) -> io::Result<ListResult> {
        self.check_listable()?;
        self.start(|store, key| async move { store.list_with_delimiter(Some(&key)).await })?.wait()
    }

    fn check_listable(&self) -> io::Result<()> {
        if self.bucket.is_web() {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "a web server has no listings"));
        }
        Ok(())
    }

    pub(super) fn open(&self, access: &Access, listed: Option<&ShardInfo>) -> io::Result<OpenFile> {
        let remote = |file| Ok(OpenFile { remote: true, ..file });
        let (Some(cache), Some(&ShardInfo { identity, bytes, .. })) = (&access.cache, listed)
        else {
            let object = Object::open(self, listed.map(|shard| shard.bytes))?;
            return remote(OpenFile::new(self, object));
        };
        cache.prepare()?;
        let source = if cache.has_end(identity, bytes) {
            Object::with_size(self, bytes)
        } else {
            Object::open(self, None)?
        };
        remote(match source.size() == bytes {
            true => {
                let (cache, cancel) = (Arc::clone(cache), self.cancel.clone());
                OpenFile::new(self, Cached { source, cache, identity, cancel })
            }
            false => OpenFile::new(self, source),
        })
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.bucket.is_hub() {
            return Err(Error::argument("the Hub can only be read")
                .in_file(self)
                .with_remedy("write to a folder, and send that with `hf upload`"));
        }
        if !self.bucket.is_web() {
            return Ok(());
        }
        Err(Error::argument("a web server can only be read")
            .in_file(self)
            .with_remedy("use s3://, gs:// or az://"))
    }

    pub(super) fn create(&self, _sync: bool) -> io::Result<Box<dyn ShardSink>> {
        Ok(Box::new(Upload::new(self)))
    }

    /// Runs after a cancel too, and gives up on a store that fails much sooner than a read does.
    pub(super) fn remove(&self, names: &[String]) -> io::Result<()> {
        for names in names.chunks(DELETE_BATCH) {
            let keys: Vec<_> =
                names.iter().map(|name| Ok(Key::parse(self.join(name).key)?)).collect();
            let store = self.store()?;
            Pending::clean_up(&self.cancel, async move {
                let mut results = store.delete_stream(futures_util::stream::iter(keys).boxed());
                while let Some(result) = results.next().await {
                    if !matches!(result, Err(object_store::Error::NotFound { .. })) {
                        result?;
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.bucket.url, self.key)
    }
}
