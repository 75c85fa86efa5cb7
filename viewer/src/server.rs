//! The HTTP server: its routes, and the files of the page.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::header::{CONTENT_TYPE, RANGE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use recshard::Cancel;
use serde::Deserialize;

use crate::access::{Access, guard};
use crate::failure::{Failure, Result};
use crate::files::{self, ValueQuery};
use crate::session::{PageQuery, Session};
use crate::validation::Validation;
use crate::{shards, statistics};

/// How many requests read and decode at once.
const WORKERS: usize = 8;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const WEB_FILES: [(&str, &str, &str); 12] = [
    ("", "text/html; charset=utf-8", include_str!("../web/index.html")),
    ("style.css", "text/css; charset=utf-8", include_str!("../web/style.css")),
    ("icon.svg", "image/svg+xml", include_str!("../web/icon.svg")),
    ("main.js", SCRIPT, include_str!("../web/main.js")),
    ("address.js", SCRIPT, include_str!("../web/address.js")),
    ("api.js", SCRIPT, include_str!("../web/api.js")),
    ("elements.js", SCRIPT, include_str!("../web/elements.js")),
    ("cells.js", SCRIPT, include_str!("../web/cells.js")),
    ("records.js", SCRIPT, include_str!("../web/records.js")),
    ("record.js", SCRIPT, include_str!("../web/record.js")),
    ("overview.js", SCRIPT, include_str!("../web/overview.js")),
    ("shards.js", SCRIPT, include_str!("../web/shards.js")),
];

/// A server on 127.0.0.1 that shows one dataset. It only reads.
pub struct Viewer {
    listener: TcpListener,
    origin: String,
    access: Arc<Access>,
    session: Arc<Session>,
}

impl Viewer {
    /// Opens `paths` as [`open_shards`](recshard::OpenOptions::open_shards) does, and listens on
    /// `port`, or on a free one if that is 0. A dataset that is too damaged to open is accepted,
    /// since the page can still validate it.
    pub fn bind(paths: Vec<PathBuf>, port: u16) -> recshard::Result<Self> {
        let session = Arc::new(Session::new(paths)?);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|cause| {
            let problem = format!("cannot listen on port {port}: {cause}; choose another port");
            io::Error::new(cause.kind(), problem)
        })?;
        let origin = format!("http://{}", listener.local_addr()?);
        Ok(Self { listener, origin, access: Arc::new(Access::new()?), session })
    }

    /// The address of the page. Whoever has it can read the dataset.
    pub fn address(&self) -> String {
        format!("{}/{}/", self.origin, self.access.token)
    }

    /// An address that leads to the page once, within a minute. Start a browser with this one,
    /// since other users of the machine can see the browser's arguments.
    pub fn one_time_address(&self) -> io::Result<String> {
        Ok(format!("{}/{}", self.origin, self.access.issue_ticket()?))
    }

    /// Answers requests until the process ends.
    pub fn serve(self) -> io::Result<()> {
        let routes = routes(&self.access.token)
            .with_state(self.session)
            .layer(middleware::from_fn_with_state(self.access, guard));
        self.listener.set_nonblocking(true)?;
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().max_blocking_threads(WORKERS).build()?.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(self.listener)?, routes).await
        })
    }
}

fn routes(token: &str) -> Router<Arc<Session>> {
    let api = [
        ("api/summary", get(summary)),
        ("api/overview", get(overview)),
        ("api/records", get(records)),
        ("api/record", get(record)),
        ("api/file", get(file)),
        ("api/thumbnail", get(thumbnail)),
        ("api/shards", get(shard_page)),
        ("api/chunks", get(chunks)),
        ("api/validation", get(validation).post(start_validation).delete(stop_validation)),
    ];
    let web = WEB_FILES.map(|(path, media_type, text)| {
        (path, get(move || async move { ([(CONTENT_TYPE, media_type)], text) }))
    });
    let all = api.into_iter().chain(web);
    all.fold(Router::new(), |router, (path, route)| {
        router.route(&format!("/{token}/{path}"), route)
    })
}

/// Runs `work` on a thread that may wait. Its flag is set if the browser drops the request.
async fn answer<T: IntoResponse>(
    work: impl FnOnce(&Cancel) -> Result<T> + Send + 'static,
) -> Response {
    struct CancelOnDrop(Cancel);
    impl Drop for CancelOnDrop {
        fn drop(&mut self) {
            self.0.cancel();
        }
    }
    let on_drop = CancelOnDrop(Cancel::new());
    let cancel = on_drop.0.clone();
    let outcome = tokio::task::spawn_blocking(move || work(&cancel).into_response()).await;
    outcome
        .map_err(|panic| Failure(StatusCode::INTERNAL_SERVER_ERROR, panic.to_string()))
        .into_response()
}

type Shared = State<Arc<Session>>;

#[derive(Deserialize)]
struct Index {
    index: u64,
}

async fn summary(State(session): Shared) -> Response {
    answer(move |_| Ok(Json(session.reload()?.opened.summary()))).await
}

async fn overview(State(session): Shared) -> Response {
    answer(move |cancel| Ok(Json(statistics::overview(&session.reader().opened, cancel)?))).await
}

async fn records(State(session): Shared, Query(query): Query<PageQuery>) -> Response {
    answer(move |cancel| session.reader().page(query, cancel).map(Json)).await
}

async fn record(State(session): Shared, Query(Index { index }): Query<Index>) -> Response {
    answer(move |_| session.reader().whole(index).map(Json)).await
}

async fn file(
    State(session): Shared,
    Query(query): Query<ValueQuery>,
    headers: HeaderMap,
) -> Response {
    answer(move |_| {
        files::file(&*session.reader().record(query.record)?, &query, headers.get(RANGE))
    })
    .await
}

async fn thumbnail(State(session): Shared, Query(query): Query<ValueQuery>) -> Response {
    answer(move |_| files::thumbnail(&*session.reader().record(query.record)?, &query)).await
}

async fn shard_page(State(session): Shared, Query(Index { index }): Query<Index>) -> Response {
    answer(move |_| Ok(Json(shards::page(&session.reader().opened, index as usize)?))).await
}

async fn chunks(State(session): Shared, Query(Index { index }): Query<Index>) -> Response {
    answer(move |_| Ok(Json(shards::chunks(&session.reader().opened, index as usize)?))).await
}

async fn validation(State(session): Shared) -> Response {
    Json(session.validation.lock().unwrap().status()).into_response()
}

async fn start_validation(State(session): Shared) -> Response {
    answer(move |_| {
        let validation = Validation::start(Arc::clone(&session.reload()?.opened));
        let status = validation.status();
        *session.validation.lock().unwrap() = validation;
        Ok(Json(status))
    })
    .await
}

async fn stop_validation(State(session): Shared) -> Response {
    *session.validation.lock().unwrap() = Validation::default();
    validation(State(session)).await
}
