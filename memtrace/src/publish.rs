//! Takes a record to the `tracing` event and to any number of sinks.
//!
//! | Record | Goes to |
//! |---|---|
//! | A report | The event, and each sink whose filters let that through |
//! | A device time | An event of its own, and the sinks that got the call's report |
//! | An opening, or a closing without a report | The [`followers`] in the thread's subscriber, whatever their filters |
//! | A sample, a peak or a refusal | The followers |

#![expect(clippy::inline_always, reason = "calls in here show in a `fast` scope's profile")]

mod callsite;
pub(crate) mod capture;
pub(crate) mod device_times;
pub(crate) mod event;
pub(crate) mod event_fields;
pub(crate) mod followers;
pub(crate) mod silenced;
pub(crate) mod sink;

pub(crate) use self::callsite::has_subscriber;
