//! Measurements other than the main comparison. Each returns its results as Markdown.

pub mod accounts;
pub mod campaigns;
mod cgroup;
pub mod cold;
pub mod cores;
mod distance;
pub mod first_visit;
pub mod groups;
pub mod instructions;
pub mod quiet;
pub mod routes;
mod rule_tree;
pub mod rules;
pub mod scale;
pub mod soak;
mod study;
pub mod tail;
pub mod variants;
mod visits;

pub use self::study::Study;
