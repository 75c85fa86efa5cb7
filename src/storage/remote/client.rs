//! The runtime, the clients, and the wait for a request on the caller's thread.
//!
//! The runtime and the clients are made on first use in each process, since neither threads nor
//! connections survive a fork.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use http::StatusCode;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};
use once_cell::race::OnceBox;
use tokio::runtime::{self, Runtime};
use tokio::task::AbortHandle;

use super::hub::{HUB_URL, HubStore, Refusal};
use super::transport::{Connector, last_status, recording_status, with_causes};
use super::{aws, settings};
use crate::format::hash::hash64;
use crate::support::cancel::Cancel;
use crate::support::process::{self, Owner};

pub(super) type Store = Arc<dyn ObjectStore>;

/// The state of one process. It is never dropped: in a child, dropping the parent's runtime would
/// wait for its threads.
struct Process {
    owner: Owner,
    runtime: OnceLock<io::Result<Runtime>>,
    stores: Mutex<HashMap<Bucket, Store>>,
    child: OnceBox<Process>,
}

fn this_process() -> &'static Process {
    static FIRST: OnceBox<Process> = OnceBox::new();
    let new = || {
        let (runtime, stores, child) = Default::default();
        Box::new(Process { owner: Owner::current(), runtime, stores, child })
    };
    let mut process = FIRST.get_or_init(new);
    while process.child.get().is_some() || !process.owner.is_current() {
        process = process.child.get_or_init(new);
    }
    process
}

/// How the variables start that a client is made from.
const SETTINGS: [&str; 9] = [
    "AWS_",
    "AZURE_",
    "GOOGLE_",
    "HF_",
    "HUGGING_FACE_",
    "HOME=",
    "RECSHARD_",
    "SSL_CERT_",
    "XDG_CACHE_HOME=",
];

/// A bucket, a container, the datasets of the Hub or a web server.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Bucket {
    /// The scheme and the host, such as `s3://name`.
    pub url: String,
    /// A hash of the environment's settings, so that a change in them gets a new client.
    settings: u64,
}

impl Bucket {
    pub(super) fn new(url: String) -> Self {
        let variables = std::env::vars_os()
            .map(|(name, value)| format!("{}={}", name.display(), value.display()));
        let settings = variables.filter(|one| SETTINGS.iter().any(|start| one.starts_with(start)));
        Self { url, settings: settings.fold(0, |all, setting| all ^ hash64(0, setting.as_bytes())) }
    }

    fn name(&self) -> &str {
        self.url.split_once("://").map_or("", |(_, name)| name)
    }

    pub(super) fn is_web(&self) -> bool {
        self.url.starts_with("http")
    }

    pub(super) fn is_hub(&self) -> bool {
        self.url == HUB_URL
    }

    pub(super) fn is_s3(&self) -> bool {
        self.url.starts_with("s3")
    }

    pub(super) fn store(&self) -> io::Result<Store> {
        let stores = || this_process().stores.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(store) = stores().get(self) {
            return Ok(Arc::clone(store));
        }
        let retry = RetryConfig {
            backoff: BackoffConfig { max_backoff: settings::MAX_BACKOFF, ..Default::default() },
            max_retries: usize::MAX,
            retry_timeout: settings::retry_time()?,
        };
        // This reads local files only, and clean-up needs a client after a cancel too.
        let connect = self.clone().connect(retry, settings::stall_time()?);
        let store = Pending::start(&Cancel::new(), connect)?.wait()?;
        Ok(Arc::clone(stores().entry(self.clone()).or_insert(store)))
    }

    async fn connect(
        self,
        retry: RetryConfig,
        stall_time: Duration,
    ) -> object_store::Result<Store> {
        macro_rules! build {
            ($builder:expr, $timeout:expr) => {{
                let has_timeout = settings::variables().any(|(name, _)| Some(&*name) == $timeout);
                let builder = $builder.with_url(&self.url).with_retry(retry);
                Arc::new(
                    builder.with_http_connector(Connector { stall_time, has_timeout }).build()?,
                )
            }};
        }
        Ok(match &self.url[..2] {
            "s3" => {
                let builder = aws::builder(self.name(), retry.retry_timeout, stall_time).await?;
                build!(builder, Some("AWS_TIMEOUT"))
            }
            "hf" => Arc::new(HubStore::connect(retry, stall_time)?),
            "gs" => {
                let mut builder = GoogleCloudStorageBuilder::new();
                // This comes first, so that GOOGLE_SERVICE_ACCOUNT overrules it.
                let plain = settings::variables().find(|(name, _)| name == "SERVICE_ACCOUNT");
                if let Some((_, path)) = plain {
                    builder = builder.with_service_account_path(path);
                }
                for (key, value) in settings::of_store(&["GOOGLE_"]) {
                    builder = builder.with_config(key, value);
                }
                build!(builder, Some("GOOGLE_TIMEOUT"))
            }
            "az" => {
                let mut builder = MicrosoftAzureBuilder::new();
                for (key, value) in settings::of_store(&["AZURE_", "IDENTITY_ENDPOINT"]) {
                    builder = builder.with_config(key, value);
                }
                build!(builder, Some("AZURE_TIMEOUT"))
            }
            _ => {
                let options = ClientOptions::new().with_allow_http(self.url.starts_with("http://"));
                build!(HttpBuilder::new().with_client_options(options), None)
            }
        })
    }
}

fn runtime() -> io::Result<&'static Runtime> {
    let build = || {
        runtime::Builder::new_multi_thread()
            .worker_threads(process::threads(0).min(4))
            .thread_name("recshard-net")
            .enable_all()
            .build()
    };
    this_process().runtime.get_or_init(build).as_ref().map_err(|e| io::Error::other(e.to_string()))
}

/// A condition that does not hold becomes `AlreadyExists`: another version is there.
/// A failure that has used up the time for retries becomes `TimedOut`, so that nobody tries again.
fn to_io(error: object_store::Error, elapsed: Duration) -> io::Error {
    use object_store::Error as Theirs;
    if let Some(Refusal { kind, message }) = Refusal::behind(&error) {
        return io::Error::new(*kind, message.clone());
    }
    let kind = match error {
        // The rest of its message is a page of XML.
        Theirs::NotFound { .. } => {
            return io::Error::new(io::ErrorKind::NotFound, "no such object or bucket");
        }
        Theirs::Precondition { .. } | Theirs::AlreadyExists { .. } => io::ErrorKind::AlreadyExists,
        Theirs::PermissionDenied { .. } | Theirs::Unauthenticated { .. } => {
            io::ErrorKind::PermissionDenied
        }
        Theirs::NotImplemented { .. } => io::ErrorKind::Unsupported,
        _ if last_status() == Some(StatusCode::FORBIDDEN) => io::ErrorKind::PermissionDenied,
        _ if settings::retry_time().is_ok_and(|limit| elapsed >= limit) => io::ErrorKind::TimedOut,
        _ => io::ErrorKind::Other,
    };
    // The count of retries has no limit, so it is left out.
    let text = with_causes(&error).replace(&format!("max_retries: {}, ", usize::MAX), "");
    io::Error::new(kind, text)
}

/// How often a wait looks at the flag, which a signal handler sets without waking anyone.
const POLL_MILLIS: u64 = 25;
/// How long one request of a clean-up may take, with its retries.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(10);
/// How long all clean-up together may take after a cancel.
const CLEAN_UP_AFTER_CANCEL_MILLIS: u64 = 3000;

/// A request that is under way on the runtime. Dropping it aborts the request.
///
/// Waiting on a channel, unlike `block_on`, works in async code too.
pub(super) struct Pending<T> {
    result: Receiver<io::Result<T>>,
    task: AbortHandle,
    owner: Owner,
    cancel: Cancel,
}

impl<T: Send + 'static> Pending<T> {
    /// Starts `request`, unless `cancel` is set.
    pub(super) fn start(
        cancel: &Cancel,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> io::Result<Self> {
        cancel.check().map_err(io::Error::other)?;
        Self::spawn(cancel, request)
    }

    /// Runs a request that deletes something. It runs after a cancel too, but only briefly.
    pub(super) fn clean_up(
        cancel: &Cancel,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> io::Result<T> {
        let pending = Self::spawn(cancel, request)?;
        let deadline = Instant::now() + CLEAN_UP_TIMEOUT;
        loop {
            if let Some(result) = pending.poll() {
                return result;
            }
            if cancel.is_cancelled()
                && cancel.clean_up_millis.fetch_add(POLL_MILLIS, Ordering::Relaxed)
                    >= CLEAN_UP_AFTER_CANCEL_MILLIS
            {
                cancel.check().map_err(io::Error::other)?;
            }
            if Instant::now() >= deadline {
                return Err(io::Error::new(io::ErrorKind::TimedOut, "the store does not respond"));
            }
        }
    }

    fn spawn(
        cancel: &Cancel,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, result) = mpsc::channel();
        let started = Instant::now();
        let run = async move {
            let result = request.await.map_err(|error| to_io(error, started.elapsed()));
            sender.send(result).ok()
        };
        let task = runtime()?.spawn(recording_status(run)).abort_handle();
        Ok(Self { result, task, owner: Owner::current(), cancel: cancel.clone() })
    }

    /// Waits until the request ends or is cancelled.
    pub(super) fn wait(self) -> io::Result<T> {
        loop {
            if let Some(result) = self.poll() {
                return result;
            }
            self.cancel.check().map_err(io::Error::other)?;
        }
    }

    /// Lets the request end by itself, unless it is cancelled or `deadline` passes.
    pub(super) fn wait_until(self, deadline: Instant) {
        while !self.cancel.is_cancelled() && Instant::now() < deadline && self.poll().is_none() {}
    }

    fn poll(&self) -> Option<io::Result<T>> {
        if !self.owner.is_current() {
            return Some(Err(io::Error::other("the request belongs to the parent process")));
        }
        match self.result.recv_timeout(Duration::from_millis(POLL_MILLIS)) {
            Ok(result) => Some(result),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => {
                Some(Err(io::Error::other("the storage client has failed")))
            }
        }
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        // In a forked child, the parent's runtime may be locked for good.
        if self.owner.is_current() {
            self.task.abort();
        }
    }
}
