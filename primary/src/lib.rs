//! The single writer. It decides everything that a log record must not leave open: validity, codes, verdicts and the
//! time.
//!
//! A [`Primary`] runs a [`Writer`] on its own thread, and commits all requests that arrived during the last sync as one
//! batch of [`Changes`]. On a voter it commits through a [`Quorum`]. The [`Checkpointer`] keeps the log short, and the
//! [`BackgroundJobs`] do what no request asks for.
//!
//! Each subject has a module, such as [`links`] or [`accounts`]. Its functions that take [`Changes`] run inside
//! [`Primary::write`]. Those that take [`Reads`] answer from what is durable, on any thread.
//!
//! The crate does not deal with other groups or with the steps of a move. It refuses a slot that the table's slot map
//! does not let it write, and leaves the rest to [`WriteHooks`].

pub mod accounts;
pub mod audit;
mod caller;
mod changes;
mod checkpointer;
pub mod clicks;
pub mod credentials;
mod error;
pub mod history;
pub mod idempotency;
mod jobs;
mod json;
pub mod level;
pub mod links;
mod memory_budget;
pub mod metadata;
mod metrics;
mod numbered_page;
mod offline;
pub mod policy;
mod quorum;
mod reads;
mod reputation;
pub mod rulesets;
mod secrets;
mod slots;
mod stored;
pub mod webhooks;
mod writer;

pub use accounts::{Account, AccountEdit, ApiKey, Plan, Rate, Session};
pub use audit::{AuditEntry, AuditFilter};
pub use caller::{Caller, Id, Scope, random_bytes};
pub use changes::{Changes, NoHooks, SharedRules, SlotWrite, WriteHooks, require_second_level};
pub use checkpointer::Checkpointer;
pub use credentials::Credential;
pub use error::{ConsensusError, Error, Refusal, Resource, RoutingError, StorageError, Unavailable, WriteOutcome};
pub use idempotency::IdempotentRequest;
pub use jobs::{BackgroundJobs, RunningJobs, is_erased, rules_are_applied};
pub use json::{Object, present, read_object, rfc_3339, short_complaint, wrong_value_words};
pub use level::OutdatedEdges;
pub use links::{
    CountedLinks, CreatedLink, Details, Edit, EditRequest, FormerAnswer, ImportBatch, ImportDetails, ImportRow,
    ImportRules, Imported, InvalidRow, LinkFilter, LinkPage, LinkRequest, LinkSchema, LinkSelector, LinkWriter,
    ListRuleset, MemberCursor, Members, NewLink, Onward, PastVisit, RemovedLink, Staging, StateSchema, StoredLink,
    SyncStep, Unfinished, Verdict, fields, parse_host, parse_sync_name, parse_target, service_url, short_url,
};
pub use metrics::{checkpoints_by_outcome, writes_by_outcome};
pub use numbered_page::NumberedPage;
pub use offline::{finish_switched_sync, import_offline};
pub use policy::{Action, Domain, Policy, Rule};
pub use quorum::Quorum;
pub use reads::Reads;
pub use reputation::{Purpose, ReputationChecker, ReputationHook, ReputationService, SafeBrowsing, ServiceError};
pub use secrets::visitor_key;
pub use shunt_runtime::{memory_limit, unix_now};
pub use webhooks::{EventKind, Webhook};
pub use writer::{Primary, Writer, WriterThread};
