//! Writes much to a server, and waits out its overloads and restarts.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ureq::http::StatusCode;

use crate::client::{Refused, Session};

const OVERLOAD_PATIENCE: Duration = Duration::from_secs(300);
const OUTAGE_PATIENCE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Posts a write that does no harm if it is stored twice.
pub fn post(session: &Session, path: &str, body: &[u8]) -> Result<()> {
    let (start, mut pause) = (Instant::now(), LONGEST_PAUSE / 32);
    loop {
        let request = session.request("POST", path).header("Content-Type", "application/octet-stream");
        let Err(error) = session.run(request, body) else { return Ok(()) };
        let patience = match (error.downcast_ref::<Refused>(), error.downcast_ref::<ureq::Error>()) {
            (Some(refused), _) if refused.status == StatusCode::SERVICE_UNAVAILABLE => OVERLOAD_PATIENCE,
            (_, Some(ureq::Error::Io(_) | ureq::Error::Timeout(_))) => OUTAGE_PATIENCE,
            _ => return Err(error),
        };
        if start.elapsed() > patience {
            return Err(error).context(format!("gave up after retrying for {patience:?}"));
        }
        if pause == LONGEST_PAUSE / 2 {
            eprintln!("annal: {error:#}; retrying");
        }
        thread::sleep(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}
