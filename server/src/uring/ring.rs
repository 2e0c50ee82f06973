//! A safe face on one io_uring. It owns all the memory that the kernel is pointed at.
//!
//! Sends never wait: each is tried once, inside [`Ring::enter`], and posts a completion only if it falls short. So
//! all the answers of a round share one buffer, and a wake-up always means that there is something to do.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::io;
use std::net::IpAddr;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use io_uring::squeue::{Entry, Flags};
use io_uring::types::{DestinationSlot, Fd, Fixed, SubmitArgs, Timespec};
use io_uring::{IoUring, cqueue, opcode};

use super::buffers::{self, Buffers, Filled};
use crate::limits::{LISTENERS, OUTPUT_BYTES};

const SUBMISSIONS: u32 = 1024;
const COMPLETIONS: u32 = 4096;
const BUFFER_GROUP: u16 = 0;
/// Accepts in the kernel at once. A repeating accept would tell no client's address.
pub(super) const ACCEPTS: usize = LISTENERS;

/// Where one accept puts its client's address: room for IPv6's, and its length.
#[repr(C)]
struct Peer([u8; 28], libc::socklen_t);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Accept,
    Receive,
    /// Completes only when it falls short. Its number is its place in [`Ring::sends`].
    Send,
    Writable,
    Stop,
    Fetched,
    /// Completes only when it fails, and that needs no action.
    Quiet,
}

impl Operation {
    const ALL: [Self; 7] =
        [Self::Accept, Self::Receive, Self::Send, Self::Writable, Self::Stop, Self::Fetched, Self::Quiet];

    fn token(self, number: usize) -> u64 {
        (number as u64) << 8 | self as u64
    }
}

/// An accepted socket: an index in the ring's own table, or a plain descriptor.
#[derive(Debug, Clone, Copy)]
pub(super) struct File(pub u32);

pub(super) struct Completion {
    pub operation: Operation,
    pub number: usize,
    pub result: i32,
    /// Whether the operation goes on.
    pub more: bool,
    pub buffer: Option<Filled>,
}

pub(super) struct Send {
    pub slot: usize,
    pub file: File,
    pub range: Range<usize>,
    /// Close the socket too, unless the send falls short.
    pub then_close: bool,
    /// After [`Ring::enter`]: the bytes sent or the negated error, if it fell short.
    pub shortfall: Option<i32>,
}

pub(super) enum Wait {
    No,
    Until { timeout: Option<Duration>, gather: Option<(u32, Duration)> },
}

pub(super) struct Ring {
    uring: IoUring,
    direct: bool,
    /// Never freed, as an accept that the ring's end has not yet cancelled could still write to it.
    peers: &'static [UnsafeCell<Peer>; ACCEPTS],
    pub buffers: Buffers,
    pub output: Vec<u8>,
    /// Submitted by the next [`Ring::enter`].
    pub sends: Vec<Send>,
}

impl Ring {
    /// Needs Linux 6.1. The ring belongs to the calling thread.
    pub fn new(direct_descriptors: Option<u32>) -> io::Result<Self> {
        let buffers = Buffers::new()?;
        let uring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_taskrun_flag()
            .setup_submit_all()
            .setup_cqsize(COMPLETIONS)
            .build(SUBMISSIONS)?;
        // Before Linux 6.13, one connection that waits on a direct descriptor delays the close of every later one.
        // This feature bit is the nearest that tells a newer kernel.
        let table = direct_descriptors.filter(|_| uring.params().is_feature_no_iowait());
        let direct = table.is_some_and(|size| uring.submitter().register_files_sparse(size).is_ok());
        // SAFETY: the entries are page-aligned and live in `Self`, whose `drop` unregisters them first.
        unsafe {
            uring.submitter().register_buf_ring_with_flags(buffers.ring_address(), buffers::COUNT, BUFFER_GROUP, 0)?
        };
        let mut ring = Self {
            uring,
            direct,
            peers: Box::leak(Box::new(std::array::from_fn(|_| UnsafeCell::new(Peer([0; 28], 0))))),
            buffers,
            output: Vec::with_capacity(OUTPUT_BYTES),
            sends: Vec::with_capacity(SUBMISSIONS as usize),
        };
        // A filter may allow the set-up and refuse this call.
        ring.uring.submit()?;
        ring.buffers.publish();
        Ok(ring)
    }

    /// The completion's result is a [`File`]. No other accept with this `number` may be in the kernel.
    pub fn accept(&mut self, listener: &OwnedFd, number: usize) {
        let (peer, flags) = (self.peers[number].get(), if self.direct { 0 } else { libc::SOCK_CLOEXEC });
        // SAFETY: the cell is live, and the kernel writes to it only within `enter`, on this thread.
        let (address, length) = unsafe {
            (*peer).1 = 28;
            (&raw mut (*peer).0, &raw mut (*peer).1)
        };
        let entry = opcode::Accept::new(Fd(listener.as_raw_fd()), address.cast(), length).flags(flags);
        let entry = entry.file_index(self.direct.then(DestinationSlot::auto_target)).build();
        self.push(entry.user_data(Operation::Accept.token(number)));
    }

    /// Of the accept that has just completed.
    pub fn peer(&self, number: usize) -> IpAddr {
        // SAFETY: as in `accept`.
        let address = unsafe { (*self.peers[number].get()).0 };
        match address {
            [a, b, _, _, _, _, _, _, ip @ .., _, _, _, _] if u16::from_ne_bytes([a, b]) == libc::AF_INET6 as u16 => {
                ip.into()
            }
            [_, _, _, _, a, b, c, d, ..] => [a, b, c, d].into(),
        }
    }

    pub fn await_stop(&mut self, stop: &OwnedFd) {
        let entry = opcode::PollAdd::new(Fd(stop.as_raw_fd()), libc::POLLIN as u32).build();
        self.push(entry.user_data(Operation::Stop.token(0)));
    }

    /// Completes at each write to `event`, for as long as it says that there is more.
    pub fn await_fetches(&mut self, event: &OwnedFd) {
        let entry = opcode::PollAdd::new(Fd(event.as_raw_fd()), libc::POLLIN as u32).multi(true).build();
        self.push(entry.user_data(Operation::Fetched.token(0)));
    }

    pub fn receive(&mut self, slot: usize, file: File, repeatedly: bool) {
        let fd = Fd(file.0 as i32);
        let entry = if repeatedly {
            opcode::RecvMulti::new(fd, BUFFER_GROUP).build()
        } else {
            opcode::Recv::new(fd, std::ptr::null_mut(), 0).buf_group(BUFFER_GROUP).build().flags(Flags::BUFFER_SELECT)
        };
        self.push(self.on_file(entry).user_data(Operation::Receive.token(slot)));
    }

    pub fn await_writable(&mut self, slot: usize, file: File) {
        let entry = opcode::PollAdd::new(Fd(file.0 as i32), libc::POLLOUT as u32).build();
        self.push(self.on_file(entry).user_data(Operation::Writable.token(slot)));
    }

    /// The operation still completes, with an error or with whatever it had got.
    pub fn cancel(&mut self, operation: Operation, slot: usize) {
        self.push(quiet(opcode::AsyncCancel::new(operation.token(slot)).build()));
    }

    /// Runs on a kernel thread, some time later, so the caller must not close `file` until `slot` hears of it.
    pub fn shut_writing(&mut self, slot: usize, file: File) {
        let entry = opcode::Shutdown::new(Fd(file.0 as i32), libc::SHUT_WR).build();
        self.push(self.on_file(entry).user_data(Operation::Writable.token(slot)));
    }

    pub fn close(&mut self, file: File) {
        self.push(self.closing(file));
    }

    fn closing(&self, file: File) -> Entry {
        quiet(
            if self.direct { opcode::Close::new(Fixed(file.0)) } else { opcode::Close::new(Fd(file.0 as i32)) }.build(),
        )
    }

    #[inline]
    fn on_file(&self, entry: Entry) -> Entry {
        if self.direct { entry.flags(Flags::FIXED_FILE) } else { entry }
    }

    #[inline]
    fn push(&mut self, entry: Entry) {
        self.push_linked(&[entry]);
    }

    /// The entries reach the kernel in one call, as a link needs.
    #[inline]
    fn push_linked(&mut self, entries: &[Entry]) {
        // SAFETY: an accept points at `self.peers`, which is never freed. A send points at `self.output`. It is
        // pushed and submitted within `enter`, which
        // borrows `self` throughout, and `MSG_DONTWAIT` makes the kernel finish with the bytes during submission.
        while unsafe { self.uring.submission().push_multiple(entries) }.is_err() {
            expect_entered(self.uring.submit());
        }
    }

    /// Submits everything, waits, and hands over what has completed. Fills in each send's `shortfall`.
    pub fn enter(&mut self, wait: Wait, completions: &mut Vec<Completion>) {
        self.buffers.publish();
        for at in 0..self.sends.len() {
            let Send { file, ref range, then_close, .. } = self.sends[at];
            let bytes = &self.output[range.clone()];
            // Held back for the close, the answer and the FIN share a packet.
            let flags = libc::MSG_DONTWAIT
                | libc::MSG_WAITALL
                | libc::MSG_NOSIGNAL
                | if then_close { libc::MSG_MORE } else { 0 };
            let send = opcode::Send::new(Fd(file.0 as i32), bytes.as_ptr(), bytes.len() as u32).flags(flags).build();
            let send = self.on_file(send).flags(Flags::SKIP_SUCCESS).user_data(Operation::Send.token(at));
            if then_close {
                self.push_linked(&[send.flags(Flags::IO_LINK), self.closing(file)]);
            } else {
                self.push(send);
            }
        }

        expect_entered(match wait {
            Wait::No => self.uring.submit(),
            Wait::Until { timeout, gather } => {
                let gather = gather.filter(|_| self.uring.params().is_feature_min_timeout());
                let (wanted, gather_for) = gather.unwrap_or((1, Duration::ZERO));
                let timeout = Timespec::from(timeout.unwrap_or(Duration::from_secs(3600)));
                let arguments = SubmitArgs::new().timespec(&timeout).min_wait_usec(gather_for.as_micros() as u32);
                self.uring.submitter().submit_with_args(wanted as usize, &arguments)
            }
        });
        // No send may be left unsubmitted, and no shortfall unseen, when the caller reuses `self.output`.
        loop {
            self.reap(completions);
            let queue = self.uring.submission();
            if queue.is_empty() && !queue.cq_overflow() {
                return;
            }
            drop(queue);
            expect_entered(self.uring.submit());
        }
    }

    fn reap(&mut self, completions: &mut Vec<Completion>) {
        for entry in self.uring.completion() {
            let (result, flags) = (entry.result(), entry.flags());
            let (operation, number) =
                (Operation::ALL[entry.user_data() as u8 as usize], (entry.user_data() >> 8) as usize);
            // SAFETY: the id and length come from this ring's completion.
            let buffer = cqueue::buffer_select(flags).map(|id| unsafe { Buffers::filled(id, result.max(0) as usize) });
            match operation {
                Operation::Send => self.sends[number].shortfall = Some(result),
                Operation::Quiet => {}
                _ => completions.push(Completion { operation, number, result, more: cqueue::more(flags), buffer }),
            }
        }
    }

    /// Whether the kernel has work that only another [`Ring::enter`] runs.
    pub fn has_deferred_work(&mut self) -> bool {
        let queue = self.uring.submission();
        queue.taskrun() || !queue.is_empty()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        _ = self.uring.submitter().unregister_buf_ring(BUFFER_GROUP);
    }
}

fn quiet(entry: Entry) -> Entry {
    entry.flags(Flags::SKIP_SUCCESS).user_data(Operation::Quiet.token(0))
}

fn expect_entered(result: io::Result<usize>) {
    if let Err(error) = result {
        let passing = [libc::EINTR, libc::ETIME, libc::EBUSY, libc::EAGAIN, libc::ENOMEM];
        assert!(error.raw_os_error().is_some_and(|errno| passing.contains(&errno)), "io_uring_enter failed: {error}");
    }
}
