//! How the process takes memory from the kernel, and gives it back.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::{c_int, c_void};

use rustix::param::page_size;

const HUGE_PAGE_BYTES: usize = 2 << 20;

thread_local! {
    static PREFERS_HUGE_PAGES: Cell<bool> = const { Cell::new(false) };
}

/// The system's allocator, with huge pages for the threads that [`prefer_huge_pages`].
pub struct Allocator;

/// Gives this thread's large buffers huge pages, which saves a fault for every 4 KiB.
///
/// It suits a thread that fills its buffers and soon frees them. A buffer that is mostly empty would waste memory.
pub fn prefer_huge_pages() {
    PREFERS_HUGE_PAGES.set(true);
}

// SAFETY: each call goes to `System` unchanged, and `advise` changes no byte and allocates nothing.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        advise(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, start: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract, and the block came from `System`.
        advise(unsafe { System.realloc(start, layout, bytes) }, bytes)
    }

    #[inline]
    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract, and the block came from `System`.
        unsafe { System.dealloc(start, layout) }
    }
}

#[inline]
fn advise(start: *mut u8, bytes: usize) -> *mut u8 {
    if bytes >= HUGE_PAGE_BYTES {
        advise_large(start, bytes);
    }
    start
}

#[cold]
fn advise_large(start: *mut u8, bytes: usize) {
    if PREFERS_HUGE_PAGES.get() && !start.is_null() {
        // The advice covers the block's whole mapping. One that it split could no longer grow in place.
        let before = start.addr() % page_size();
        // SAFETY: this advice changes no byte.
        unsafe { libc::madvise(start.wrapping_sub(before).cast(), before + bytes, libc::MADV_HUGEPAGE) };
    }
}

/// Returns free memory to the kernel. A compaction frees many megabytes in small pieces, which glibc would keep.
pub fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointer, and locks the arenas that it trims.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Tunes the allocator for a long-running process. By default glibc lets each thread keep up to 64 MiB of free memory,
/// which no trim returns.
pub fn keep_little_freed_memory() {
    #[cfg(target_env = "gnu")]
    for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, 1 << 20), (libc::M_TRIM_THRESHOLD, 2 << 20)] {
        // SAFETY: the call takes no pointer, and changes only when the allocator asks the kernel.
        unsafe { libc::mallopt(setting, bytes) };
    }
}

/// Lets go of the memory that only the start needed. Most of it is the program's own code.
///
/// Those pages stay in the page cache until the kernel wants the room, and one that is used again is mapped again.
pub fn release_startup_memory() {
    return_freed_memory();
    // SAFETY: the callback has the signature that the loader expects, and takes no data.
    unsafe { libc::dl_iterate_phdr(Some(unmap_read_only_segments), std::ptr::null_mut()) };
}

unsafe extern "C" fn unmap_read_only_segments(object: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
    // SAFETY: the loader gives a valid description, whose array has that many headers.
    let (base, headers) = unsafe {
        let object = &*object;
        (object.dlpi_addr as usize, std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()))
    };
    for header in headers.iter().filter(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W == 0) {
        let start = base + header.p_vaddr as usize;
        let first_page = start.next_multiple_of(page_size());
        let bytes = (start + header.p_filesz as usize).saturating_sub(first_page) / page_size() * page_size();
        // SAFETY: these whole pages are never written, so they come back from the file as they were.
        unsafe { libc::madvise(std::ptr::without_provenance_mut(first_page), bytes, libc::MADV_DONTNEED) };
    }
    // The program comes first, and its libraries are left alone.
    1
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the flags of the mapping that holds this address.
    fn mapping_flags(address: usize) -> String {
        let mappings = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let holds_it = |line: &str| {
            let range = line.split(' ').next().and_then(|range| range.split_once('-'));
            let bound = |text| usize::from_str_radix(text, 16).unwrap();
            range.is_some_and(|(start, end)| (bound(start)..bound(end)).contains(&address))
        };
        let mut rest = mappings.lines().skip_while(|line| !holds_it(line));
        rest.find(|line| line.starts_with("VmFlags:")).unwrap().to_owned()
    }

    #[test]
    fn only_a_thread_that_prefers_huge_pages_gets_them() {
        let has_huge_pages = || {
            let layout = Layout::array::<u8>(32 * HUGE_PAGE_BYTES).unwrap();
            // SAFETY: the size is not zero, and the block is freed with its own layout.
            unsafe {
                let block = Allocator.alloc(layout);
                let flags = mapping_flags(block.addr());
                Allocator.dealloc(block, layout);
                flags.contains(" hg")
            }
        };
        assert!(!has_huge_pages());
        prefer_huge_pages();
        assert_eq!(has_huge_pages(), std::path::Path::new("/sys/kernel/mm/transparent_hugepage").exists());
    }
}
