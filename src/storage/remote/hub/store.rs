//! The Hub's API as an `ObjectStore`. Every request goes through object_store's store for web
//! servers, which retries it and resumes a cut download.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use async_trait::async_trait;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use object_store::client::{HttpClient, HttpConnector};
use object_store::http::{HttpBuilder, HttpStore};
use object_store::path::Path as Key;
use object_store::{
    ClientOptions, CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult,
    MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions, PutOptions, PutPayload,
    PutResult, Result, RetryConfig,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::service::{HubService, NO_SUCH_FILE, NextPage, Purpose, Refusal, Target};
use super::{HubKey, URL_FORM, is_hex};
use crate::storage::remote::settings::variable;
use crate::storage::remote::transport::Transport;

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

/// As an extension of a request for a key, asks for the commit of its revision instead. That comes
/// back as the version.
#[derive(Clone)]
pub(in crate::storage::remote) struct FindCommit;

/// An object's `e_tag` is the hash of its contents. Downloads have none, since the files of a
/// commit never change.
#[derive(Clone, Debug)]
pub(in crate::storage::remote) struct HubStore {
    web: Arc<HttpStore>,
    endpoint: Url,
    /// The folder whose files were last asked about.
    last_folder: Arc<Mutex<Option<Arc<Folder>>>>,
}

#[derive(Debug)]
struct Folder {
    key: String,
    files: HashMap<Key, ObjectMeta>,
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

/// A file or a folder, as the Hub lists it.
#[derive(Deserialize)]
struct Entry {
    r#type: String,
    /// The path from the root of the repository.
    path: String,
    #[serde(default)]
    size: u64,
    oid: Option<String>,
    /// If this is there, `oid` is only the id of the pointer to the file.
    lfs: Option<LargeFile>,
}

#[derive(Deserialize)]
struct LargeFile {
    oid: Option<String>,
    size: Option<u64>,
}

#[derive(Debug)]
struct GivenClient(HttpClient);

impl HttpConnector for GivenClient {
    fn connect(&self, _: &ClientOptions) -> Result<HttpClient> {
        Ok(self.0.clone())
    }
}

fn parse(key: &str) -> Result<HubKey<'_>> {
    Ok(HubKey::parse(key).ok_or_else(|| Refusal::other(URL_FORM))?)
}

fn meta(location: Key, size: u64, e_tag: Option<String>) -> ObjectMeta {
    ObjectMeta { location, last_modified: Default::default(), size, e_tag, version: None }
}

fn without_body(meta: ObjectMeta) -> GetResult {
    let (attributes, extensions) = Default::default();
    let payload = GetResultPayload::Stream(stream::empty().boxed());
    GetResult { payload, range: 0..0, meta, attributes, extensions }
}

fn read_only() -> object_store::Error {
    Refusal { kind: io::ErrorKind::Unsupported, message: "the Hub can only be read".into() }.into()
}

impl HubStore {
    pub fn connect(retry: RetryConfig, stall_time: Duration) -> Result<Self> {
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_ENDPOINT.into());
        let is_plain = |url: &Url| {
            ["http", "https"].contains(&url.scheme())
                && (url.username(), url.password(), url.query()) == ("", None, None)
        };
        // The value is not repeated here, since it may hold a secret.
        let endpoint = Url::parse(&endpoint).ok().filter(is_plain).ok_or_else(|| {
            Refusal::other("HF_ENDPOINT must be an http(s):// URL with no user, password or query")
        })?;
        let transport = Transport::without_redirects(stall_time)?;
        let client = HttpClient::new(HubService::new(transport, &endpoint, retry.retry_timeout));
        let builder = HttpBuilder::new().with_url(endpoint.as_str()).with_retry(retry);
        let web = builder.with_http_connector(GivenClient(client)).build()?.into();
        Ok(Self { web, endpoint, last_folder: Arc::default() })
    }

    /// The URL of `key` under a route of the Hub, such as `api/datasets` and `tree`.
    fn url(&self, route: &str, action: &str, key: &HubKey) -> Url {
        let mut url = self.endpoint.clone();
        let mut names = url.path_segments_mut().expect("a web URL has a path");
        names.pop_if_empty().extend(route.split('/')).extend(key.repository.split('/'));
        names.extend([action, key.revision()]).extend(key.path.split_terminator('/'));
        drop(names);
        url
    }

    async fn request(&self, target: Target, mut options: GetOptions) -> Result<GetResult> {
        // This key only names the request in messages.
        let shown = Key::from_url_path(target.url.path()).unwrap_or_default();
        options.extensions.insert(target);
        self.web.get_opts(&shown, options).await
    }

    /// An answer of the API, and the URL of its next page.
    async fn ask<T: DeserializeOwned>(&self, target: Target) -> Result<(T, Option<Url>)> {
        let mut answer = self.request(target, GetOptions::default()).await?;
        let next = answer.extensions.remove().map(|NextPage(url)| url);
        let value = serde_json::from_slice(&answer.bytes().await?).map_err(|_| malformed())?;
        Ok((value, next))
    }

    async fn commit(&self, key: HubKey<'_>) -> Result<String> {
        let mut url = self.url("api/datasets", "revision", &HubKey { path: "", ..key });
        // Otherwise the answer names every file.
        url.set_query(Some("expand=sha"));
        let (Revision { sha }, _) = self.ask(Target { url, purpose: Purpose::Commit }).await?;
        if is_hex(&sha, 40) { Ok(sha) } else { Err(malformed().into()) }
    }

    /// The pages of the listing of `folder`. A folder that does not exist is empty, as in a bucket.
    fn pages(&self, folder: &str, is_recursive: bool) -> BoxStream<'static, Result<ListResult>> {
        let key = match parse(folder) {
            Ok(key) => key,
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        let mut first = self.url("api/datasets", "tree", &key);
        first.set_query(Some(&format!("recursive={is_recursive}&expand=false")));
        let below = if key.path.is_empty() { String::new() } else { format!("{}/", key.path) };
        let state = (self.clone(), folder.to_owned(), below, HashSet::new(), Some(first));
        stream::try_unfold(state, |(hub, folder, below, mut seen, url)| async move {
            let Some(url) = url else { return Ok(None) };
            if !seen.insert(url.clone()) {
                return Err(Refusal::other("the pages of the Hub's listing go in a circle").into());
            }
            let (entries, next) = match hub.ask(Target { url, purpose: Purpose::Listing }).await {
                Err(error) if is_not_found(&error) && seen.len() == 1 => return Ok(None),
                Err(error) if is_not_found(&error) => {
                    return Err(Refusal::other("a page of the Hub's listing is missing").into());
                }
                answer => answer?,
            };
            let page = to_page(entries, &folder, &below)?;
            Ok(Some((page, (hub, folder, below, seen, next))))
        })
        .boxed()
    }

    /// Finds a file in the listing of its folder, since only that has its hash.
    async fn describe(&self, location: &Key) -> Result<ObjectMeta> {
        let missing = || Refusal { kind: io::ErrorKind::NotFound, message: NO_SUCH_FILE.into() };
        let key = parse(location.as_ref())?;
        let parent = location.as_ref().rsplit_once('/').filter(|_| !key.path.is_empty());
        let (parent, _) = parent.ok_or_else(missing)?;
        let last_folder = || self.last_folder.lock().unwrap_or_else(PoisonError::into_inner);
        let known = last_folder().clone().filter(|folder| folder.key == parent && key.is_pinned());
        let folder = match known {
            Some(folder) => folder,
            None => {
                let objects = self.list_with_delimiter(Some(&Key::parse(parent)?)).await?.objects;
                let files = objects.into_iter().map(|meta| (meta.location.clone(), meta)).collect();
                let folder = Arc::new(Folder { key: parent.into(), files });
                Arc::clone(last_folder().insert(folder))
            }
        };
        Ok(folder.files.get(location).cloned().ok_or_else(missing)?)
    }
}

fn malformed() -> Refusal {
    Refusal::other("the answer is not one of the Hub's API; check HF_ENDPOINT and any proxy")
}

fn is_not_found(error: &object_store::Error) -> bool {
    let is_refused = Refusal::behind(error).is_some_and(|why| why.kind == io::ErrorKind::NotFound);
    is_refused || matches!(error, object_store::Error::NotFound { .. })
}

fn empty_page() -> ListResult {
    ListResult { common_prefixes: Vec::new(), objects: Vec::new(), extensions: Default::default() }
}

/// The `entries` whose paths start with `below`, with keys that start with `folder` instead.
fn to_page(entries: Vec<Entry>, folder: &str, below: &str) -> Result<ListResult> {
    let mut page = empty_page();
    for Entry { r#type, path, size, oid, lfs } in entries {
        let Some(path) = path.strip_prefix(below) else { continue };
        let location = Key::parse(format!("{folder}/{path}"))?;
        if r#type == "directory" {
            page.common_prefixes.push(location);
            continue;
        }
        // Those who may not download a file get stars for its hash.
        let (size, hash) = match lfs {
            Some(lfs) => (lfs.size.unwrap_or(size), lfs.oid.filter(|oid| is_hex(oid, 64))),
            None => (size, oid.filter(|oid| is_hex(oid, 40))),
        };
        page.objects.push(meta(location, size, hash));
    }
    Ok(page)
}

impl fmt::Display for HubStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.endpoint.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for HubStore {
    async fn get_opts(&self, location: &Key, options: GetOptions) -> Result<GetResult> {
        let key = parse(location.as_ref())?;
        if options.extensions.get::<FindCommit>().is_some() {
            let version = Some(self.commit(key).await?);
            return Ok(without_body(ObjectMeta { version, ..meta(location.clone(), 0, None) }));
        }
        if options.head {
            return self.describe(location).await.map(without_body);
        }
        let target = Target { url: self.url("datasets", "resolve", &key), purpose: Purpose::File };
        let mut found = self.request(target, GetOptions { if_match: None, ..options }).await?;
        found.meta = meta(location.clone(), found.meta.size, None);
        Ok(found)
    }

    fn list(&self, prefix: Option<&Key>) -> BoxStream<'static, Result<ObjectMeta>> {
        let pages = self.pages(prefix.map_or("", Key::as_ref), true);
        pages.map_ok(|page| stream::iter(page.objects).map(Ok)).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Key>) -> Result<ListResult> {
        let (mut pages, mut all) =
            (self.pages(prefix.map_or("", Key::as_ref), false), empty_page());
        while let Some(page) = pages.try_next().await? {
            all.common_prefixes.extend(page.common_prefixes);
            all.objects.extend(page.objects);
        }
        Ok(all)
    }

    async fn put_opts(&self, _: &Key, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        Err(read_only())
    }

    async fn put_multipart_opts(
        &self,
        _: &Key,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Err(read_only())
    }

    fn delete_stream(
        &self,
        keys: BoxStream<'static, Result<Key>>,
    ) -> BoxStream<'static, Result<Key>> {
        keys.map(|_| Err(read_only())).boxed()
    }

    async fn copy_opts(&self, _: &Key, _: &Key, _: CopyOptions) -> Result<()> {
        Err(read_only())
    }
}
