//! Reads the settings again, and puts those in force that can change while the server runs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tracing::{error, info};

use crate::config::Config;
use crate::retention;
use crate::server::Server;
use crate::tls::Identity;

const AUDIT_RETRY: Duration = Duration::from_secs(5);

/// Blocks, and says what changed, or with `is_dry_run` what would. After an error, all is as it was.
pub fn reload(server: &Server, is_dry_run: bool) -> Result<String> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let outcome = server.config.load_again().and_then(|config| apply(server, config, is_dry_run));
    match &outcome {
        _ if is_dry_run => {}
        Ok(changes) => info!("reloaded the settings; {changes}"),
        Err(cause) => error!("cannot reload, so the old settings stay: {cause:#}"),
    }
    outcome
}

fn apply(server: &Server, config: Config, is_dry_run: bool) -> Result<String> {
    let (store, tls) = (&server.store, &server.front.tls);
    ensure!(
        server.tokens.is_empty() || !config.token_entries.is_empty(),
        "no token would be left, which would open the server to all; that takes a restart"
    );
    tls.check_successor(config.tls_identity.as_ref())?;
    let mut changes = vec![server.tokens.compare(&config.token_entries)];
    changes.extend(config.tls_identity.as_ref().map(Identity::to_string));
    if is_dry_run {
        changes.push(retention::settings::describe(&config.kept));
    } else {
        // The last step that can fail.
        if !server.config.reader {
            changes.extend(retention::apply(store, config.kept)?);
        }
        server.tokens.replace(config.token_entries);
        config.tls_identity.into_iter().for_each(|identity| tls.renew(identity));
    }
    Ok(changes.join("; "))
}

/// Reloads at each signal, and in between lets the audit log catch up.
pub async fn attend(server: Arc<Server>, mut hangups: Signal) {
    loop {
        let (is_signalled, server) = (timeout(AUDIT_RETRY, hangups.recv()).await.is_ok(), server.clone());
        let work = move || {
            if is_signalled {
                let change = server.audit.begin(&server.caller, "SIGHUP", "");
                let outcome = reload(&server, false).map_err(|cause| format!("{cause:#}"));
                server.audit.end(change, outcome.as_deref().map_err(String::as_str));
            }
            server.audit.catch_up();
        };
        // A panic has printed why.
        spawn_blocking(work).await.ok();
    }
}
