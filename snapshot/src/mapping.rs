//! Files as memory.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};

use bytes::Bytes;
use memmap2::{Advice, Mmap, MmapMut};

/// The most for one read or write. Some kernels finish a copy before they run a worker that shares the core.
pub(crate) const COPY_BYTES: usize = 2 << 20;

pub(crate) fn map(file: &File) -> io::Result<Bytes> {
    // SAFETY: only segments are mapped. One is written whole and synced before it is mapped and is never written or
    // cut again, only unlinked; the directory lock keeps other shunt processes from doing so.
    let mapping = unsafe { Mmap::map(file)? };
    // Lookups are random, so with small pages nearly each one misses the TLB too. Not every kernel can do better.
    _ = mapping.advise(Advice::HugePage);
    Ok(Bytes::from_owner(mapping))
}

/// Reads into pages of their own, which go back to the system when dropped; the allocator would keep them.
pub(crate) fn read(mut file: &File) -> io::Result<Bytes> {
    let length = file.metadata()?.len() as usize;
    let mut pages = MmapMut::map_anon(length)?;
    pages.chunks_mut(COPY_BYTES).try_for_each(|chunk| file.read_exact(chunk))?;
    Ok(Bytes::from_owner(pages))
}
