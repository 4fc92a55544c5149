//! What calls leave behind: snapshots, events, advice and the log.

mod logs;
mod reasons;
mod sizing;
mod snapshots;
