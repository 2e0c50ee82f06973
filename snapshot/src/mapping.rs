//! Moves files between the disk and memory, in the ways that need `unsafe`.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;

use bytes::Bytes;
use memmap2::{Advice, Mmap, MmapMut};

/// No read or write is larger, as some kernels finish a copy before they run a worker that shares the core.
pub(crate) const COPY_BYTES: usize = 2 << 20;

pub(crate) fn map(file: &File) -> io::Result<Bytes> {
    // SAFETY: only segments are mapped. One is written whole before it is mapped and is never written or
    // cut again, only unlinked; the directory lock keeps other shunt processes from doing so.
    let mapping = unsafe { Mmap::map(file)? };
    // Lookups are random, so with small pages nearly each one misses the TLB too. Not every kernel can do better.
    _ = mapping.advise(Advice::HugePage);
    // The header is read at once. From an empty page cache, its fault would bring megabytes with it.
    _ = mapping.advise_range(Advice::WillNeed, 0, mapping.len().min(1));
    Ok(Bytes::from_owner(mapping))
}

/// Turns huge pages off for a mapping that will not all be in memory, where one would be read and held for one link.
pub(crate) fn use_small_pages(mapping: &[u8]) {
    // SAFETY: this advice changes no byte, and the kernel refuses an address that starts no page.
    unsafe { libc::madvise(mapping.as_ptr().cast_mut().cast(), mapping.len(), libc::MADV_NOHUGEPAGE) };
}

/// Starts to write the file's changed pages to the disk, and does not wait. A sync reports any error.
pub(crate) fn start_writeback(file: &File) {
    // SAFETY: the call takes no pointer, and the descriptor is open.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

/// Reads into pages of their own, which go back to the system when dropped; the allocator would keep them.
pub(crate) fn read(mut file: &File) -> io::Result<Bytes> {
    let length = file.metadata()?.len() as usize;
    let mut pages = MmapMut::map_anon(length)?;
    pages.chunks_mut(COPY_BYTES).try_for_each(|chunk| file.read_exact(chunk))?;
    Ok(Bytes::from_owner(pages))
}
