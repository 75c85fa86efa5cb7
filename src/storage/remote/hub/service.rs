//! One request to the Hub: its token, its redirects, its rate limit and its refusals.
//!
//! Redirects are followed here, since reqwest drops the token only for the first request to
//! another host, and sends it again if that host redirects to itself.

use std::collections::HashMap;
use std::error::Error;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fmt, fs, io};

use async_trait::async_trait;
use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_LENGTH, LINK, LOCATION, RETRY_AFTER};
use http::{HeaderValue, StatusCode, Uri};
use http_body_util::{BodyExt, Limited};
use object_store::client::{HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService};
use url::{Origin, Url};

use crate::storage::remote::settings::variable;
use crate::storage::remote::transport::Transport;
use crate::storage::remote::web::ExactUrl;

const MAX_REDIRECTS: usize = 10;
/// The largest answer of the API, such as a page of a listing.
const MAX_ANSWER: usize = 256 << 20;
/// For how many files the address on the CDN is remembered.
const MAX_ADDRESSES: usize = 4096;
const LOG_IN: &str = "set HF_TOKEN, or run `hf auth login`";

/// As an extension of a request, says where it goes and why.
#[derive(Clone)]
pub(super) struct Target {
    pub url: Url,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Commit,
    Listing,
    File,
}

/// As an extension of a response, the next page of a listing.
#[derive(Clone)]
pub(super) struct NextPage(pub Url);

/// A failure that needs no more words than its own, and that no retry will cure.
#[derive(Debug)]
pub(in crate::storage::remote) struct Refusal {
    pub kind: io::ErrorKind,
    pub message: String,
}

impl Refusal {
    pub(super) fn other(message: impl Into<String>) -> Self {
        Self { kind: io::ErrorKind::Other, message: message.into() }
    }

    /// The refusal that caused `error`, if one did.
    pub fn behind(error: &object_store::Error) -> Option<&Self> {
        std::iter::successors(error.source(), |&cause| cause.source())
            .find_map(|e| e.downcast_ref())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for Refusal {}

impl From<Refusal> for HttpError {
    fn from(refusal: Refusal) -> Self {
        Self::new(HttpErrorKind::Unknown, refusal)
    }
}

impl From<Refusal> for object_store::Error {
    fn from(refusal: Refusal) -> Self {
        Self::Generic { store: "Hub", source: refusal.into() }
    }
}

/// Where the token is. The places and their order are those of `huggingface_hub`.
enum Token {
    None,
    Given(String),
    /// The file is read for each request, so that a later login counts.
    InFile(PathBuf),
}

impl Token {
    fn from_environment() -> Self {
        let is_true = |text: String| ["1", "on", "yes", "true"].contains(&&*text.to_lowercase());
        if variable("HF_HUB_DISABLE_IMPLICIT_TOKEN").is_some_and(is_true) {
            return Self::None;
        }
        if let Some(token) = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")) {
            return Self::Given(token);
        }
        let path = |name| {
            let path = PathBuf::from(variable(name)?);
            Some(match path.strip_prefix("~") {
                Ok(rest) => env::home_dir()?.join(rest),
                Err(_) => path,
            })
        };
        let cache = || path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let home = || path("HF_HOME").or_else(|| Some(cache()?.join("huggingface")));
        path("HF_TOKEN_PATH")
            .or_else(|| Some(home()?.join("token")))
            .map_or(Self::None, Self::InFile)
    }

    fn header(&self) -> Result<Option<HeaderValue>, Refusal> {
        let token = match self {
            Self::None => return Ok(None),
            Self::Given(token) => token.clone(),
            Self::InFile(path) => match fs::read_to_string(path) {
                Ok(token) => token,
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                Err(error) => {
                    let path = path.display();
                    return Err(Refusal::other(format!("{path}: {error}; {LOG_IN}")));
                }
            },
        };
        if token.trim().is_empty() {
            return Ok(None);
        }
        let mut header =
            HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(|_| {
                Refusal::other(format!(
                    "the Hub token has a character that none can have; {LOG_IN}"
                ))
            })?;
        header.set_sensitive(true);
        Ok(Some(header))
    }
}

pub(super) struct HubService {
    transport: Transport,
    /// The scheme, host and port that get the token.
    origin: Origin,
    token: Token,
    /// How long one request may wait in all for the rate limit.
    patience: Duration,
    /// Where each file was found on the CDN. Going there at once spares the Hub's rate limit.
    addresses: Mutex<HashMap<Url, Url>>,
}

impl fmt::Debug for HubService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HubService").field("origin", &self.origin).finish_non_exhaustive()
    }
}

impl HubService {
    /// `transport` must not follow redirects.
    pub(super) fn new(transport: Transport, endpoint: &Url, retry_time: Duration) -> Self {
        let (origin, token) = (endpoint.origin(), Token::from_environment());
        // The Hub counts requests in windows of five minutes, which the default then outlasts.
        Self { transport, origin, token, patience: 2 * retry_time, addresses: Mutex::default() }
    }

    fn addresses(&self) -> MutexGuard<'_, HashMap<Url, Url>> {
        self.addresses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends `request` to `url` alone.
    async fn send(
        &self,
        mut request: HttpRequest,
        url: &Url,
        purpose: Purpose,
    ) -> Result<HttpResponse, HttpError> {
        // A compressed answer would have other sizes and ranges than the file.
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if url.origin() == self.origin
            && let Some(token) = self.token.header()?
        {
            request.headers_mut().insert(AUTHORIZATION, token);
        }
        *request.uri_mut() = Uri::try_from(url.as_str())
            .map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        if purpose == Purpose::File {
            request.extensions_mut().insert(ExactUrl(url.to_string()));
        }
        self.transport.call(request).await
    }

    /// Follows redirects and waits for the rate limit. Returns the last response and its URL.
    async fn follow(
        &self,
        request: &HttpRequest,
        Target { mut url, purpose }: Target,
    ) -> Result<(HttpResponse, Url), HttpError> {
        let (started, mut redirects) = (Instant::now(), 0);
        loop {
            let response = self.send(request.clone(), &url, purpose).await?;
            if let Some(wait) = stated_wait(&response) {
                if started.elapsed() + wait > self.patience {
                    let message = format!(
                        "the Hub limits the rate of requests (429), for {} s more; try again then, \
                         raise RECSHARD_RETRY_SECONDS, or get a higher limit with HF_TOKEN",
                        wait.as_secs()
                    );
                    return Err(Refusal { kind: io::ErrorKind::TimedOut, message }.into());
                }
                tokio::time::sleep(wait).await;
            } else if response.status().is_redirection()
                && let Some(location) = header(&response, LOCATION.as_str())
            {
                redirects += 1;
                url = resolve_link(&url, location)
                    .filter(|_| redirects <= MAX_REDIRECTS)
                    .ok_or_else(|| {
                        Refusal::other("the Hub's redirects lead nowhere; check HF_ENDPOINT")
                    })?;
            } else {
                return Ok((response, url));
            }
        }
    }

    /// Why the Hub itself, not its CDN, has refused a request, if it says so.
    fn explain(&self, response: &HttpResponse, purpose: Purpose) -> Option<Refusal> {
        use io::ErrorKind::{NotFound, Other, PermissionDenied};
        let remedy = match self.token.header() {
            Ok(Some(_)) => {
                "the token that was sent (HF_TOKEN, or that of `hf auth login`) must have access"
            }
            _ => LOG_IN,
        };
        // Later on, a repository that has gone must not pass for one missing shard or folder.
        let missing = if purpose == Purpose::Commit { NotFound } else { Other };
        let (kind, message) = match (header(response, "x-error-code"), response.status()) {
            (Some("GatedRepo"), _) => (
                PermissionDenied,
                format!("the repository is gated; accept its terms on its web page, and {remedy}"),
            ),
            (Some("RevisionNotFound"), _) => (
                missing,
                "the repository has no such revision; give a branch, a tag or a commit after @, with \
                 %2F for a slash (only datasets that the Hub has converted have refs/convert/parquet)"
                    .into(),
            ),
            (Some("RepoNotFound"), _) | (_, StatusCode::UNAUTHORIZED) => (
                missing,
                format!("there is no such dataset, or it is private; check its name, and {remedy}"),
            ),
            (_, StatusCode::NOT_FOUND) if purpose == Purpose::Commit => {
                (NotFound, "there is no such dataset or revision; check it, and HF_ENDPOINT".into())
            }
            (_, StatusCode::NOT_FOUND) => (NotFound, NO_SUCH_FILE.into()),
            (_, StatusCode::FORBIDDEN) => {
                (PermissionDenied, format!("the Hub denies access (403); {remedy}"))
            }
            _ => return None,
        };
        Some(Refusal { kind, message })
    }
}

pub(super) const NO_SUCH_FILE: &str = "the repository has no such file or folder";

#[async_trait]
impl HttpService for HubService {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let target = request.extensions().get::<Target>().cloned();
        let target = target.ok_or_else(|| Refusal::other("the Hub can only be read"))?;
        let address = self.addresses().get(&target.url).cloned();
        if let Some(address) = address {
            match self.send(request.clone(), &address, target.purpose).await {
                Ok(response) if response.status().is_success() => return Ok(response),
                // The address is signed, and expires.
                _ => drop(self.addresses().remove(&target.url)),
            }
        }
        let (response, url) = self.follow(&request, target.clone()).await?;
        let is_from_hub = url.origin() == self.origin;
        if !response.status().is_success() {
            return match self.explain(&response, target.purpose) {
                Some(refusal) if is_from_hub || response.headers().contains_key("x-error-code") => {
                    Err(refusal.into())
                }
                // The body is a web page, which would end up in the message.
                _ => Ok(response.map(|_| Bytes::new().into())),
            };
        }
        if target.purpose != Purpose::File {
            return read_answer(response, &url).await;
        }
        if !is_from_hub {
            let mut addresses = self.addresses();
            if addresses.len() >= MAX_ADDRESSES {
                addresses.clear();
            }
            addresses.insert(target.url, url);
        }
        Ok(response)
    }
}

fn header<'a>(response: &'a HttpResponse, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Where a link in the answer from `url` leads.
fn resolve_link(url: &Url, link: &str) -> Option<Url> {
    url.join(link).ok().filter(|next| ["https", url.scheme()].contains(&next.scheme()))
}

/// How long a 429 says to wait. If it does not say, object_store retries it like any other.
fn stated_wait(response: &HttpResponse) -> Option<Duration> {
    if response.status() != StatusCode::TOO_MANY_REQUESTS {
        return None;
    }
    // The Hub's own header looks like `"api";r=0;t=55`.
    let until_reset = || {
        let mut parts = header(response, "ratelimit")?.split([';', ',']);
        parts.find_map(|part| part.trim().strip_prefix("t=")?.parse().ok())
    };
    let retry_after = header(response, RETRY_AFTER.as_str()).and_then(|text| text.parse().ok());
    let seconds: u32 = retry_after.or_else(until_reset)?;
    (seconds > 0).then(|| Duration::from_secs(seconds.into()))
}

/// Reads the whole of an answer of the API, which cannot be resumed by range if it is cut.
async fn read_answer(response: HttpResponse, url: &Url) -> Result<HttpResponse, HttpError> {
    let links = response.headers().get_all(LINK).iter().filter_map(|links| links.to_str().ok());
    let mut links =
        links.flat_map(|links| links.split('<')).filter_map(|link| link.split_once('>'));
    let next = links.find(|(_, tags)| tags.replace('"', "").contains("rel=next"));
    let lost = || Refusal::other("the Hub's link to the next page leads nowhere");
    let next = next.map(|(link, _)| resolve_link(url, link).ok_or_else(lost)).transpose()?;
    let (mut head, body) = response.into_parts();
    let body = Limited::new(body, MAX_ANSWER).collect().await.map_err(|error| {
        let is_cut = error.is::<HttpError>();
        let kind = if is_cut { HttpErrorKind::Interrupted } else { HttpErrorKind::Decode };
        HttpError::new_boxed(kind, error)
    })?;
    let body = body.to_bytes();
    head.headers.insert(CONTENT_LENGTH, body.len().into());
    if let Some(next) = next {
        head.extensions.insert(NextPage(next));
    }
    Ok(HttpResponse::from_parts(head, body.into()))
}
