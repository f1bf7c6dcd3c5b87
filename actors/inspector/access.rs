//! Who may ask the inspector.
//!
//! A page of another site can make a browser send requests to loopback. It gives itself away by its
//! `Origin`, or, if it has pointed its own name at loopback, by its `Host`.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use subtle::ConstantTimeEq;

use super::Shared;

/// A header that is there but is not text counts as empty.
fn header_text(request: &Request, name: impl header::AsHeaderName) -> Option<&str> {
    request
        .headers()
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

/// Refuses what a page of another site has caused, and keeps such a page from embedding an answer.
pub(super) async fn keep_out_other_sites(
    State(shared): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Response {
    let host = header_text(&request, header::HOST).unwrap_or_default();
    let is_own = |origin: &str| {
        origin
            .split_once("://")
            .is_some_and(|(_, authority)| authority == host)
    };
    // A link from elsewhere may open the page, which holds no data.
    let is_embedded = request.uri().path() != "/"
        && matches!(
            header_text(&request, "sec-fetch-site"),
            Some("cross-site" | "same-site")
        );
    if shared.token.is_none() && !is_loopback(host) {
        let why = "without a token, the inspector answers only under a loopback name";
        return (StatusCode::FORBIDDEN, why).into_response();
    }
    let has_other_origin =
        header_text(&request, header::ORIGIN).is_some_and(|origin| !is_own(origin));
    if is_embedded || has_other_origin {
        let why = "the inspector does not answer other sites";
        return (StatusCode::FORBIDDEN, why).into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in [
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'self'; frame-ancestors 'none'",
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Refuses a request that does not bear the inspector's token, if it has one.
pub(super) async fn require_token(
    State(shared): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Response {
    let borne = header_text(&request, header::AUTHORIZATION)
        .and_then(|value| value.strip_prefix("Bearer "))
        .unwrap_or_default();
    // It is compared in constant time, so that the time of a refusal tells nothing of its bytes.
    if let Some(token) = &shared.token
        && bool::from(token.as_bytes().ct_ne(borne.as_bytes()))
    {
        return (
            StatusCode::UNAUTHORIZED,
            [(header::WWW_AUTHENTICATE, "Bearer")],
            "the inspector needs its token",
        )
            .into_response();
    }
    next.run(request).await
}
