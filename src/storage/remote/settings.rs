//! The settings that come from the environment. A variable that is empty counts as unset.

use std::str::FromStr;
use std::time::Duration;
use std::{env, io};

/// The longest pause between two attempts.
pub(super) const MAX_BACKOFF: Duration = Duration::from_secs(8);

/// The names and values of the variables that are set.
pub(super) fn variables() -> impl Iterator<Item = (String, String)> {
    env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(_, value)| !value.is_empty())
}

pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The settings for one of object_store's builders, from the variables that start with any of
/// `prefixes`. The builders' own `from_env` takes an empty variable for a value.
pub(super) fn of_store<K: FromStr>(prefixes: &[&str]) -> impl Iterator<Item = (K, String)> {
    variables()
        .filter(|(name, _)| prefixes.iter().any(|prefix| name.starts_with(prefix)))
        .filter_map(|(name, value)| Some((name.to_ascii_lowercase().parse().ok()?, value)))
}

/// How long a failing request is retried, counted from its first attempt.
pub(super) fn retry_time() -> io::Result<Duration> {
    seconds("RECSHARD_RETRY_SECONDS", 180)
}

/// How long an attempt may go without moving a byte.
pub(super) fn stall_time() -> io::Result<Duration> {
    seconds("RECSHARD_STALL_SECONDS", 30)
}

fn seconds(name: &str, default: u64) -> io::Result<Duration> {
    let Some(text) = env::var_os(name).filter(|text| !text.is_empty()) else {
        return Ok(Duration::from_secs(default));
    };
    let number = text.to_str().and_then(|text| text.parse::<f64>().ok());
    number.filter(|&n| n > 0.0 && n <= 1e6).map(Duration::from_secs_f64).ok_or_else(|| {
        let message = format!("{name} must be a number above 0 and up to a million, not {text:?}");
        io::Error::new(io::ErrorKind::InvalidInput, message)
    })
}
