//! The profile, region, endpoint and credentials that the AWS tools would use, through aws-config.
//! Credentials are kept fresh, and an outage of the service that issues them is waited out.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use aws_config::profile::ProfileSet;
use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::http::{
    HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpConnector,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::body::SdkBody;
use aws_types::os_shim_internal::{Env, Fs};
use aws_types::service_config::ServiceConfigKey;
use http::StatusCode;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Setting, AwsCredential};
use object_store::{ClientOptions, CredentialProvider};

use super::settings::{self, MAX_BACKOFF};
use super::transport::{http_client, is_bad_certificate, with_causes};
use crate::format::hash::hash64;
use crate::support::process::unique_name;

/// The variables that choose a profile, in the order in which boto3 tries them.
const PROFILE_VARIABLES: [&str; 2] = ["AWS_DEFAULT_PROFILE", "AWS_PROFILE"];

/// Takes from the environment what it has, and the rest from the profile. This makes no request.
pub(super) async fn builder(
    bucket: &str,
    retry_time: Duration,
    stall_time: Duration,
) -> object_store::Result<AmazonS3Builder> {
    let mut builder = settings::of_store(&["AWS_"])
        .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
    let first_of = |keys: &[Setting]| keys.iter().find_map(|key| builder.get_config_value(key));
    // aws-config takes an empty variable for a value, so it is given a copy without those.
    let env = Env::from(settings::variables().collect::<HashMap<_, _>>());
    let profiles = load_profiles(&env).await?;
    let of_profile = |setting| inherited(profiles.as_ref()?, setting);
    let region = first_of(&[Setting::Region])
        .unwrap_or_else(|| of_profile("region").unwrap_or("us-east-1").into());
    let client = CredentialClient::new(stall_time);
    let mut loader = aws_config::defaults(BehaviorVersion::latest())
        .env(env)
        .region(Region::new(region.clone()))
        .http_client(client.clone())
        // `RenewingProvider` does the retrying.
        .retry_config(RetryConfig::disabled());
    if let Some(profiles) = &profiles {
        loader = loader.profile_name(profiles.selected_profile());
    }
    // object_store handles these settings itself.
    if first_of(&[Setting::AccessKeyId, Setting::SecretAccessKey, Setting::MetadataEndpoint])
        .is_some()
    {
        loader = loader.no_credentials();
    }
    let config = loader.load().await;
    let given = first_of(&[Setting::S3Endpoint, Setting::Endpoint]);
    if let Some(endpoint) = given.or_else(|| profile_endpoint(&config)) {
        // A user who names an http:// endpoint need not also set AWS_ALLOW_HTTP.
        if endpoint.starts_with("http://") {
            builder = builder.with_allow_http(true);
        }
        builder = builder.with_endpoint(endpoint);
    } else if let Some(domain) = other_domain(&region).await {
        let is_virtual = first_of(&[Setting::VirtualHostedStyleRequest]).is_some_and(|value| {
            ["1", "true", "on", "yes", "y"].contains(&value.to_ascii_lowercase().as_str())
        });
        let bucket = if is_virtual { format!("{bucket}.") } else { String::new() };
        builder = builder.with_endpoint(format!("https://{bucket}s3.{region}.{domain}"));
    }
    if let Some(source) = config.credentials_provider() {
        let has_login_session = of_profile("login_session").is_some();
        let provider = RenewingProvider::new(source, client, retry_time, has_login_session);
        builder = builder.with_credentials(Arc::new(provider));
    }
    Ok(builder.with_region(region))
}

/// Reads the files in `~/.aws`, and fails unless they have the profile that a variable names.
///
/// If no variable names one, files that cannot be parsed give `None`. They are then an error only
/// if credentials are sought in them.
async fn load_profiles(env: &Env) -> object_store::Result<Option<ProfileSet>> {
    let chosen = PROFILE_VARIABLES.into_iter().find_map(|name| Some((name, env.get(name).ok()?)));
    let selected = chosen.as_ref().map(|(_, profile)| profile.clone().into());
    let loaded = aws_config::profile::load(&Fs::real(), env, &Default::default(), selected).await;
    let Some((variable, profile)) = chosen else { return Ok(loaded.ok()) };
    let problem = match loaded {
        Ok(profiles) if profiles.get_profile(&profile).is_some() => return Ok(Some(profiles)),
        Ok(_) => "the AWS config and credentials files have no such profile".into(),
        Err(error) => with_causes(&error),
    };
    let message = format!("{variable} is {profile:?}, but {problem}; correct or unset it");
    Err(object_store::Error::Generic { store: "S3", source: message.into() })
}

/// A setting of the selected profile, or else of the nearest profile that it takes its keys from.
fn inherited<'a>(profiles: &'a ProfileSet, setting: &str) -> Option<&'a str> {
    let selected = profiles.get_profile(profiles.selected_profile());
    std::iter::successors(selected, |profile| profiles.get_profile(profile.get("source_profile")?))
        .take(profiles.profiles().count())
        .find_map(|profile| profile.get(setting).filter(|value| !value.is_empty()))
}

fn profile_endpoint(config: &SdkConfig) -> Option<String> {
    let key = ServiceConfigKey::builder().service_id("S3").env("AWS_ENDPOINT_URL");
    let of_s3 = config.service_config()?.load_config(key.profile("endpoint_url").build().ok()?);
    of_s3.or_else(|| config.endpoint_url().map(String::from))
}

/// The domain of the region's partition, such as `amazonaws.com.cn`, unless it is the usual one.
///
/// object_store knows only `amazonaws.com`. The SDK keeps its table of partitions private, so the
/// domain is taken from the region's STS endpoint.
async fn other_domain(region: &str) -> Option<String> {
    let params = Params::builder().region(region).build().ok()?;
    let endpoint = DefaultResolver::new().resolve_endpoint(&params).await.ok()?;
    let domain = endpoint.url().strip_prefix(&format!("https://sts.{region}."))?;
    (domain != "amazonaws.com").then(|| domain.into())
}

/// Credentials are renewed this long before they expire, since retries are not signed again.
const RENEW_BEFORE: Duration = Duration::from_secs(5 * 60);
/// How long credentials that could not be renewed are used before the next try.
const RENEW_AGAIN: Duration = Duration::from_secs(10);
const FIRST_BACKOFF: Duration = Duration::from_millis(200);
/// Only the first request to an instance's metadata service has this header.
const METADATA_TOKEN_HEADER: &str = "x-aws-ec2-metadata-token-ttl-seconds";
/// The error codes that STS sends with the status 400, although a later attempt may succeed.
const TRANSIENT_CODES: [&str; 2] =
    ["<Code>Throttling</Code>", "<Code>IDPCommunicationError</Code>"];

const LOGIN_IS_UNSUPPORTED: &str = "no AWS credentials: the profile is from `aws login`, whose \
    sessions recshard cannot renew; use a second profile with `credential_process = aws \
    configure export-credentials --profile NAME --format process`";

/// Keeps credentials until they are about to expire.
#[derive(Debug)]
struct RenewingProvider {
    source: SharedCredentialsProvider,
    /// The client through which `source` makes its requests.
    client: CredentialClient,
    retry_time: Duration,
    /// Whether the profile has a session from `aws login`, for which the SDK is built without support.
    has_login_session: bool,
    cached: futures_util::lock::Mutex<Option<CachedCredential>>,
}

struct CachedCredential {
    credential: Arc<AwsCredential>,
    expiry: Option<SystemTime>,
    renewal: Option<SystemTime>,
}

impl RenewingProvider {
    pub(super) fn new(
        source: SharedCredentialsProvider,
        client: CredentialClient,
        retry_time: Duration,
        has_login_session: bool,
    ) -> Self {
        Self { source, client, retry_time, has_login_session, cached: None.into() }
    }

    /// The message, with its remedy, for an `error` that retries have not cured or cannot cure.
    fn explain(&self, error: &CredentialsError, is_outage: bool) -> String {
        let remedy = match error {
            CredentialsError::InvalidConfiguration(_) if self.has_login_session => {
                return LOGIN_IS_UNSUPPORTED.into();
            }
            _ if is_outage => {
                "the service that issues them is down, so try later or raise RECSHARD_RETRY_SECONDS"
            }
            _ => {
                "set AWS_PROFILE or AWS_ACCESS_KEY_ID, log in again, or set \
                 AWS_SKIP_SIGNATURE=true for a public bucket"
            }
        };
        format!("no AWS credentials ({}); {remedy}", with_causes(error))
    }
}

impl From<Credentials> for CachedCredential {
    fn from(new: Credentials) -> Self {
        let credential = Arc::new(AwsCredential {
            key_id: new.access_key_id().into(),
            secret_key: new.secret_access_key().into(),
            token: new.session_token().map(String::from),
        });
        let renewal = new.expiry().map(|expiry| {
            let left = expiry.duration_since(SystemTime::now()).unwrap_or_default();
            expiry - RENEW_BEFORE.min(left / 2)
        });
        Self { credential, expiry: new.expiry(), renewal }
    }
}

#[async_trait]
impl CredentialProvider for RenewingProvider {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        // The wait for the lock counts, so that requests do not each sit out an outage in turn.
        let (deadline, mut backoff) = (Instant::now() + self.retry_time, FIRST_BACKOFF);
        let mut cached = self.cached.lock().await;
        let is_ahead = |time: Option<SystemTime>| time.is_none_or(|time| SystemTime::now() < time);
        if let Some(cached) = cached.as_ref().filter(|cached| is_ahead(cached.renewal)) {
            return Ok(Arc::clone(&cached.credential));
        }
        loop {
            self.client.set_health(Health::Up);
            let error = match self.source.provide_credentials().await {
                Ok(new) => return Ok(Arc::clone(&cached.insert(new.into()).credential)),
                Err(error) => error,
            };
            if let Some(old) = cached.as_mut().filter(|old| is_ahead(old.expiry)) {
                old.renewal = old.expiry.min(Some(SystemTime::now() + RENEW_AGAIN));
                return Ok(Arc::clone(&old.credential));
            }
            let is_outage = match self.client.health() {
                Health::Up => false,
                Health::Down => true,
                Health::DownOrAbsent => cached.is_some(),
            };
            if !is_outage || Instant::now() >= deadline {
                let source = self.explain(&error, is_outage).into();
                return Err(object_store::Error::Generic { store: "S3", source });
            }
            // Jitter keeps the ranks of a job from retrying in step.
            let jitter = (hash64(0, unique_name().as_bytes()) % 1000) as u32;
            tokio::time::sleep(backoff / 2 + backoff / 2000 * jitter).await;
            backoff = MAX_BACKOFF.min(2 * backoff);
        }
    }
}

/// What the last request for credentials showed of its service.
#[derive(Clone, Copy, Debug)]
enum Health {
    /// No request was made, or it got an answer that a retry would not change.
    Up,
    Down,
    /// The instance's metadata service did not answer. Outside AWS there is none.
    DownOrAbsent,
}

/// Lets aws-config reach SSO, STS and metadata services through object_store's HTTP client.
#[derive(Clone, Debug)]
struct CredentialClient {
    options: ClientOptions,
    health: Arc<Mutex<Health>>,
}

impl CredentialClient {
    pub(super) fn new(timeout: Duration) -> Self {
        let options = ClientOptions::new().with_allow_http(true).with_timeout(timeout);
        Self { options, health: Arc::new(Mutex::new(Health::Up)) }
    }

    fn health(&self) -> Health {
        *self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set_health(&self, health: Health) {
        *self.health.lock().unwrap_or_else(PoisonError::into_inner) = health;
    }

    async fn send(self, request: HttpRequest) -> Result<HttpResponse, BoxError> {
        let (client, request) = (http_client(&self.options)?, request.try_into_http1x()?);
        let request = request.map(|body| body.bytes().unwrap_or_default().to_vec().into());
        // This is set first, since aws-config drops a request that takes too long.
        self.set_health(match request.headers().contains_key(METADATA_TOKEN_HEADER) {
            true => Health::DownOrAbsent,
            false => Health::Down,
        });
        let response = client.execute(request).await.inspect_err(|error| {
            if is_bad_certificate(error) {
                self.set_health(Health::Up);
            }
        });
        let (head, body) = response?.into_parts();
        let body = body.bytes().await?;
        if !is_transient(head.status, &body) {
            self.set_health(Health::Up);
        }
        Ok(http::Response::from_parts(head, SdkBody::from(body)).try_into()?)
    }
}

fn is_transient(status: StatusCode, body: &[u8]) -> bool {
    let has_code = |code: &str| memchr::memmem::find(body, code.as_bytes()).is_some();
    match status {
        StatusCode::BAD_REQUEST => TRANSIENT_CODES.into_iter().any(has_code),
        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => true,
        _ => status.is_server_error(),
    }
}

impl HttpClient for CredentialClient {
    fn http_connector(
        &self,
        settings: &HttpConnectorSettings,
        _: &RuntimeComponents,
    ) -> SharedHttpConnector {
        let mut client = self.clone();
        if let Some(limit) = settings.connect_timeout() {
            client.options = client.options.with_connect_timeout(limit);
        }
        SharedHttpConnector::new(client)
    }
}

impl HttpConnector for CredentialClient {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let response = self.clone().send(request);
        HttpConnectorFuture::new(async { response.await.map_err(ConnectorError::io) })
    }
}
