//! The HTTP layer under object_store, which sees each attempt at a request.

use std::cell::Cell;
use std::error::Error;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use http::StatusCode;
use http::header::AUTHORIZATION;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{Certificate, ClientOptions};

use super::stall;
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
        Ok(HttpClient::new(Transport {
            client: http_client(&options)?,
            stall_time: self.stall_time,
            metadata_failures: AtomicUsize::new(0),
        }))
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
    pub(super) async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        stall::send(&self.client, request, self.stall_time).await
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
