//! Writes the fields of an answer. It uses no dynamic table, so an answer's bytes are the same on every connection.

use super::table::STATIC;

/// This starts a connection's first block. A client that shrinks its table would otherwise wait for such an update.
pub(in crate::http2) const NO_TABLE: u8 = 0x20;

pub(in crate::http2) fn write_status(digits: &[u8], out: &mut Vec<u8>) {
    write_field(b":status", digits, out);
}

pub(in crate::http2) fn write_field(name: &[u8], value: &[u8], out: &mut Vec<u8>) {
    write_name(name, out);
    write_value(value, out);
}

/// The name may be in any letter case.
pub(in crate::http2) fn write_name(name: &[u8], out: &mut Vec<u8>) {
    let position = STATIC.iter().position(|field| field.name_text().eq_ignore_ascii_case(name));
    write_integer(position.map_or(0, |position| position + 1), 4, out);
    if position.is_none() {
        write_integer(name.len(), 7, out);
        out.extend(name.iter().map(u8::to_ascii_lowercase));
    }
}

#[inline]
pub(in crate::http2) fn write_value(value: &[u8], out: &mut Vec<u8>) {
    write_integer(value.len(), 7, out);
    out.extend_from_slice(value);
}

#[inline]
fn write_integer(value: usize, prefix_bits: u8, out: &mut Vec<u8>) {
    let full = (1 << prefix_bits) - 1;
    out.push(value.min(full) as u8);
    let Some(mut rest) = value.checked_sub(full) else { return };
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}
