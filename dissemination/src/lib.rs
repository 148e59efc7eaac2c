//! Carries documents from publishers to their subscribers.
