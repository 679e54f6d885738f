//! The way to say that a value which comes from a secret is public.

/// Returns `value`. Every call is an exception to the constant-time check, and needs a reason.
#[cfg(not(feature = "valgrind"))]
#[inline(always)]
pub fn declassify(value: u8) -> u8 {
    value
}

/// Returns `value`, which memcheck then lets steer branches.
#[cfg(feature = "valgrind")]
pub fn declassify(mut value: u8) -> u8 {
    use crabgrind::memcheck::{MemState, mark_mem};
    // A mark that failed would show as a report, so the outcome can be dropped.
    mark_mem((&raw mut value).cast(), 1, MemState::Defined).ok();
    value
}
