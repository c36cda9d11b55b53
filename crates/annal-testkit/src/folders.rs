//! Finds what lies outside the repository.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::{env, fs};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// The path of a peer's program, such as `promtool`. The peers are fetched on first use.
pub fn peer_binary(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| run_script("get-peers", &[]));
    FOLDER.join(name)
}

/// Gives the path that a script prints.
pub(crate) fn run_script(name: &str, arguments: &[&str]) -> PathBuf {
    let script = Path::new(REPOSITORY).join("scripts").join(name);
    let output =
        Command::new(script).args(arguments).stderr(Stdio::inherit()).output().expect("a script runs");
    assert!(output.status.success(), "scripts/{name} failed");
    String::from_utf8_lossy(&output.stdout).trim().into()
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
