//! A request's body that is a file, and may be too large to hold.

use std::io::{self, Read};

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use http_body_util::BodyExt;
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::body::{BODY_TIMEOUT, RawBody};
use super::body_budget::{self, MAX_BODY_BYTES, Reservation};
use super::caller::caller_of;
use super::problem::Problem;

pub(crate) enum Upload {
    /// It has arrived whole, so a connection that breaks leaves nothing half done.
    Whole(RawBody),
    /// Its declared length is past the limit of a body, so it is read while it arrives.
    Streamed(BlockingBodyReader),
}

impl<S: Sync> FromRequest<S> for Upload {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        if request.body().size_hint().lower() <= MAX_BODY_BYTES as u64 {
            return RawBody::from_request(request, state).await.map(Self::Whole);
        }
        let (parts, body) = request.into_parts();
        // It takes its sender's whole share, which bounds how many threads wait for slow senders.
        let reservation = body_budget::reserve(caller_of(&parts).account, u64::MAX).await;
        let runtime = Handle::current();
        Ok(Self::Streamed(BlockingBodyReader { body, chunk: Bytes::new(), runtime, _reservation: reservation }))
    }
}

/// A body for a thread that may wait for the client.
pub(crate) struct BlockingBodyReader {
    body: Body,
    /// What has arrived and has not been read.
    chunk: Bytes,
    runtime: Handle,
    _reservation: Reservation,
}

impl Read for BlockingBodyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let next = self.runtime.block_on(async { timeout(BODY_TIMEOUT, self.body.frame()).await });
            let Some(frame) = next.map_err(|_| io::Error::other("the upload has stalled"))? else { return Ok(0) };
            self.chunk = frame.map_err(|_| io::Error::other("the upload broke off"))?.into_data().unwrap_or_default();
        }
        let bytes = self.chunk.split_to(buffer.len().min(self.chunk.len()));
        buffer[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }
}
