//! The runtime and the clients. They are made on first use in each process, since neither
//! threads nor connections survive a fork.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use http::StatusCode;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};
use once_cell::race::OnceBox;
use tokio::runtime::{self, Runtime};

use super::pending::Pending;
use super::transport::{Connector, last_status, with_causes};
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

/// A bucket, a container or a web server.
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
        let settings = variables.filter(|v| {
            ["AWS_", "AZURE_", "GOOGLE_", "RECSHARD_", "SSL_CERT_"].iter().any(|p| v.starts_with(p))
        });
        Self { url, settings: settings.fold(0, |all, setting| all ^ hash64(0, setting.as_bytes())) }
    }

    fn name(&self) -> &str {
        self.url.split_once("://").map_or("", |(_, name)| name)
    }

    pub(super) fn is_web(&self) -> bool {
        self.url.starts_with("http")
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

pub(super) fn runtime() -> io::Result<&'static Runtime> {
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
pub(super) fn to_io(error: object_store::Error, elapsed: Duration) -> io::Error {
    use object_store::Error as Theirs;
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
