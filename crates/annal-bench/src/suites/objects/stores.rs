//! The object stores under test, behind one set of operations. All run on their defaults, on loopback.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use annal_testkit::{Annal, Client, Minio, Process, Reply, peer_binary};
use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::frames::CLIENTS;
use crate::Options;
use crate::meter::Profiler;

/// Frames are a second apart from here.
pub const FIRST_SECOND: u64 = 1_750_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Annal,
    ReductStore,
    Minio,
}

pub enum Store {
    Annal(Box<Annal>),
    Reduct(Process, TempDir),
    Minio(Box<Minio>),
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Annal => "annal",
            Self::ReductStore => "ReductStore",
            Self::Minio => "MinIO",
        }
    }
}

/// A plate of its own for each of the first 3,000 million frames, in no order.
pub fn plate(frame: u64) -> String {
    let scattered = (frame as u32).wrapping_mul(0x9e37_79b1);
    format!("P{scattered:08X}")
}

/// The plate, speed and colour of a frame.
pub fn attributes(frame: u64) -> [(&'static str, String); 3] {
    let mut random = fastrand::Rng::with_seed(frame);
    let colour = ["white", "black", "grey", "red", "blue"][random.usize(..5)];
    [("plate", plate(frame)), ("speed", random.u32(30..130).to_string()), ("colour", colour.into())]
}

pub fn succeeded(reply: Reply) -> Result<Reply> {
    ensure!((200..300).contains(&reply.status), "status {}: {}", reply.status, reply.text());
    Ok(reply)
}

impl Store {
    pub fn start(kind: Kind, options: &Options) -> Result<Self> {
        match kind {
            Kind::Annal => Self::annal(options, &[]),
            Kind::ReductStore => Self::reduct_store(),
            Kind::Minio => Self::minio(),
        }
    }

    pub fn annal(options: &Options, flags: &[&str]) -> Result<Self> {
        Ok(Self::Annal(Box::new(crate::server::start_annal(options, flags)?)))
    }

    fn reduct_store() -> Result<Self> {
        let (folder, mut command) = (TempDir::new()?, Command::new(installed("reductstore")?));
        command.env_clear().env("RS_DATA_PATH", folder.path()).envs([
            ("RS_HOST", "127.0.0.1"),
            ("RS_PORT", "0"),
            ("RS_DISABLE_AUTH", "true"),
            // Its usage statistics and audit log.
            ("RS_SYSTEM_EVENTS_ENABLED", "false"),
            ("RS_AUDIT_ENABLED", "false"),
            ("RS_BUCKET_1_NAME", "road"),
        ]);
        Ok(Self::Reduct(Process::start(&mut command, "/api/v1/b/road"), folder))
    }

    fn minio() -> Result<Self> {
        let minio = Minio::start();
        // With an open bucket, it spends nothing on signatures.
        let open = r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*",
            "Action": ["s3:GetObject", "s3:PutObject"], "Resource": "arn:aws:s3:::road/*"}]}"#;
        [("road", ""), ("road?policy=", open)].into_iter().for_each(|(path, body)| minio.put(path, body));
        Ok(Self::Minio(Box::new(minio)))
    }

    pub fn connect(&self) -> Client {
        Client::new(self.url())
    }

    pub fn folder(&self) -> &Path {
        match self {
            Self::Annal(annal) => annal.data(),
            Self::Reduct(_, folder) => folder.path(),
            Self::Minio(minio) => minio.folder(),
        }
    }

    /// Starts the `--attach` command, if this is annal.
    pub fn profile(&self, options: &Options) -> Result<Option<Profiler>> {
        let command = options.attach.as_deref().filter(|_| matches!(self, Self::Annal(_)));
        command.map(|command| Profiler::start(command, self.id())).transpose()
    }

    /// Has annal do all the rewriting that it ever would. The peers do none.
    pub fn compact(&self) {
        if let Self::Annal(annal) = self {
            annal.compact();
        }
    }

    pub fn put(&self, client: &Client, frame: usize, bytes: &[u8]) -> Result<()> {
        let (method, prefix) = match self {
            Self::Annal(_) => ("PUT", "x-annal-attr-"),
            Self::Reduct(..) => ("POST", "x-reduct-label-"),
            Self::Minio(..) => ("PUT", "x-amz-meta-"),
        };
        let attributes = attributes(frame as u64).map(|(name, value)| (format!("{prefix}{name}"), value));
        let headers = attributes.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let headers: Vec<_> = headers.chain([("content-type", "image/jpeg")]).collect();
        succeeded(client.try_send(method, &self.path(frame), &headers, bytes)?).map(drop)
    }

    pub fn fetch(&self, client: &Client, frame: usize, buffer: Vec<u8>) -> Result<Vec<u8>> {
        Ok(succeeded(client.try_send_reusing("GET", &self.path(frame), &[], &[], buffer)?)?.body)
    }

    fn path(&self, frame: usize) -> String {
        // ReductStore can stall for a minute when several clients write to one entry.
        let (camera, second) = (frame % CLIENTS, FIRST_SECOND + frame as u64);
        match self {
            Self::Annal(_) => format!("/api/v1/objects/root.road.cam{camera}.frame?time={second}"),
            Self::Reduct(..) => format!("/api/v1/b/road/cam{camera}?ts={second}000000"),
            Self::Minio(..) => format!("/road/cam{camera}/{second}"),
        }
    }
}

fn installed(name: &str) -> Result<PathBuf> {
    let binary = peer_binary(name);
    ensure!(binary.is_file(), "{name} is missing; run scripts/get-object-peers, or give --only annal");
    Ok(binary)
}

impl Deref for Store {
    type Target = Process;

    fn deref(&self) -> &Process {
        match self {
            Self::Annal(annal) => annal,
            Self::Reduct(process, _) => process,
            Self::Minio(minio) => minio,
        }
    }
}
