//! Asks one other node, one request at a time.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::frames::{Stream, receive, send};
use super::handshake::{Lineage, dial};
use super::messages::{Reply, Request};
use super::{Address, Trust};
use crate::error::Error;

pub(crate) struct Peer {
    pub address: Address,
    trust: Arc<Trust>,
    /// Empty for a command.
    own_name: String,
    own_lineage: Option<Lineage>,
    /// Taken for each step, so one that fails or is cancelled leaves no half of a message behind.
    stream: Option<Stream>,
}

impl Peer {
    /// It connects when it is first asked, and again after a failure.
    pub fn new(address: Address, trust: Arc<Trust>, own_name: String, own_lineage: Option<Lineage>) -> Self {
        Self { address, trust, own_name, own_lineage, stream: None }
    }

    pub async fn connect(&mut self) -> Result<(), Error> {
        if self.stream.is_none() {
            self.stream = Some(dial(&self.address, &self.trust, &self.own_name, self.own_lineage).await?);
        }
        Ok(())
    }

    pub async fn ask<T: DeserializeOwned>(&mut self, request: &Request, silence: Duration) -> Result<T, Error> {
        self.connect().await?;
        let mut stream = self.take_stream();
        send(&mut stream, request, silence).await.map_err(|cause| self.unreachable(cause))?;
        self.stream = Some(stream);
        self.next(silence).await
    }

    /// A further reply to the last request.
    pub async fn next<T: DeserializeOwned>(&mut self, silence: Duration) -> Result<T, Error> {
        let mut stream = self.take_stream();
        let reply: Reply<T> = receive(&mut stream, silence).await.map_err(|cause| self.unreachable(cause))?;
        self.stream = Some(stream);
        reply.map_err(|reason| Error::Refused(self.address.to_string(), reason))
    }

    /// After a step that did not fail.
    pub fn take_stream(&mut self) -> Stream {
        self.stream.take().expect("it is connected")
    }

    pub fn unreachable(&self, cause: std::io::Error) -> Error {
        Error::Unreachable(self.address.to_string(), cause)
    }
}
