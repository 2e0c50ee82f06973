//! Lets a lookup stop short of bytes that only the disk has.

/// Is asked before a lookup reads a segment. Bytes that it refuses end the lookup as damaged ones would.
pub(crate) trait Residence: Copy {
    fn has(self, bytes: &[u8]) -> bool;

    /// For bytes that take some work to find.
    fn has_found<'a>(self, find: impl FnOnce() -> Option<&'a [u8]>) -> bool {
        find().is_none_or(|bytes| self.has(bytes))
    }
}

/// For a table in memory, or a thread that may wait for the disk.
#[derive(Clone, Copy)]
pub(crate) struct Unasked;

impl Residence for Unasked {
    #[inline(always)]
    fn has(self, _: &[u8]) -> bool {
        true
    }

    #[inline(always)]
    fn has_found<'a>(self, _: impl FnOnce() -> Option<&'a [u8]>) -> bool {
        true
    }
}

impl Residence for &dyn Fn(&[u8]) -> bool {
    fn has(self, bytes: &[u8]) -> bool {
        self(bytes)
    }
}
