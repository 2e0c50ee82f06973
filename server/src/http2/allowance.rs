//! Bounds the frames that make work and ask for no answer, such as pings, settings and resets.

use super::frame::ErrorCode;
use crate::limits::HTTP2_SPARE_FRAMES;

/// A proxy may follow each request with a reset and some updates of windows.
const EARNED_BY_ANSWER: u32 = 4;
const EARNED_IN_SECOND: u64 = 100;
/// A stream that is reset before its answer may leave work behind that no longer counts against the limit on streams.
pub(super) const COST_OF_CANCELLING: u32 = 5;

pub(super) struct Allowance {
    frames: u32,
    refilled_ms: u64,
}

impl Allowance {
    pub fn new(now_ms: u64) -> Self {
        Self { frames: HTTP2_SPARE_FRAMES, refilled_ms: now_ms }
    }

    #[inline]
    pub fn count_answer(&mut self) {
        self.frames = (self.frames + EARNED_BY_ANSWER).min(HTTP2_SPARE_FRAMES);
    }

    pub fn spend(&mut self, frames: u32, now_ms: u64) -> Result<(), ErrorCode> {
        let seconds = now_ms.saturating_sub(self.refilled_ms) / 1000;
        self.refilled_ms += seconds * 1000;
        let available = (u64::from(self.frames) + seconds * EARNED_IN_SECOND).min(HTTP2_SPARE_FRAMES.into()) as u32;
        self.frames = available.checked_sub(frames).ok_or(ErrorCode::EnhanceYourCalm)?;
        Ok(())
    }
}
