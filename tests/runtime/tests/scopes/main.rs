//! Scopes, their events and the helpers, in a program with no allocator of ours.

mod events;
mod helpers;
mod init;
mod paths;
mod probes;
mod ranks;
