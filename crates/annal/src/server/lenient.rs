//! Accepts the URLs that `curl -g` sends, such as `?match[]=up{job="node"}`.
//!
//! Prometheus takes quotes and comparison signs unescaped, and its manual shows them so, but hyper refuses
//! them. They are escaped here, in a connection's first line only: that alone is sure not to be in a body.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use percent_encoding::percent_encode_byte;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::watched::Watched;

pub struct Lenient {
    stream: Watched,
    in_first_line: bool,
    /// Read and escaped, but not yet handed on.
    waiting: BytesMut,
}

impl Lenient {
    pub fn new(stream: Watched) -> Self {
        Self { stream, in_first_line: true, waiting: BytesMut::new() }
    }

    fn escape(&mut self, bytes: &[u8]) {
        for (index, &byte) in bytes.iter().enumerate() {
            match byte {
                b'"' | b'<' | b'>' => self.waiting.extend_from_slice(percent_encode_byte(byte).as_bytes()),
                b'\n' => {
                    self.in_first_line = false;
                    return self.waiting.extend_from_slice(&bytes[index..]);
                }
                _ => self.waiting.extend_from_slice(&[byte]),
            }
        }
    }
}

impl AsyncRead for Lenient {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context, out: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.waiting.is_empty() {
            let start = out.filled().len();
            ready!(Pin::new(&mut self.stream).poll_read(task, out))?;
            if self.in_first_line {
                self.escape(&out.filled()[start..]);
                out.set_filled(start);
            }
        }
        let fitting = self.waiting.len().min(out.remaining());
        out.put_slice(&self.waiting[..fitting]);
        self.waiting.advance(fitting);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Lenient {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(task, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        task: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(task, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}
