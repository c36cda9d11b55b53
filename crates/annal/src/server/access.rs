//! Tells who sent a request, and whether from an allowed site.
//!
//! A page in a browser can send requests to any address. `Origin` gives it away, and where it has made its
//! own name resolve to loopback, `Host` does.

use std::iter;
use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, header};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::error::{ApiError, Reason};
use crate::access::{Grant, Tokens};
use crate::config::Config;

/// Refuses another site's `Origin`, and on loopback a foreign `Host`.
pub fn check_site(config: &Config, headers: &HeaderMap) -> Result<(), ApiError> {
    let is_allowed = |authority: &Authority| {
        config.allowed_hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(authority.host()))
    };
    let forbidden = |name, value: &HeaderValue| {
        let message = format!("{name} {value:?} is not this server's; behind a proxy, set allowed_hosts");
        Err(ApiError::new(Reason::Forbidden, message))
    };
    let host = headers.get(header::HOST);
    if let Some(host) = host.filter(|_| config.is_loopback())
        && !Authority::try_from(host.as_bytes()).is_ok_and(|host| is_loopback(&host) || is_allowed(&host))
    {
        return forbidden("Host", host);
    }
    let Some(origin) = headers.get(header::ORIGIN) else { return Ok(()) };
    let site = origin.to_str().ok().and_then(|origin| origin.split_once("://")?.1.parse::<Authority>().ok());
    let host = host.and_then(|host| host.to_str().ok());
    if site.is_some_and(|site| host.is_some_and(|host| site == host) || is_allowed(&site)) {
        Ok(())
    } else {
        forbidden("Origin", origin)
    }
}

fn is_loopback(authority: &Authority) -> bool {
    let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
    address.is_ok_and(|address| address.to_canonical().is_loopback())
        || authority.host().eq_ignore_ascii_case("localhost")
}

/// If there are tokens, demands one as a bearer token, as InfluxDB's `Token`, or as the Basic password of any user.
pub fn by_header(tokens: &Tokens, headers: &HeaderMap) -> Result<Arc<Grant>, ApiError> {
    let shown = || headers.get(header::AUTHORIZATION).and_then(shown_token);
    // Read lazily, since a server without tokens does not look.
    tokens.find(iter::once_with(shown).flatten().flatten()).ok_or_else(|| {
        let message = match shown() {
            Some(_) => "the token is wrong",
            None => "this server needs its token, as a bearer token or a Basic password",
        };
        ApiError::new(Reason::Unauthorized, message)
    })
}

/// InfluxDB 1.x's clients may also give it as the parameter `p`.
pub fn by_header_or_password(tokens: &Tokens, request: &Request) -> Result<Arc<Grant>, ApiError> {
    let parameters = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let password = parameters.filter(|(name, _)| name == "p").map(|(_, password)| password.into_owned());
    tokens.find(password.take(1)).map_or_else(|| by_header(tokens, request.headers()), Ok)
}

/// Each way to read the header: InfluxDB's `Token` is the token itself, or `user:token`.
fn shown_token(authorization: &HeaderValue) -> Option<Vec<Vec<u8>>> {
    let (scheme, credentials) = authorization.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("Bearer") {
        Some(vec![credentials.trim().into()])
    } else if scheme.eq_ignore_ascii_case("Token") {
        let password = credentials.split_once(':').map(|(_, password)| password);
        Some([credentials].into_iter().chain(password).map(|shown| shown.trim().into()).collect())
    } else if scheme.eq_ignore_ascii_case("Basic") {
        let user_and_password = BASE64_STANDARD.decode(credentials.trim()).ok()?;
        user_and_password.splitn(2, |&byte| byte == b':').nth(1).map(|password| vec![password.to_vec()])
    } else {
        None
    }
}
