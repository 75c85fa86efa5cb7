//! Decides who may ask, and tells the browser what an answer may do.
//!
//! The token in the path keeps out other users of the machine and other web pages. The check of the
//! `Host` header keeps out a page whose own name has been pointed at 127.0.0.1.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use subtle::ConstantTimeEq;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cache-control", "no-store"),
];
const TICKET_LIFE: Duration = Duration::from_secs(60);

pub struct Access {
    pub token: String,
    /// A second token, which leads to the first once, and its deadline.
    ticket: Mutex<Option<(String, Instant)>>,
}

impl Access {
    pub fn new() -> io::Result<Self> {
        Ok(Self { token: random_token()?, ticket: Mutex::default() })
    }

    pub fn issue_ticket(&self) -> io::Result<String> {
        let ticket = random_token()?;
        *self.ticket.lock().unwrap() = Some((ticket.clone(), Instant::now() + TICKET_LIFE));
        Ok(ticket)
    }

    /// The answer to a request that goes no further.
    fn intercept(&self, request: &Request) -> Option<Response> {
        let refuse = |reason: &'static str| Some((StatusCode::FORBIDDEN, reason).into_response());
        if !request.headers().get(header::HOST).is_some_and(is_loopback) {
            return refuse("The viewer answers only at 127.0.0.1 and localhost.");
        }
        let mut segments = request.uri().path().split('/').skip(1);
        let given = segments.next().unwrap_or_default();
        let is_given = |secret: &str| bool::from(secret.as_bytes().ct_eq(given.as_bytes()));
        if is_given(&self.token) && segments.next().is_some() {
            return None;
        }
        let ticket = self.ticket.lock().unwrap().take_if(|(ticket, _)| is_given(ticket));
        if is_given(&self.token) || ticket.is_some_and(|(_, deadline)| Instant::now() < deadline) {
            return Some(Redirect::to(&format!("/{}/", self.token)).into_response());
        }
        refuse("This address lacks the token. Use the one that `recshard view` printed.")
    }
}

fn random_token() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// Any port is accepted, since an SSH tunnel may have another than the server.
fn is_loopback(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        !authority.as_str().contains('@') && ["127.0.0.1", "localhost"].contains(&authority.host())
    })
}

pub async fn guard(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    let mut response = match access.intercept(&request) {
        Some(response) => response,
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
