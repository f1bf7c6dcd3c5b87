//! The inspector: a live page, Prometheus metrics and a health route, on a thread of their own.
//!
//! Everything is asked for by the page, so with none open there is no work. An actor only copies out what is wanted, and
//! encoding and sending happen here, so a slow page holds up nobody.

mod access;
mod api;
mod entity;
mod journal;
mod metrics;

use std::{
    fmt,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::Arc,
};

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    middleware,
    routing::{get, post},
};
use tokio::task::spawn_local;

use super::{platform::Thread, server::Switchboard};
use crate::actors::reply::Reply;
use crate::actors::server::Server;
use crate::error::{Error, Result};
use crate::flow::bind_address;
use journal::Journal;

macro_rules! assets {
    ($($path:literal),*) => { [$((concat!("/", $path), include_str!(concat!("page/", $path)))),*] };
}

const ASSETS: [(&str, &str); 9] = assets![
    "index.html",
    "style.css",
    "scripts/main.js",
    "scripts/api.js",
    "scripts/map.js",
    "scripts/charts.js",
    "scripts/tables.js",
    "scripts/play.js",
    "scripts/format.js"
];
const MIN_TOKEN: usize = 16;

type Playground = Box<dyn Fn(&[u8]) -> Reply<String> + Send + Sync>;

/// Where an [`Inspector`] listens, and for whom. An address converts into one.
#[must_use]
pub struct InspectorSpec {
    bind: String,
    token: Option<String>,
    playground: Option<Playground>,
}

impl InspectorSpec {
    /// On this TCP address, such as `127.0.0.1:7778`. Port 0 picks a free one.
    pub fn new(bind: impl fmt::Display) -> Self {
        Self {
            bind: bind.to_string(),
            token: None,
            playground: None,
        }
    }

    /// Answers only requests that bear this token, of 16 letters, digits, `-` or `_` or more. Beyond loopback it needs one.
    pub fn token(self, token: &str) -> Self {
        Self {
            token: Some(token.into()),
            ..self
        }
    }

    /// For `greenroom play` alone: answers the page's `POST api/play`.
    #[doc(hidden)]
    pub fn playground(
        self,
        answer: impl Fn(&[u8]) -> Reply<String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            playground: Some(Box::new(answer)),
            ..self
        }
    }
}

impl From<&str> for InspectorSpec {
    fn from(bind: &str) -> Self {
        Self::new(bind)
    }
}

/// A running inspector. Dropping it stops it.
#[must_use = "an inspector stops when it is dropped"]
pub struct Inspector {
    url: String,
    _thread: Thread,
}

impl Inspector {
    /// The page's address, with the token if there is one.
    pub fn url(&self) -> &str {
        &self.url
    }
}

/// What every route has.
struct Shared {
    board: Arc<Switchboard>,
    game: String,
    token: Option<String>,
    playground: Option<Playground>,
    journal: Journal,
    /// However many pages are open, the worlds are asked by one at a time.
    turn: tokio::sync::Mutex<()>,
}

impl Server {
    /// Serves the inspector's page at `/`, Prometheus metrics at `/metrics`, and `/health`. It only reads.
    pub fn inspect(&self, spec: impl Into<InspectorSpec>) -> Result<Inspector> {
        let InspectorSpec {
            bind,
            token,
            playground,
        } = spec.into();
        let address = bind_address(&bind)?;
        let is_plain = |token: &String| {
            token.len() >= MIN_TOKEN
                && token
                    .bytes()
                    .all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
        };
        if self.worlds.platform.is_simulated() {
            return Err(Error::NotAllowed(
                "a server in a `Sim` has no real sockets, and so no inspector".into(),
            ));
        } else if !token.as_ref().is_none_or(is_plain) {
            return Err(Error::Invalid(format!(
                "an inspector's token takes {MIN_TOKEN} or more letters, digits, `-` and `_`"
            )));
        } else if token.is_none() && !address.ip().is_loopback() {
            return Err(Error::Invalid(format!(
                "the inspector shows everything, so on {address} it needs a token"
            )));
        }

        let failed = move |cause| {
            Error::Runtime(format!(
                "cannot open the inspector's TCP address {address}: {cause}"
            ))
        };
        let listener = TcpListener::bind(address)
            .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
            .map_err(failed)?;
        let bound = listener.local_addr().map_err(failed)?;
        let shown = SocketAddr::new(
            if bound.ip().is_unspecified() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                bound.ip()
            },
            bound.port(),
        );
        let url = format!(
            "http://{shown}/{}",
            token
                .as_ref()
                .map(|token| format!("#token={token}"))
                .unwrap_or_default()
        );

        let (board, game, journal) = (
            self.board.clone(),
            self.worlds.game.name().into(),
            Journal::new(self.worlds.platform.clock(), self.stats()),
        );
        let (shared, mut events) = (
            Arc::new(Shared {
                board,
                game,
                token,
                playground,
                journal,
                turn: Default::default(),
            }),
            self.subscribe(),
        );
        let (thread, (answer, started)) =
            (self.worlds.platform.thread("inspector")?, Reply::channel());
        thread.place.run(move || {
            let serving = tokio::net::TcpListener::from_std(listener)
                .map(|listener| axum::serve(listener, routes(&shared)).into_future());
            answer.finish(
                serving
                    .map(|serving| drop(spawn_local(serving)))
                    .map_err(failed),
            );
            spawn_local(async move {
                while let Some(event) = events.next().await {
                    shared.journal.note(event);
                }
            });
        });
        started.wait().map(|()| Inspector {
            url,
            _thread: thread,
        })
    }
}

fn routes(shared: &Arc<Shared>) -> Router {
    let mut routes = Router::new()
        .route("/api/state", get(api::state))
        .route("/api/map", get(api::map))
        .route("/api/entity", get(api::entity))
        .route("/api/play", post(api::play))
        .route("/metrics", get(metrics::serve))
        .route_layer(middleware::from_fn_with_state(
            shared.clone(),
            access::require_token,
        ))
        .route("/health", get(api::health))
        .route("/favicon.ico", get(StatusCode::NO_CONTENT));
    for (path, text) in ASSETS {
        let (path, kind) = match path.rsplit('.').next() {
            Some("html") => ("/", "text/html; charset=utf-8"),
            Some("css") => (path, "text/css; charset=utf-8"),
            _ => (path, "text/javascript; charset=utf-8"),
        };
        routes = routes.route(path, get(([(CONTENT_TYPE, kind)], text)));
    }
    routes
        .layer(middleware::from_fn_with_state(
            shared.clone(),
            access::keep_out_other_sites,
        ))
        .with_state(shared.clone())
}

impl fmt::Debug for Inspector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inspector").finish_non_exhaustive()
    }
}

impl fmt::Debug for InspectorSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InspectorSpec")
            .field("bind", &self.bind)
            .finish_non_exhaustive()
    }
}
