//! The one gate that all requests pass. Only it gives a route its [`Server`], whose store is the caller's own.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::access::RELOAD;
use super::{UNKNOWN, influx, iotdb, needs, refuse};
use crate::access::{Caller, Need};
use crate::reading::WARNING_HEADER;
use crate::server::error::{ApiError, blocking};
use crate::server::{Server, access, body};

/// An audited request is read whole before it runs.
const MAX_AUDITED_BYTES: usize = 1 << 20;
const WITHHELD: &str = "(withheld)";

/// Checks access, and counts the request. A streamed reply is timed until it begins.
pub async fn pass(State(own): State<Arc<Server>>, mut request: Request, next: Next) -> Response {
    let start = Instant::now();
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let route = matched.as_ref().map_or(UNKNOWN, MatchedPath::as_str);
    let need = needs::of(request.method().as_str(), route);
    let has_credentials = request.headers().contains_key(header::AUTHORIZATION);
    let is_from_script = request.headers().contains_key("x-requested-with");
    let mut warnings = Vec::new();
    let mut response = match identify(&own, &request, route, need) {
        Err(error) => refuse(request, error),
        Ok(mut server) => {
            let mut allowed = server.caller.grant.check(need);
            if !request.method().is_safe() && route != RELOAD {
                allowed = allowed.and_then(|()| server.refuse_change(need));
            }
            if allowed.is_ok() && need == Need::Read {
                server = server.caught_up().await;
                warnings.extend(server.warnings.iter().filter_map(|it| HeaderValue::from_str(it).ok()));
            }
            request.extensions_mut().insert(server.clone());
            match allowed {
                _ if need.is_audited() && !request.method().is_safe() => {
                    // A task of its own, since a change goes on when its client leaves.
                    let work = tokio::spawn(audited(server, allowed, request, next));
                    work.await.unwrap_or_else(|_| Err(ApiError::panicked())).into_response()
                }
                Ok(()) => next.run(request).await,
                Err(error) => refuse(request, error),
            }
        }
    };
    warnings.into_iter().for_each(|warning| _ = response.headers_mut().append(WARNING_HEADER, warning));
    influx::adapt(route, &mut response);
    iotdb::adapt(route, has_credentials, &mut response);
    if is_from_script && let Some(challenge) = response.headers_mut().get_mut(header::WWW_AUTHENTICATE) {
        // A browser would answer a Basic challenge with a dialogue of its own.
        *challenge = HeaderValue::from_static(r#"Bearer realm="annal""#);
    }
    if let Some(error) = response.extensions().get::<ApiError>() {
        own.traffic.count_failure(error);
    }
    own.traffic.count_request(route, response.status().as_u16(), start.elapsed());
    response
}

fn identify(own: &Server, request: &Request, route: &str, need: Need) -> Result<Arc<Server>, ApiError> {
    access::check_site(&own.config, request.headers())?;
    let grant = match (need, route) {
        (Need::Nothing, _) => own.tokens.stranger.clone(),
        (_, influx::WRITE_V1 | influx::QUERY) => access::by_header_or_password(&own.tokens, request)?,
        _ => access::by_header(&own.tokens, request.headers())?,
    };
    Ok(own.as_seen_by(Caller { grant, address: request.extensions().get::<SocketAddr>().copied() }))
}

async fn audited(
    server: Arc<Server>,
    allowed: Result<(), ApiError>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let ((head, body), mut form) = (request.into_parts(), Vec::new());
    drop(body::receive(&server, body, MAX_AUDITED_BYTES, &mut form).await?);
    let action = format!("{} {}", head.method, head.uri.path());
    let (what, is_private) = parameters(&form, head.uri.query().unwrap_or_default());
    let scribe = server.clone();
    let change = blocking(move || {
        let Server { caller, .. } = &*scribe;
        allowed.inspect_err(|why| scribe.audit.refused(caller, &action, &what, &why.message))?;
        Ok::<_, ApiError>(scribe.audit.begin(caller, &action, &what))
    });
    let change = change.await??;
    let (head, mut body) = next.run(Request::from_parts(head, form.into())).await.into_parts();
    let mut said = match head.extensions.get::<ApiError>() {
        Some(error) if is_private => error.reason.name().to_owned(),
        Some(error) => error.message.clone(),
        None => String::new(),
    };
    if said.is_empty()
        && body.size_hint().exact().is_some()
        && !head.headers.contains_key(header::CONTENT_ENCODING)
    {
        let whole = to_bytes(body, usize::MAX).await.unwrap_or_default();
        (said, body) = (String::from_utf8_lossy(&whole).trim_end().to_owned(), Body::from(whole));
    }
    let is_done = head.status.is_success();
    blocking(move || server.audit.end(change, if is_done { Ok(&said) } else { Err(&said) })).await?;
    Ok(Response::from_parts(head, body))
}

/// The parameters for people to read, and whether one is withheld. A condition names what was to be forgotten,
/// such as a number plate, which must not live on in the log.
fn parameters(form: &[u8], query: &str) -> (String, bool) {
    let (mut shown, mut is_private) = (Vec::new(), false);
    for (name, value) in form_urlencoded::parse(form).chain(form_urlencoded::parse(query.as_bytes())) {
        is_private |= name == "where";
        let value = if name == "where" { WITHHELD } else { &value };
        // Only what would make one parameter look like two stays escaped.
        shown.push([&name, value].map(|text| text.replace('%', "%25").replace('&', "%26")).join("="));
    }
    (shown.join("&"), is_private)
}
