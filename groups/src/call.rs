//! The calls that one group's primary makes of another's, and their encoding.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shunt_engine::slots::GroupId;
use shunt_primary::{Error, StorageError};

use crate::wire_error::WireError;

/// A request to a group's primary. On the wire it is its kind, followed by its fields in order.
///
/// A change to the fields of a call or of its answer needs a new version in the handshake.
pub trait Call: Serialize + DeserializeOwned + Send + Sync {
    const KIND: CallKind;
    type Answer: Serialize + DeserializeOwned + Send;
}

/// Names a [`Call`] on the wire, by its position in this list. A new kind goes at the end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallKind {
    GetLink,
    EditLink,
    DeleteLink,
    CreateLinks,
    CreateOnce,
    ImportRows,
    FindClickedLinks,
    LinkStats,
    StoredLinkStats,
    AwaitEdges,
    FindDuplicates,
    ListLinks,
    ReadAudit,
    AreRulesApplied,
    AccountStats,
    CountLinkClicks,
    MissedPaths,
    StartExport,
    ContinueExport,
    EndExport,
    PollSharedConfig,
    ForwardClicks,
    DeliverSlots,
    FirstGroupAddress,
    RouteClicks,
    SpendClicks,
    CampaignStats,
    RankLinks,
    ListTags,
    ChangeFile,
    ListFiles,
    TransferLinks,
    IsErased,
    ImportRowsOfChange,
    SearchAudit,
    ListChanges,
    GetChange,
    ListEarlierLinks,
    RestoreLink,
    ReadRevisions,
    FindPlainLinks,
    UndoRevisions,
    HasRule,
    PreviewRule,
    ChangeLinks,
    MissDetails,
    FindFirstStates,
    CountHostless,
}

/// A call in the form in which it is sent. Cloning it copies nothing.
#[derive(Clone)]
pub struct EncodedCall(pub(crate) Bytes);

impl EncodedCall {
    pub fn new<C: Call>(call: &C) -> Self {
        Self(encode(&(C::KIND, call)))
    }

    pub fn kind(&self) -> Result<CallKind, Error> {
        decode(&self.0)
    }

    pub fn decode<C: Call>(&self) -> Result<C, Error> {
        let (kind, call): (CallKind, C) = decode(&self.0)?;
        debug_assert_eq!(kind, C::KIND);
        Ok(call)
    }
}

/// What a group sends back for any call.
#[derive(Serialize, Deserialize)]
pub(crate) struct CallResponse {
    /// For each group that the call has changed, a log record that includes the change.
    pub written: Vec<(GroupId, u64)>,
    pub answer: Result<Bytes, WireError>,
}

pub fn encode(value: &impl Serialize) -> Bytes {
    postcard::to_stdvec(value).expect("a call and its answer are plain data").into()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    postcard::from_bytes(bytes).map_err(|_| StorageError::TooNew.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_keep_their_released_numbers() {
        let kinds = [CallKind::GetLink, CallKind::AwaitEdges, CallKind::EndExport, CallKind::FirstGroupAddress];
        assert_eq!(encode(&kinds)[..], [0, 9, 19, 23]);
    }
}
