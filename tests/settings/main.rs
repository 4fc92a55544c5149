//! Changing settings while calls run.

mod cases;
mod load;
mod precedence;
mod report;
mod stacks;
mod state;
#[path = "../support/mod.rs"]
mod support;
mod updates;
