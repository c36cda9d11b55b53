//! Decides who may send a request.
//!
//! A page in a browser can send requests to any address. `Origin` gives it away, and where it has made its
//! own name resolve to loopback, `Host` does.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, header};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::error::{ApiError, Reason};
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

/// If there is a token, demands it as a bearer token, as InfluxDB's `Token`, or as the Basic password of any user.
pub fn check_token(config: &Config, headers: &HeaderMap) -> Result<(), ApiError> {
    let Some(token) = &config.token else { return Ok(()) };
    let message = match headers.get(header::AUTHORIZATION).and_then(shown_token) {
        Some(shown) if shown.iter().any(|shown| token.matches(shown)) => return Ok(()),
        Some(_) => "the token is wrong",
        None => "this server needs its token, as a bearer token or a Basic password",
    };
    Err(ApiError::new(Reason::Unauthorized, message))
}

/// InfluxDB 1.x's clients may also give it as the parameter `p`.
pub fn check_token_or_password(config: &Config, request: &Request) -> Result<(), ApiError> {
    let mut parameters = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    match config.token.as_ref().and_then(|token| Some((token, parameters.find(|(name, _)| name == "p")?.1))) {
        Some((token, password)) if token.matches(password.as_bytes()) => Ok(()),
        _ => check_token(config, request.headers()),
    }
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
