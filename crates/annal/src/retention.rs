//! Puts the configured retention in force, and keeps a record of each change.

pub mod command;
pub mod settings;

use annal_store::{Retention, Store};
use anyhow::Result;
use tracing::{info, warn};

use crate::server::Server;

/// What the audit log was last told, so that a restart with the same settings adds nothing to it.
const RECORDED: &str = "server/retention";

/// Says what is in force now, if that is new.
pub fn apply(store: &Store, retention: Retention) -> Result<Option<String>> {
    if retention != store.retention() {
        store.set_retention(retention)?;
    }
    Ok(news(store))
}

pub fn record_at_start(server: &Server) {
    let retention = server.store.retention();
    if retention != Retention::default() {
        info!("{}", settings::describe(&retention));
    }
    if let Some(news) = news(&server.store) {
        server.audit.end(server.audit.begin(&server.caller, "start", ""), Ok(&news));
    }
}

fn news(store: &Store) -> Option<String> {
    let now = settings::describe(&store.retention());
    let recorded = store.properties(RECORDED).ok()?.pop();
    let before = recorded.map_or_else(|| settings::describe(&Retention::default()), |(_, text)| text);
    if now == before {
        return None;
    }
    if let Err(error) = store.set_property(RECORDED, Some(&now)) {
        warn!("cannot note the retention, so the audit log may repeat it: {error}");
    }
    Some(format!("{now} (before, {before})"))
}
