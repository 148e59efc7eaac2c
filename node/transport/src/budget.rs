//! What one peer may tie up in one lane, over all its connections.
//!
//! A connection has a window of its own, but handlers outlast it, and replies may be far larger than their
//! requests. A request that is past the budget fails alone, since an honest peer can get there too.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Unanswered requests in one lane and direction: several times the long polls that a peer parks.
pub(crate) const WINDOW_REQUESTS_MAX: usize = 2048;
/// Requests being handled: a window, and one left over from a lost connection.
pub(crate) const HANDLED_MAX: usize = 2 * WINDOW_REQUESTS_MAX;
/// Their bytes together, in largest messages.
const HANDLED_MESSAGES_MAX: usize = 3;
/// The bytes of the replies that wait to be sent, in largest messages.
pub(crate) const REPLY_MESSAGES_MAX: usize = 4;
/// Replies this short are bounded by their number, so that pings and refusals always get through.
const SHORT_REPLY_BYTES: usize = 256;

/// Gives back what it took when it is dropped.
pub(crate) type Permit = OwnedSemaphorePermit;

pub(crate) struct Budget {
    handled: Arc<Semaphore>,
    handled_bytes: Arc<Semaphore>,
    reply_bytes: Arc<Semaphore>,
    /// Requests about the membership log are answered one at a time.
    pub(crate) membership_turn: tokio::sync::Mutex<()>,
}

fn take(from: &Arc<Semaphore>, count: usize) -> Option<Permit> {
    from.clone().try_acquire_many_owned(count.try_into().ok()?).ok()
}

impl Budget {
    pub(crate) fn new(message_bytes_max: u32) -> Self {
        let room = |count: usize| Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS)));
        let messages = |count: usize| room(count.saturating_mul(message_bytes_max as usize));
        Self {
            handled: room(HANDLED_MAX),
            handled_bytes: messages(HANDLED_MESSAGES_MAX),
            reply_bytes: messages(REPLY_MESSAGES_MAX),
            membership_turn: tokio::sync::Mutex::new(()),
        }
    }

    pub(crate) fn request(&self, bytes: usize) -> Option<[Permit; 2]> {
        Some([take(&self.handled, 1)?, take(&self.handled_bytes, bytes)?])
    }

    pub(crate) fn reply(&self, bytes: usize) -> Option<Permit> {
        take(&self.reply_bytes, if bytes <= SHORT_REPLY_BYTES { 0 } else { bytes })
    }
}
