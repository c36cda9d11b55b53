//! Reads the settings again, and puts those in force that can change while the server runs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tracing::{error, info};

use crate::retention;
use crate::server::Server;

const AUDIT_RETRY: Duration = Duration::from_secs(5);

/// Blocks, and says what changed. After an error, all is as it was.
pub fn reload(server: &Server) -> Result<String> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let apply = || {
        let config = server.config.load_again()?;
        ensure!(
            config.tls_identity.is_some() == server.front.tls.is_on(),
            "turning TLS on or off takes a restart"
        );
        ensure!(
            server.tokens.is_empty() || !config.token_entries.is_empty(),
            "no token would be left, which would open the server to all; that takes a restart"
        );
        // The last step that can fail.
        let retention = retention::apply(&server.store, config.kept)?;
        let changes = server.tokens.replace(config.token_entries);
        config.tls_identity.into_iter().for_each(|identity| server.front.tls.renew(identity));
        Ok([changes].into_iter().chain(retention).collect::<Vec<_>>().join("; "))
    };
    apply()
        .inspect(|changes| info!("reloaded the settings; {changes}"))
        .inspect_err(|cause: &anyhow::Error| error!("cannot reload, so the old settings stay: {cause:#}"))
}

/// Reloads at each signal, and in between lets the audit log catch up.
pub async fn attend(server: Arc<Server>, mut hangups: Signal) {
    loop {
        let (is_signalled, server) = (timeout(AUDIT_RETRY, hangups.recv()).await.is_ok(), server.clone());
        let work = move || {
            if is_signalled {
                let change = server.audit.begin(&server.caller, "SIGHUP", "");
                let outcome = reload(&server).map_err(|cause| format!("{cause:#}"));
                server.audit.end(change, outcome.as_deref().map_err(String::as_str));
            }
            server.audit.catch_up();
        };
        // A panic has printed why.
        spawn_blocking(work).await.ok();
    }
}
