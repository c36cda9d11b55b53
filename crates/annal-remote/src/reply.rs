//! What one annal makes of another's error.

use ureq::Body;
use ureq::http::Response;

/// The status of a reply that is no success, and the cause that it gives.
pub fn explain_failure(mut reply: Response<Body>) -> String {
    let said = reply.body_mut().read_to_vec().unwrap_or_default();
    let said: serde_json::Value = serde_json::from_slice(&said).unwrap_or_default();
    format!("{}: {}", reply.status(), said["error"].as_str().unwrap_or("it does not answer as annal does"))
}
