//! A reply that is read from the store a piece at a time, as the client takes it.
//!
//! Invariants:
//! - No thread or turn is held while the client is awaited, so a slow one delays nobody.
//! - Each piece counts against the memory for downloads until it has been sent.
//! - A failure in the first piece becomes a status. A later one breaks the connection before the body's end.

use std::ops::Range;
use std::sync::Arc;

use annal_store::Store;
use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::task::block_in_place;

use crate::server::Server;
use crate::server::budget::Share;
use crate::server::error::ApiError;

/// The most that the store reads at a time.
pub const PIECE_BYTES: usize = 1 << 20;

pub trait Source: Send + 'static {
    fn is_done(&self) -> bool;
    /// Blocks.
    fn next_piece(&mut self, store: &Store) -> Result<Bytes, ApiError>;
}

/// The bytes of an object that have yet to be sent.
pub struct Unsent {
    pub body: annal_store::Body,
    pub range: Range<u64>,
}

struct Piece {
    bytes: Bytes,
    _memory: Option<Share>,
}

impl Source for Unsent {
    fn is_done(&self) -> bool {
        self.range.is_empty()
    }

    fn next_piece(&mut self, _: &Store) -> Result<Bytes, ApiError> {
        let piece = self.body.read(self.range.clone())?;
        self.range.start += piece.len() as u64;
        Ok(piece)
    }
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Runs `open` and reads the first piece of its source, in one step that may block.
pub async fn begin<T: Send + 'static, S: Source>(
    server: Arc<Server>,
    open: impl FnOnce(&Store) -> Result<(T, Option<S>), ApiError> + Send + 'static,
) -> Result<(T, Body), ApiError> {
    let ((head, source), first) = step(&server, |store| {
        let (head, mut source) = open(store)?;
        let first = source.as_mut().filter(|source| !source.is_done()).map(|source| source.next_piece(store));
        Ok(((head, source.filter(|source| !source.is_done())), first.transpose()?.unwrap_or_default()))
    })
    .await?;
    let Some(source) = source else { return Ok((head, first.into())) };
    let reader = server.clone();
    let rest = stream::try_unfold(source, move |mut source| {
        let server = reader.clone();
        async move {
            if source.is_done() {
                return Ok(None);
            }
            let (source, piece) =
                step(&server, |store| source.next_piece(store).map(|it| (source, it))).await?;
            Ok(Some((piece, source)))
        }
    });
    let rest = rest.inspect_err(move |error| server.traffic.count_failure(error));
    Ok((head, Body::from_stream(stream::iter([Ok(first)]).chain(rest))))
}

async fn step<T>(
    server: &Server,
    read: impl FnOnce(&Store) -> Result<(T, Bytes), ApiError>,
) -> Result<(T, Bytes), ApiError> {
    let mut memory = server.downloading.wait_for(PIECE_BYTES, server.config.stall()).await?;
    let turn = server.reading.wait_for(1, server.config.stall()).await?;
    // The thread that sends the piece then has it in its cache, and several send at once.
    let (state, bytes) = block_in_place(|| read(&server.store))?;
    drop(turn);
    let _memory = memory.split(bytes.len().min(memory.num_permits()));
    Ok((state, Bytes::from_owner(Piece { bytes, _memory })))
}
