//! A command and a stack for each key.

mod invalid_arguments;
mod table;
