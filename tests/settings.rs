//! Changing settings while calls run.

#![cfg(all(feature = "testing", feature = "tonic"))]

mod settings {
    mod cases;
    mod load;
    mod precedence;
    mod report;
    mod stacks;
    mod state;
    mod updates;
}
