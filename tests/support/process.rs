//! Gives a test a process to itself, which `cargo test` does not.

use std::process::Command;
use std::{env, thread};

/// For a test that measures the heap, counts threads or sets the global subscriber.
pub fn in_own_process(test: impl FnOnce()) {
    with_variables(&[], test);
}

/// Runs this test again, alone, in a process that has these variables, since a thread cannot safely set one.
pub fn with_variables(variables: &[(&str, &str)], test: impl FnOnce()) {
    const MARK: &str = "TEST_HAS_ITS_OWN_PROCESS";
    if env::var_os(MARK).is_some() {
        return test();
    }
    let mut again = Command::new(env::current_exe().unwrap());
    again.args(["--exact", thread::current().name().unwrap(), "--show-output"]);
    let output = again.env(MARK, "1").envs(variables.iter().copied()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    println!("{report}{}", String::from_utf8_lossy(&output.stderr));
    assert!(report.contains("ok. 1 passed"), "the test did not pass in its own process: {}", output.status);
}
