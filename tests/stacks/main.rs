//! Whole stacks: in every order, through random histories, under overload and at the ends of their ranges.

mod any_order;
mod limits_and_retries;
mod model;
mod overload;
mod runtimes;
mod setting_ranges;
mod standard;
#[path = "../support/mod.rs"]
mod support;
