//! Looking at a page, in whichever browser.

use std::fmt::Debug;
use std::io::{BufRead, BufReader, Read};
use std::process::Child;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

pub trait Page {
    /// The value of a JavaScript expression, or of the promise that it gives.
    fn evaluate(&self, expression: &str) -> Value;

    /// The text of each element that matches and is not hidden.
    fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts = format!("{all}.filter(node => node.checkVisibility()).map(node => node.textContent.trim())");
        serde_json::from_value(self.evaluate(&texts)).unwrap()
    }

    /// Waits until the elements that match have exactly these texts.
    #[track_caller]
    fn sees(&self, selector: &str, texts: &[&str]) {
        until(selector, || self.texts(selector), |found| found == texts);
    }

    /// Waits until one of the elements that match has this in its text.
    #[track_caller]
    fn finds(&self, selector: &str, part: &str) {
        until(part, || self.texts(selector), |found| found.iter().any(|text| text.contains(part)));
    }

    /// Waits until a JavaScript expression has this value.
    #[track_caller]
    fn has(&self, expression: &str, value: impl Into<Value>) {
        let value = value.into();
        until(expression, || self.evaluate(expression), |found| *found == value);
    }

    /// Waits until a second reader of the page's stream has had this many updates.
    fn let_updates_pass(&self, count: usize) {
        self.evaluate(&format!(
            "new Promise(done => {{
                let [source, updates] = [new EventSource('?events'), 0];
                source.onmessage = () => ++updates > {count} && done(source.close());
            }})"
        ));
    }
}

#[track_caller]
pub fn until<T: Debug>(what: &str, look: impl Fn() -> T, holds: impl Fn(&T) -> bool) {
    for _ in 0..1200 {
        if holds(&look()) {
            return;
        }
        thread::sleep(Duration::from_millis(50));
    }
    panic!("waited in vain for {what}, and found {:?}", look());
}

/// Held while a browser runs, since several at once would starve a small machine.
pub fn only_browser() -> MutexGuard<'static, ()> {
    static RUNNING: Mutex<()> = Mutex::new(());
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A program that is ended with the test.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// What follows `marker` in a program's output. The rest is read and dropped, so that the program never blocks.
pub fn announced(output: impl Read + Send + 'static, marker: &str) -> String {
    let mut lines = BufReader::new(output).lines().map_while(Result::ok);
    let found = lines.find_map(|line| Some(line.split_once(marker)?.1.to_owned()));
    thread::spawn(move || lines.for_each(drop));
    found.unwrap_or_else(|| panic!("the program ended before it said {marker:?}"))
}
