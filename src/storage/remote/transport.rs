//! The HTTP layer under object_store, which sees each attempt at a request and times out one that
//! stands still.

use std::cell::Cell;
use std::error::Error;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::{Either, select};
use futures_util::{StreamExt, stream};
use http::StatusCode;
use http::header::AUTHORIZATION;
use http_body_util::{BodyExt, StreamBody};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService, ReqwestConnector,
};
use object_store::{Certificate, ClientOptions, PutPayload};
use reqwest::redirect::Policy;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::web::{self, ExactUrl};

/// How many attempts in a row may fail to reach a metadata service. Outside a cloud there is none.
const METADATA_ATTEMPTS: usize = 8;

tokio::task_local! {
    static LAST_STATUS: Cell<Option<StatusCode>>;
}

/// Runs `task` in such a way that it can call [`last_status`].
pub(super) async fn recording_status<T>(task: impl Future<Output = T>) -> T {
    LAST_STATUS.scope(Cell::new(None), task).await
}

/// The status of the last response that this task got. object_store's errors keep most statuses
/// in a private type.
pub(super) fn last_status() -> Option<StatusCode> {
    LAST_STATUS.try_with(Cell::get).ok().flatten()
}

/// As an extension of a request, counts its attempts that the store did not clearly refuse.
#[derive(Clone, Default)]
pub(super) struct Attempts(Arc<AtomicUsize>);

impl Attempts {
    pub(super) fn may_have_had_effect(&self) -> bool {
        self.0.load(Ordering::SeqCst) > 0
    }
}

/// A plain client. It trusts the system's certificates or, where there are none, Mozilla's.
pub(super) fn http_client(options: &ClientOptions) -> object_store::Result<HttpClient> {
    ReqwestConnector::default().connect(options).or_else(|_| {
        let mut options = options.clone();
        for root in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
            options = options.with_root_certificate(Certificate::from_der(root)?);
        }
        ReqwestConnector::default().connect(&options)
    })
}

/// The messages of `error` and of its causes, each once.
pub(super) fn with_causes(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Whether TLS refused the server's certificate.
pub(super) fn is_bad_certificate(error: &(dyn Error + 'static)) -> bool {
    // The `source` of an `io::Error` skips the error that it wraps.
    let causes =
        std::iter::successors(Some(error), |&cause| match cause.downcast_ref::<io::Error>() {
            Some(wrapper) => wrapper.get_ref().map(|inner| inner as &(dyn Error + 'static)),
            None => cause.source(),
        });
    causes
        .filter_map(|cause| cause.downcast_ref())
        .any(|cause| matches!(cause, rustls::Error::InvalidCertificate(_)))
}

#[derive(Debug)]
pub(super) struct Connector {
    pub stall_time: Duration,
    /// Whether the user has limited the whole time of an attempt. object_store's own limit would
    /// end every large transfer on a slow link.
    pub has_timeout: bool,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let options = options.clone();
        let options = if self.has_timeout { options } else { options.with_timeout_disabled() };
        Ok(HttpClient::new(Transport::new(http_client(&options)?, self.stall_time)))
    }
}

#[derive(Debug)]
pub(super) struct Transport {
    client: HttpClient,
    stall_time: Duration,
    metadata_failures: AtomicUsize,
}

/// An error that object_store does not retry.
fn permanent(message: String) -> HttpError {
    HttpError::new_boxed(HttpErrorKind::Unknown, message.into())
}

impl Transport {
    fn new(client: HttpClient, stall_time: Duration) -> Self {
        Self { client, stall_time, metadata_failures: AtomicUsize::new(0) }
    }

    /// Like [`http_client`], but it returns redirects, which object_store's clients always follow.
    pub(super) fn without_redirects(stall_time: Duration) -> object_store::Result<Self> {
        let builder = || {
            let agent = concat!("recshard/", env!("CARGO_PKG_VERSION"));
            reqwest::Client::builder().user_agent(agent).http1_only().redirect(Policy::none())
        };
        let client = builder().build().or_else(|_| {
            let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
            let roots = roots.map(|root| reqwest::Certificate::from_der(root));
            builder().tls_certs_only(roots.collect::<Result<Vec<_>, _>>()?).build()
        });
        let failed =
            |error| object_store::Error::Generic { store: "HTTP", source: Box::new(error) };
        Ok(Self::new(HttpClient::new(client.map_err(failed)?), stall_time))
    }

    pub(super) async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        send_unless_stalled(&self.client, request, self.stall_time).await
    }

    /// Ends the retries of a failure that time will not cure.
    fn classify(&self, error: HttpError, is_for_metadata: bool) -> HttpError {
        let text = with_causes(&error);
        if is_bad_certificate(&error) {
            permanent(format!("{text}; SSL_CERT_FILE names the authorities to trust"))
        } else if is_for_metadata
            && self.metadata_failures.fetch_add(1, Ordering::Relaxed) >= METADATA_ATTEMPTS
        {
            permanent(format!("{text}; the environment has no credentials either"))
        } else {
            error
        }
    }
}

/// The bucket's region, if S3 turned a request away because it was made for another.
fn other_region<'a>(response: &'a HttpResponse, signature: &str) -> Option<&'a str> {
    let region = response.headers().get("x-amz-bucket-region")?.to_str().ok()?;
    let is_wrong = match response.status() {
        StatusCode::MOVED_PERMANENTLY => true,
        StatusCode::BAD_REQUEST => !signature.contains(&format!("/{region}/")),
        _ => false,
    };
    is_wrong.then_some(region)
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let attempts = request.extensions().get::<Attempts>().cloned().unwrap_or_default();
        attempts.0.fetch_add(1, Ordering::SeqCst);
        let headers = request.headers();
        let is_for_metadata =
            headers.contains_key("metadata-flavor") || headers.contains_key("metadata");
        let signature = headers.get(AUTHORIZATION).cloned();
        let result = match request.extensions().get::<ExactUrl>().cloned() {
            Some(url) => web::send(self, request, url).await,
            None => self.send(request).await,
        };
        // A 5xx proves nothing: a gateway may send it while the store goes on with the request.
        let is_refused = match &result {
            Ok(response) => (300..500).contains(&response.status().as_u16()),
            Err(error) => error.kind() == HttpErrorKind::Connect,
        };
        if is_refused {
            attempts.0.fetch_sub(1, Ordering::SeqCst);
        }
        let response = result.map_err(|error| self.classify(error, is_for_metadata))?;
        self.metadata_failures.store(0, Ordering::Relaxed);
        let _ = LAST_STATUS.try_with(|status| status.set(Some(response.status())));
        let signature = signature.as_ref().and_then(|text| text.to_str().ok()).unwrap_or_default();
        match other_region(&response, signature) {
            Some(region) => {
                Err(permanent(format!("the bucket is in another region; set AWS_REGION={region}")))
            }
            None => Ok(response),
        }
    }
}

const PIECE: usize = 64 << 10;

/// A piece of a request's body. The HTTP client drops it once it is sent, which shows progress.
struct Piece {
    bytes: Bytes,
    sent: Arc<Notify>,
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        self.sent.notify_one();
    }
}

fn stalled(limit: Duration) -> HttpError {
    let message = format!("the connection stood still for {limit:?}");
    HttpError::new_boxed(HttpErrorKind::Timeout, message.into())
}

/// Makes one attempt, which fails once no byte has moved in either direction for `limit`. One that
/// is merely slow goes on.
async fn send_unless_stalled(
    client: &HttpClient,
    mut request: HttpRequest,
    limit: Duration,
) -> Result<HttpResponse, HttpError> {
    let sent = Arc::new(Notify::new());
    let mut upload_limit = limit;
    if request.body().content_length() > PIECE && request.body().as_bytes().is_none() {
        let mut pieces = Vec::new();
        while let Some(frame) = request.body_mut().frame().await {
            let mut rest = frame?.into_data().unwrap_or_default();
            while !rest.is_empty() {
                let bytes = rest.split_to(rest.len().min(PIECE));
                pieces.push(Bytes::from_owner(Piece { bytes, sent: Arc::clone(&sent) }));
            }
        }
        *request.body_mut() = PutPayload::from_iter(pieces).into();
        // Socket buffers hold megabytes, and their draining cannot be seen from here.
        upload_limit *= 4;
    }
    let mut response = std::pin::pin!(client.execute(request));
    loop {
        let progress = std::pin::pin!(timeout(upload_limit, sent.notified()));
        match select(response.as_mut(), progress).await {
            Either::Left((response, _)) => return Ok(response?.map(|body| watch(body, limit))),
            Either::Right((progress, _)) => progress.map_err(|_| stalled(upload_limit))?,
        }
    }
}

fn watch(body: HttpResponseBody, limit: Duration) -> HttpResponseBody {
    let frames = stream::unfold(body, move |mut body| async move {
        let frame = timeout(limit, body.frame()).await;
        Some((frame.unwrap_or_else(|_| Some(Err(stalled(limit))))?, body))
    });
    HttpResponseBody::new(StreamBody::new(frames.fuse()))
}
