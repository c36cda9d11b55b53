//! The requests to one replica.

use std::io::{Cursor, Read};
use std::time::Duration;

use annal_remote::explain_failure;
use annal_store::Parcel;
use anyhow::{Context, Result, ensure};
use ureq::{Agent, SendBody};

use super::ROUTE;
use super::settings::Replica;
use crate::token::Token;
use crate::{client, tls};

const COMPRESSION_LEVEL: i32 = 1;
/// An erase may have to rewrite many files.
const REPLY_TIMEOUT: Duration = Duration::from_secs(300);
/// A body has this long, and a second for each of these bytes.
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
const LEAST_BYTES_A_SECOND: u64 = 4 << 10;
const MAX_RECEIPT_BYTES: u64 = 64 << 20;

pub struct Link {
    agent: Agent,
    replica: Replica,
}

impl Link {
    pub fn new(replica: &Replica) -> Result<Self> {
        replica.token_file.as_deref().map(Token::read).transpose()?;
        Ok(Self {
            agent: client::agent(tls::for_client(replica.ca_file.as_deref())?),
            replica: replica.clone(),
        })
    }

    /// Gives the receipt, and the length of the request.
    pub fn post(&self, parcel: &mut Parcel) -> Result<(Vec<u8>, u64)> {
        let packed = zstd::bulk::compress(&parcel.bytes, COMPRESSION_LEVEL)?;
        let start = [&u32::try_from(packed.len())?.to_le_bytes(), &packed[..]].concat();
        let (url, length) =
            (self.replica.url.trim_end_matches('/'), start.len() as u64 + parcel.streamed_bytes);
        let patience = SEND_TIMEOUT + Duration::from_secs(length / LEAST_BYTES_A_SECOND);
        let config = self.agent.post(format!("{url}{ROUTE}")).config().timeout_send_body(Some(patience));
        let mut request =
            config.timeout_recv_response(Some(REPLY_TIMEOUT)).timeout_recv_body(Some(SEND_TIMEOUT)).build();
        // The file is read each time, so that a token can be changed without a restart.
        if let Some(path) = &self.replica.token_file {
            request = request.header("Authorization", Token::read(path)?.authorization());
        }
        let reply = request
            .header("Content-Length", length)
            .send(SendBody::from_reader(&mut Cursor::new(start).chain(parcel)));
        let reply = reply.map_err(tls::advised).with_context(|| format!("cannot reach {url}"))?;
        ensure!(reply.status().is_success(), "{url} answered {}", explain_failure(reply));
        Ok((reply.into_body().into_with_config().limit(MAX_RECEIPT_BYTES).read_to_vec()?, length))
    }
}
