//! The profile, region and endpoint that the AWS tools would use, through aws-config.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use aws_config::profile::ProfileSet;
use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_types::os_shim_internal::{Env, Fs};
use aws_types::service_config::ServiceConfigKey;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Setting};

use super::aws_credentials::{CredentialClient, RenewingProvider};
use super::settings;
use super::transport::with_causes;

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
