//! The parts of requests and answers that all routes share.

mod body;
mod body_budget;
mod caller;
mod head;
mod json;
mod parameters;
mod problem;
mod streamed_body;
mod upload;

pub(crate) use self::body::{Fields, FileBytes, JsonBody, RawBody, SmallFields};
pub(crate) use self::caller::{Admin, Managing, Reading, Writing};
pub(crate) use self::head::{PARSED_HEAD_BYTES, check_head_size, uri_too_long};
pub(crate) use self::json::{Json, JsonText};
pub(crate) use self::parameters::{
    Paging, Query, Segments, WAIT_FOR_EDGES, page_size, parse_cursor, parse_domain, parse_id,
};
pub(crate) use self::problem::{Problem, WriteOutcome};
pub(crate) use self::streamed_body::{BlockingBodyWriter, BodySender};
pub(crate) use self::upload::Upload;
