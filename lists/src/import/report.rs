//! What an import tells of its list.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::read::Format;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = ListAction)]
pub enum Action {
    Add,
    Replace,
    Remove,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Change {
    /// Null for a link that a sync removes.
    pub line: Option<u64>,
    pub action: Action,
    pub source: String,
    pub target: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Remark {
    pub line: u64,
    pub message: String,
}

/// The code of a row that had none.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Minted {
    pub code: String,
    pub target: String,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Findings {
    pub changes: Vec<Change>,
    /// Lines that were skipped.
    pub problems: Vec<Remark>,
    /// About lines that were used. A dry run adds chains and loops.
    pub warnings: Vec<Remark>,
    pub codes: Vec<Minted>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    pub format: Format,
    /// Those that could be read, whatever became of them.
    pub rows: u64,
    pub imported: u64,
    pub replaced: u64,
    pub unchanged: u64,
    pub removed: u64,
    pub skipped: u64,
}

/// A whole import.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = ImportReport)]
pub struct Report {
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(flatten)]
    pub findings: Findings,
    /// Whether a list was cut at the limit.
    pub truncated: bool,
}

impl Findings {
    /// Keeps up to `most` of each kind. Returns whether it dropped any.
    pub fn add(&mut self, more: Self, most: usize) -> bool {
        fn add<T>(kept: &mut Vec<T>, more: Vec<T>, most: usize) -> bool {
            let room = most.saturating_sub(kept.len());
            let is_cut = more.len() > room;
            kept.extend(more.into_iter().take(room));
            is_cut
        }
        add(&mut self.changes, more.changes, most)
            | add(&mut self.problems, more.problems, most)
            | add(&mut self.warnings, more.warnings, most)
            | add(&mut self.codes, more.codes, most)
    }
}
