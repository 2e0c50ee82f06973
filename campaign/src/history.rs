//! What clients did to aliases, and whether one order of it explains all their answers.

use std::collections::BTreeMap;
use std::time::Instant;

use todc_utils::{Action, History, Specification, WGLChecker};

/// Each number is a target that no other request has.
#[derive(Debug, Clone, Copy)]
pub enum Request {
    Create(u64),
    Edit(u64),
    Delete,
    Read,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Alias {
    Absent,
    Live(u64),
    Deleted,
}

#[derive(Debug, Clone, Copy)]
pub enum Outcome {
    Status(u16),
    Saw(Alias),
    /// It may take effect at any later time, or never.
    Unknown,
}

#[derive(Debug, Clone, Copy)]
pub struct Operation {
    pub alias: u64,
    pub request: Request,
    pub outcome: Outcome,
    pub during: [Instant; 2],
}

struct Api;

impl Specification for Api {
    type State = Alias;
    type Operation = Operation;

    fn init() -> Alias {
        Alias::Absent
    }

    fn apply(operation: &Operation, &before: &Alias) -> (bool, Alias) {
        let (status, after) = match (operation.request, before) {
            (Request::Read, _) => (200, before),
            (Request::Create(_), Alias::Live(_)) | (Request::Edit(_), Alias::Deleted) => (409, before),
            (Request::Create(target), _) => (201, Alias::Live(target)),
            (_, Alias::Absent) => (404, before),
            (Request::Edit(target), _) => (200, Alias::Live(target)),
            (Request::Delete, _) => (204, Alias::Deleted),
        };
        let fits = match operation.outcome {
            Outcome::Status(given) => given == status,
            Outcome::Saw(seen) => seen == before,
            Outcome::Unknown => true,
        };
        (fits, after)
    }
}

/// Aliases do not bear on each other, so each is judged alone.
pub fn unlinearizable_aliases(operations: &[Operation]) -> Vec<u64> {
    let mut by_alias: BTreeMap<u64, Vec<Operation>> = BTreeMap::new();
    operations.iter().for_each(|operation| by_alias.entry(operation.alias).or_default().push(*operation));
    by_alias.into_iter().filter(|(_, operations)| !is_linearizable(operations)).map(|(alias, _)| alias).collect()
}

fn is_linearizable(operations: &[Operation]) -> bool {
    let mut events = Vec::new();
    for (process, &operation) in operations.iter().enumerate() {
        let [start, end] = operation.during;
        let never_ends = matches!(operation.outcome, Outcome::Unknown);
        events.push(((false, start), process, Action::Call(operation)));
        events.push(((never_ends, end), process, Action::Response(operation)));
    }
    events.sort_by_key(|(when, ..)| *when);
    let actions = events.into_iter().map(|(_, process, action)| (process, action));
    WGLChecker::<Api>::is_linearizable(History::from_actions(actions.collect()))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::Outcome::{Saw, Status, Unknown};
    use super::Request::{Create, Edit, Read};
    use super::*;

    fn holds_in_turn(steps: &[(Request, Outcome)]) -> bool {
        let start = Instant::now();
        let operation = |(&(request, outcome), at): (_, u64)| {
            let during = [2 * at, 2 * at + 1].map(|second| start + Duration::from_secs(second));
            Operation { alias: 0, request, outcome, during }
        };
        is_linearizable(&steps.iter().zip(0..).map(operation).collect::<Vec<_>>())
    }

    #[test]
    fn a_lost_or_doubled_write_is_caught_and_one_in_doubt_may_come_late_but_not_go_again() {
        let (made, saw) = ((Create(1), Status(201)), |target| (Read, Saw(Alias::Live(target))));
        assert!(!holds_in_turn(&[made, (Read, Saw(Alias::Absent))]));
        assert!(!holds_in_turn(&[made, (Create(2), Status(201))]));
        assert!(holds_in_turn(&[made, (Edit(2), Unknown), saw(1), saw(2)]));
        assert!(!holds_in_turn(&[made, (Edit(2), Unknown), saw(2), saw(1)]));
    }
}
