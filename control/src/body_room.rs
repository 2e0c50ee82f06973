//! Bounds the memory of all the large bodies that are being read. One that finds no room waits, unread, for its turn.

use std::sync::LazyLock;

use tokio::sync::{Semaphore, SemaphorePermit};

/// One of this size never waits. It costs no more than its connection's buffers do.
const SMALL_BYTES: u64 = 64 << 10;
const MOST_BYTES: u64 = 1 << 30;

/// For the process, since the memory limit is. A body is copied once and then parsed, so the share is a small one.
static ROOM: LazyLock<Room> =
    LazyLock::new(|| Room::new(shunt_primary::memory_limit().map_or(MOST_BYTES, |limit| MOST_BYTES.min(limit / 8))));

pub(crate) type Place = Option<SemaphorePermit<'static>>;

/// For a body of at most this size.
pub(crate) async fn enter(bytes: u64) -> Place {
    ROOM.enter(bytes).await
}

struct Room {
    free: Semaphore,
    bytes: u64,
}

impl Room {
    fn new(bytes: u64) -> Self {
        Self { free: Semaphore::new(bytes as usize), bytes }
    }

    async fn enter(&self, bytes: u64) -> Option<SemaphorePermit<'_>> {
        if bytes <= SMALL_BYTES {
            return None;
        }
        Some(self.free.acquire_many(bytes.min(self.bytes) as u32).await.expect("it is never closed"))
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Poll, Waker};

    use super::*;

    #[test]
    fn a_body_that_is_larger_than_the_room_has_it_alone_and_small_ones_pass_by() {
        let (room, mut context) = (Room::new(1 << 20), Context::from_waker(Waker::noop()));
        let Poll::Ready(first) = pin!(room.enter(16 << 20)).poll(&mut context) else { panic!("the room was empty") };
        let mut second = pin!(room.enter(SMALL_BYTES + 1));
        assert!(second.as_mut().poll(&mut context).is_pending());
        assert!(pin!(room.enter(SMALL_BYTES)).poll(&mut context).is_ready());
        drop(first);
        assert!(second.poll(&mut context).is_ready());
    }
}
