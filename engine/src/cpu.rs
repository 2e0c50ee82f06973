//! What the table asks of the processor: comparing many bytes at once, and prefetching.
#![allow(unsafe_code)]

use crate::bucket::SLOTS;

/// A bit for each slot of `bucket` whose tag is `tag`.
#[cfg(target_arch = "x86_64")]
#[inline]
pub(crate) fn matching_slots(bucket: &[u8; 64], tag: u16) -> u32 {
    use std::arch::x86_64::{_mm_cmpeq_epi16, _mm_loadu_si128, _mm_movemask_epi8, _mm_packs_epi16, _mm_set1_epi16};
    // SAFETY: every x86-64 processor has SSE2, and the two unaligned loads read the first 32 of the 64 bytes.
    let lanes = unsafe {
        let wanted = _mm_set1_epi16(tag as i16);
        let low = _mm_cmpeq_epi16(_mm_loadu_si128(bucket.as_ptr().cast()), wanted);
        let high = _mm_cmpeq_epi16(_mm_loadu_si128(bucket.as_ptr().add(16).cast()), wanted);
        _mm_movemask_epi8(_mm_packs_epi16(low, high))
    };
    lanes as u32 & ((1 << SLOTS) - 1)
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) use matching_slots_portable as matching_slots;

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline]
pub(crate) fn matching_slots_portable(bucket: &[u8; 64], tag: u16) -> u32 {
    let tags = &bucket.as_chunks::<2>().0[..SLOTS];
    tags.iter().enumerate().fold(0, |slots, (slot, held)| slots | u32::from(*held == tag.to_le_bytes()) << slot)
}

/// Like `Iterator::all`, but in a shape that compiles to vector instructions with no byte-wise tail.
#[inline(always)]
pub fn all_bytes(bytes: &[u8], holds: impl Fn(u8) -> bool) -> bool {
    let all = |lanes: &[u8; 16]| lanes.iter().fold(0, |failed, &byte| failed | u8::from(!holds(byte))) == 0;
    match bytes.last_chunk() {
        Some(last) => bytes.as_chunks().0.iter().all(all) && all(last),
        None => bytes.iter().all(|&byte| holds(byte)),
    }
}

/// Starts loading the cache line of `byte`.
#[inline]
pub(crate) fn prefetch(byte: &u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is always present, and a prefetch neither faults nor changes memory.
    unsafe {
        std::arch::x86_64::_mm_prefetch(std::ptr::from_ref(byte).cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = byte;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vector_and_portable_matchers_find_the_same_slots() {
        for tag in [1u16, 0x00ff, 0x8000, 0xffff] {
            // Sixteen lanes, so that offsets which look like the tag are covered too.
            for lanes in 0..1u32 << 16 {
                let mut bucket = [0; 64];
                for (lane, bytes) in bucket.as_chunks_mut::<2>().0[..16].iter_mut().enumerate() {
                    *bytes = if lanes >> lane & 1 == 1 { tag } else { tag ^ 1 << lane }.to_le_bytes();
                }
                assert_eq!(matching_slots(&bucket, tag), lanes & 0x3ff);
                assert_eq!(matching_slots_portable(&bucket, tag), lanes & 0x3ff);
            }
        }
    }
}
