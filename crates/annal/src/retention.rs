//! Puts the configured retention in force, and keeps a record of each change.

pub mod command;
pub mod settings;

use annal_store::{Retention, Store};
use anyhow::Result;
use tracing::info;

use crate::server::Server;

/// Says what is in force now, if that is new.
pub fn apply(store: &Store, retention: Retention) -> Result<Option<String>> {
    let news = news(&store.retention(), &retention);
    if news.is_some() {
        store.set_retention(retention)?;
    }
    Ok(news)
}

pub fn record_at_start(server: &Server) {
    let retention = server.store.retention();
    if retention != Retention::default() {
        info!("{}", settings::describe(&retention));
    }
    if let Some(news) = news(&server.store.retention_before_start(), &retention) {
        server.audit.end(server.audit.begin(&server.caller, "start", ""), Ok(&news));
    }
}

fn news(before: &Retention, now: &Retention) -> Option<String> {
    (now != before).then(|| format!("{} (before, {})", settings::describe(now), settings::describe(before)))
}
