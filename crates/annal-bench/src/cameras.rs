//! Four cameras that each send the same frame of 1 MB, on a connection of their own.

use annal_load::in_parallel;
use annal_testkit::Client;
use anyhow::{Context, Result};

const CAMERAS: u64 = 4;
const FRAME_BYTES: usize = 1_000_000;

pub struct Cameras {
    frame: Vec<u8>,
    frames_each: u64,
}

pub fn frame() -> Vec<u8> {
    let mut frame = vec![0; FRAME_BYTES];
    fastrand::Rng::with_seed(1).fill(&mut frame);
    frame
}

impl Cameras {
    pub fn new(frames_each: u64) -> Self {
        Self { frame: frame(), frames_each }
    }

    pub fn frames(&self) -> u64 {
        CAMERAS * self.frames_each
    }

    fn urls(&self, camera: u64) -> impl Iterator<Item = String> {
        (0..self.frames_each).map(move |time| format!("/api/v1/objects/root.cam{camera}?time={time}"))
    }

    pub fn send(&self, server: &Client) -> Result<()> {
        let send = |camera| {
            let client = Client::new(server.url());
            self.urls(camera).try_for_each(|url| {
                client.try_send("PUT", &url, &[], &self.frame)?.expect_success();
                Ok(())
            })
        };
        in_parallel(0..CAMERAS, send).map(drop)
    }

    pub fn verify(&self, server: &Client) -> Result<()> {
        let are_whole =
            (0..CAMERAS).flat_map(|it| self.urls(it)).all(|url| server.get(&url).body == self.frame);
        are_whole.then_some(()).context("a frame differs")
    }
}
