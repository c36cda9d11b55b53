//! Settings come from a file, the environment and flags, and a wrong one stops the start with its cause.

use std::fs;
use std::path::Path;
use std::process::Command;

use annal_testkit::Process;
use tempfile::TempDir;

use crate::{BINARY, start};

fn annal(folder: impl AsRef<Path>, arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments).current_dir(folder).env_remove("ANNAL_TOKEN");
    command
}

#[track_caller]
fn assert_fails(command: &mut Command, mentions: &str) -> String {
    let output = command.output().unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && complaint.contains(mentions), "{complaint}");
    complaint
}

#[test]
fn flags_lie_over_the_environment_and_the_file() {
    let folder = TempDir::new().unwrap();
    let settings = "listen = '127.0.0.1:0'\ndata = 'of-file'\nmemory = '64MiB'\ntoken = 'of-file'\n";
    fs::write(folder.path().join("annal.toml"), settings).unwrap();
    fs::write(folder.path().join("token"), "of-flag").unwrap();
    let serve = |flags: &[&str]| annal(&folder, &[&["serve", "--config", "annal.toml"], flags].concat());
    let stats = |server: &Process, token| {
        let output =
            annal(&folder, &["stats", "--url", server.url()]).env("ANNAL_TOKEN", token).output().unwrap();
        assert_eq!(output.status.success(), output.stderr.is_empty());
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };

    let server = Process::start(&mut serve(&[]), "/-/ready");
    assert!(stats(&server, "of-file").contains("64.0 MiB"));
    assert!(folder.path().join("of-file/manifest").exists());

    let server = Process::start(serve(&["--data", "second"]).env("ANNAL_TOKEN", "of-variable"), "/-/ready");
    assert!(stats(&server, "of-variable").contains("64.0 MiB"));
    assert!(stats(&server, "of-file").contains("the token is wrong"));

    let flags = ["--data", "third", "--memory", "96MiB", "--token-file", "token"];
    let server = Process::start(serve(&flags).env("ANNAL_TOKEN", "of-variable"), "/-/ready");
    assert!(stats(&server, "of-flag").contains("96.0 MiB"));
}

#[test]
fn a_wrong_setting_is_named() {
    let folder = TempDir::new().unwrap();
    let serve = |flags: &[&str]| annal(&folder, &[&["serve", "--listen", "127.0.0.1:0"], flags].concat());
    for (settings, mentions) in [
        ("memory = '1GiB'\nmax_lables = 3", "line 2: unknown field `max_lables`"),
        ("memory = 'plenty'", "line 1"),
        ("token = ''", "token is empty"),
        ("token = 'secret", "line 1"),
        ("token = 'secret'\ntoken_file = 'x'", "not both"),
        ("token_file = 'absent'", "absent"),
        ("max_labels = 0", "max_labels is 0"),
        ("allowed_hosts = ['a.example.org:8443']", "no scheme or port"),
        ("allowed_hosts = ['https://a.example.org']", "no scheme or port"),
    ] {
        fs::write(folder.path().join("annal.toml"), settings).unwrap();
        assert!(!assert_fails(&mut serve(&["--config", "annal.toml"]), mentions).contains("secret"));
    }
    assert_fails(&mut serve(&["--config", "absent.toml"]), "absent.toml");
    assert_fails(&mut serve(&["--memory", "1MiB"]), "at least 32");
    assert_fails(&mut serve(&["--storage-groups", "0"]), "--storage-groups");
    assert_fails(serve(&[]).env("ANNAL_TOKEN", ""), "ANNAL_TOKEN");
    assert!(!folder.path().join("annal-data").exists());
}

#[test]
fn a_hangup_does_not_end_it() {
    let mut annal = start(&[]);
    rustix::process::kill_process(
        rustix::process::Pid::from_raw(annal.id() as i32).unwrap(),
        rustix::process::Signal::HUP,
    )
    .unwrap();
    annal_testkit::wait_for("a word on the signal", || {
        annal.log().contains("reloaded the settings").then_some(())
    });
    annal.stop();
}

#[test]
fn an_address_beyond_loopback_needs_a_token() {
    // The address is reserved for documentation, so nothing could listen on it even if the check failed.
    let folder = TempDir::new().unwrap();
    assert_fails(&mut annal(&folder, &["serve", "--listen", "192.0.2.1:9201"]), "needs a token");
}

#[test]
fn a_port_or_folder_in_use_and_other_storage_groups_are_refused() {
    let (mut first, folder) = (start(&["--storage-groups", "3"]), TempDir::new().unwrap());
    assert_fails(&mut annal(&folder, &["serve", "--listen", first.address()]), "cannot listen on");
    let mut second = annal(&folder, &["serve", "--listen", "127.0.0.1:0", "--storage-groups", "4", "--data"]);
    assert_fails(second.arg(first.data()), "in use by another annal");
    first.stop();
    assert_fails(&mut second, "created with 3 storage groups");
}
