//! MinIO on loopback, with one bucket, on a folder and a port that outlive its restarts.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::folders::run_script;
use crate::{Annal, Process, wait_for};

const KEY: &str = "annal-test";
const BUCKET: &str = "annal";
const READY: &str = "/minio/health/cluster";

/// A running MinIO, which is also its [`Process`]. [`Process::kill`] starts an outage, and [`Self::restart`] ends it.
pub struct Minio {
    process: Process,
    command: Command,
    folder: TempDir,
    /// Keeps every other one from choosing the port during an outage.
    _claim: UdpSocket,
}

impl Minio {
    /// Starts it with the empty bucket `annal`.
    pub fn start() -> Self {
        static BINARY: LazyLock<PathBuf> =
            LazyLock::new(|| run_script("get-conda", &["minio", "minio-server"]));
        let (claim, address) = wait_for("a free port", || {
            // Below those that the kernel gives out.
            let address = (Ipv4Addr::LOCALHOST, 20_000 + (RandomState::new().hash_one(()) % 10_000) as u16);
            Some((UdpSocket::bind(address).ok()?, TcpListener::bind(address).ok()?.local_addr().ok()?))
        });
        let (folder, mut command) = (TempDir::new().expect("a folder for MinIO"), Command::new(&*BINARY));
        command.args(["server", "--quiet", "--address", &address.to_string(), "data"]).current_dir(&folder);
        command.env_clear().env("HOME", folder.path()).envs([
            ("MINIO_UPDATE", "off"),
            ("MINIO_CALLHOME_ENABLE", "off"),
            ("MINIO_BROWSER", "off"),
            ("MINIO_ROOT_USER", KEY),
            ("MINIO_ROOT_PASSWORD", KEY),
        ]);
        let minio = Self { process: Process::start(&mut command, READY), command, folder, _claim: claim };
        minio.put(BUCKET, "");
        minio
    }

    /// Starts it again after [`Process::kill`], with what it had and at the same address.
    pub fn restart(&mut self) {
        self.process = Process::start(&mut self.command, READY);
    }

    /// Its working folder. An object is a folder under `data/annal` there.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// `s3://annal/PREFIX`.
    pub fn s3_url(&self, prefix: &str) -> String {
        format!("s3://{BUCKET}/{prefix}")
    }

    /// A command whose only `AWS_*` variables are its address and keys.
    pub fn command(&self, binary: impl Into<PathBuf>) -> Command {
        let mut command = Command::new(binary.into());
        for (name, _) in std::env::vars_os().filter(|it| it.0.as_encoded_bytes().starts_with(b"AWS_")) {
            command.env_remove(name);
        }
        command.envs([
            ("AWS_ACCESS_KEY_ID", KEY),
            ("AWS_SECRET_ACCESS_KEY", KEY),
            ("AWS_ENDPOINT", self.url()),
        ]);
        command.env("NO_PROXY", "*");
        command
    }

    /// Starts `binary serve --s3 s3://annal/PREFIX` on an empty folder, with `flags` added.
    pub fn annal(&self, binary: impl Into<PathBuf>, prefix: &str, flags: &[&str]) -> Annal {
        let (data, url) = (TempDir::new().expect("a data folder"), self.s3_url(prefix));
        Annal::start_with(self.command(binary), data, &[&["--s3", &url], flags].concat())
    }

    /// Makes a bucket or an object, or sets a policy. `path` starts with a bucket's name.
    pub fn put(&self, path: &str, body: &str) {
        self.signed(&["-X", "PUT", "--data-binary", body], path);
    }

    /// Removes an object. `path` starts with a bucket's name.
    pub fn delete(&self, path: &str) {
        self.signed(&["-X", "DELETE"], path);
    }

    /// Reads an object. `path` starts with a bucket's name.
    pub fn object(&self, path: &str) -> Vec<u8> {
        self.signed(&[], path)
    }

    /// The keys of the bucket `annal` that start with `prefix`, in order.
    pub fn keys(&self, prefix: &str) -> Vec<String> {
        let mut keys = Vec::<String>::new();
        loop {
            let query = crate::form(&[("marker", keys.last().map_or("", |it| it)), ("prefix", prefix)]);
            let page = String::from_utf8(self.object(&format!("{BUCKET}?{query}"))).expect("XML is text");
            keys.extend(page.split("<Key>").skip(1).filter_map(|it| Some(it.split_once('<')?.0.to_owned())));
            if !page.contains("<IsTruncated>true") {
                return keys;
            }
        }
    }

    fn signed(&self, flags: &[&str], path: &str) -> Vec<u8> {
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--fail-with-body", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3"]);
        curl.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--user", &format!("{KEY}:{KEY}")]);
        let output = curl.args(flags).arg(format!("{}/{path}", self.url())).output().expect("curl runs");
        assert!(output.status.success(), "MinIO refused {path}: {output:?}");
        output.stdout
    }
}

impl Deref for Minio {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Minio {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
