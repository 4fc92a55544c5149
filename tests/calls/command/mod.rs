//! Configuring a command, and building its layers.

mod classifiers;
mod options;
mod try_build;
