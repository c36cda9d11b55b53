//! Divides the process's limit on open files, so that clients can never take those that the store needs.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::warn;

use crate::config::{Config, bytes};

/// The store's caches of open files, its log and its idle packs.
const STORE_FILES: usize = 464;
/// This many IoTDB connections past the limit are told why they are refused.
pub const SPARE_IOTDB_CONNECTIONS: usize = 64;
/// However little memory there is, since an idle connection takes only a few kilobytes.
const LEAST_CONNECTIONS: usize = 2048;
const MOST_CONNECTIONS: usize = 16_384;
const MEMORY_A_CONNECTION: usize = 256 << 10;

/// How many of each may be open at once.
#[derive(Clone, Copy)]
pub struct Descriptors {
    pub http_connections: usize,
    pub iotdb_connections: usize,
    /// Each upload of over a mebibyte has a pack to itself.
    pub uploads: usize,
}

impl Descriptors {
    /// First raises the limit as far as the system allows.
    pub fn divide(config: &Config) -> Self {
        let hard = getrlimit(Resource::Nofile).maximum;
        // If this fails, the lower limit is divided.
        setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard }).ok();
        let limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
        let uploads = (limit / 16).clamp(8, 1024);
        let for_clients = limit.saturating_sub(STORE_FILES + uploads).max(limit / 4);
        let (iotdb_connections, spare) = match config.iotdb_listen {
            Some(_) => (config.max_iotdb_connections.get().min(for_clients / 3), SPARE_IOTDB_CONNECTIONS),
            None => (0, 0),
        };
        let wanted = (bytes(config.memory) / MEMORY_A_CONNECTION).clamp(LEAST_CONNECTIONS, MOST_CONNECTIONS);
        let http_connections = for_clients.saturating_sub(iotdb_connections + spare).clamp(16, wanted);
        if http_connections < LEAST_CONNECTIONS {
            warn!(
                limit,
                http_connections,
                iotdb_connections,
                "the limit on open files allows few connections at a time"
            );
        }
        Self { http_connections, iotdb_connections, uploads }
    }
}
