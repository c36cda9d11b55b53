//! Runs scripts that drive real Python clients.

use std::path::Path;
use std::process::Command;

use crate::peer_binary;

/// Runs `script`, a path from the package under test, where the packages of `scripts/python-packages.txt`
/// are installed. Gives what it printed, and panics with its errors if it fails.
#[track_caller]
pub fn run_python(script: impl AsRef<Path>, arguments: &[&str]) -> String {
    let mut command = Command::new(peer_binary("python"));
    command.arg("-B").arg(script.as_ref()).args(arguments).env("no_proxy", "*");
    let output = command.output().expect("Python runs");
    let [printed, errors] =
        [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
    assert!(output.status.success(), "{} failed:\n{printed}{errors}", script.as_ref().display());
    printed
}
