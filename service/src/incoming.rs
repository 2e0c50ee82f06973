//! Answers the calls that other groups make on behalf of their users.

use bytes::Bytes;
use shunt_groups::call::{CallKind, EncodedCall, encode};
use shunt_primary::{Error, StorageError};

use crate::context::Context;
use crate::routing::AnswerHere;
use crate::{
    accounts, admission, audit, bulk, cdn, changes, create, domains, export, files, history, import, links, rules,
    stats, tags, transfer, undo,
};

pub(crate) async fn answer(context: Context, call: EncodedCall) -> Result<Bytes, Error> {
    let context = &context;
    match call.kind()? {
        CallKind::GetLink => answer_as::<links::GetLink>(context, call).await,
        CallKind::EditLink => answer_as::<links::EditLink>(context, call).await,
        CallKind::DeleteLink => answer_as::<links::DeleteLink>(context, call).await,
        CallKind::ListLinks => answer_as::<links::ListLinks>(context, call).await,
        CallKind::CreateOnce => answer_as::<create::CreateOnce>(context, call).await,
        CallKind::CreateLinks => answer_as::<create::placement::CreateLinks>(context, call).await,
        CallKind::FindDuplicates => answer_as::<create::placement::FindDuplicates>(context, call).await,
        CallKind::ImportRows => answer_as::<import::split::ImportRows>(context, call).await,
        CallKind::StartExport => answer_as::<export::merge::StartExport>(context, call).await,
        CallKind::ContinueExport => answer_as::<export::merge::ContinueExport>(context, call).await,
        CallKind::EndExport => answer_as::<export::merge::EndExport>(context, call).await,
        CallKind::LinkStats => answer_as::<stats::calls::LinkStats>(context, call).await,
        CallKind::StoredLinkStats => answer_as::<stats::calls::StoredLinkStats>(context, call).await,
        CallKind::AccountStats => answer_as::<stats::calls::AccountStats>(context, call).await,
        CallKind::CountLinkClicks => answer_as::<stats::calls::CountLinkClicks>(context, call).await,
        CallKind::MissedPaths => answer_as::<stats::calls::MissedPaths>(context, call).await,
        CallKind::FindClickedLinks => answer_as::<cdn::FindClickedLinks>(context, call).await,
        CallKind::ReadAudit => answer_as::<audit::ReadAudit>(context, call).await,
        CallKind::AreRulesApplied => answer_as::<rules::AreRulesApplied>(context, call).await,
        CallKind::RouteClicks => answer_as::<admission::clicks::RouteClicks>(context, call).await,
        CallKind::SpendClicks => answer_as::<admission::clicks::SpendClicks>(context, call).await,
        CallKind::CampaignStats => answer_as::<stats::campaigns::CampaignStats>(context, call).await,
        CallKind::RankLinks => answer_as::<stats::campaigns::RankLinks>(context, call).await,
        CallKind::ListTags => answer_as::<tags::ListTags>(context, call).await,
        CallKind::ChangeFile => answer_as::<files::ChangeFile>(context, call).await,
        CallKind::ListFiles => answer_as::<files::ListFiles>(context, call).await,
        CallKind::TransferLinks => answer_as::<transfer::TransferLinks>(context, call).await,
        CallKind::IsErased => answer_as::<accounts::IsErased>(context, call).await,
        CallKind::ImportRowsOfChange => answer_as::<import::split::ImportRowsOfChange>(context, call).await,
        CallKind::SearchAudit => answer_as::<audit::SearchAudit>(context, call).await,
        CallKind::ListChanges => answer_as::<changes::ListChanges>(context, call).await,
        CallKind::GetChange => answer_as::<changes::GetChange>(context, call).await,
        CallKind::ListEarlierLinks => answer_as::<history::ListEarlierLinks>(context, call).await,
        CallKind::RestoreLink => answer_as::<history::RestoreLink>(context, call).await,
        CallKind::ReadRevisions => answer_as::<undo::ReadRevisions>(context, call).await,
        CallKind::FindFirstStates => answer_as::<undo::FindFirstStates>(context, call).await,
        CallKind::FindPlainLinks => answer_as::<undo::FindPlainLinks>(context, call).await,
        CallKind::UndoRevisions => answer_as::<undo::UndoRevisions>(context, call).await,
        CallKind::HasRule => answer_as::<rules::HasRule>(context, call).await,
        CallKind::PreviewRule => answer_as::<rules::PreviewRule>(context, call).await,
        CallKind::ChangeLinks => answer_as::<bulk::ChangeLinks>(context, call).await,
        CallKind::MissDetails => answer_as::<stats::calls::MissDetails>(context, call).await,
        CallKind::CountHostless => answer_as::<domains::CountHostless>(context, call).await,
        // `shunt_groups` answers these itself, and never passes them on.
        CallKind::AwaitEdges
        | CallKind::PollSharedConfig
        | CallKind::ForwardClicks
        | CallKind::DeliverSlots
        | CallKind::FirstGroupAddress => Err(StorageError::TooNew.into()),
    }
}

async fn answer_as<C: AnswerHere>(context: &Context, call: EncodedCall) -> Result<Bytes, Error> {
    Ok(encode(&call.decode::<C>()?.answer(context).await?))
}
