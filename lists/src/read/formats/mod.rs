//! The importers, one for each format.

pub(super) mod apache;
pub(super) mod caddy;
pub(super) mod cloudflare;
mod directive;
pub(super) mod document;
mod exported_rules;
pub(super) mod firebase;
pub(super) mod json;
mod kutt;
mod link_object;
pub(super) mod map;
pub(super) mod netlify;
pub(super) mod nginx;
mod path_to_regexp;
pub(super) mod rediraffe;
mod shlink;
pub(super) mod table;
pub(super) mod vercel;
pub(super) mod wordpress;
