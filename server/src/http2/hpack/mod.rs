//! HPACK, by RFC 7541.
//!
//! The crates for it allocate for every field, and take at least four times a whole redirect's instructions over a
//! request. `docs/performance.md` has the measurement. The tests compare this decoder with one of them.

mod decoder;
mod encoder;
mod field;
mod huffman;
mod table;

pub(super) use self::decoder::{Corrupt, Decoder};
pub(super) use self::encoder::{NO_TABLE, write_field, write_name, write_status, write_value};
pub(super) use self::field::{Field, Name, is_token};
