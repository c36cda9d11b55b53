//! Finds what lies outside the repository.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::{env, fs};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// The path of a peer's program, such as `promtool`. The peers are fetched on first use.
pub fn peer_binary(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let script = Path::new(REPOSITORY).join("scripts/get-peers");
        let output = Command::new(script).stderr(Stdio::inherit()).output().expect("scripts/get-peers runs");
        assert!(output.status.success(), "scripts/get-peers failed");
        String::from_utf8_lossy(&output.stdout).trim().into()
    });
    FOLDER.join(name)
}

/// The folder of outside test files, `../shared/data`. Without it, `test_name` is reported as skipped,
/// or fails if the variable `CI` is set.
pub fn shared_data(test_name: &str) -> Option<PathBuf> {
    let folder = Path::new(REPOSITORY).join("../shared/data");
    if folder.is_dir() {
        return Some(folder);
    }
    assert!(env::var_os("CI").is_none(), "{test_name} needs {}", folder.display());
    println!("SKIPPED {test_name}");
    None
}

/// The total length of the files under `folder`. One that vanishes meanwhile counts as nothing.
pub fn folder_bytes(folder: &Path) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let sizes = entries.filter_map(|entry| {
        let metadata = entry.metadata().ok()?;
        Some(if metadata.is_dir() { folder_bytes(&entry.path()) } else { metadata.len() })
    });
    sizes.sum()
}
