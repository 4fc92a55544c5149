//! Headless Chromium, driven through chromedriver's HTTP API.

use std::fmt::Debug;
use std::io::{self, BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use reqwest::blocking::Client;
use serde_json::{Value, json};

/// Keeps Chromium from calling anybody but the page's server.
const FLAGS: &[&str] = &[
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Chromium {
    driver: Child,
    client: Client,
    session: String,
}

fn is_root() -> bool {
    Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n")
}

impl Chromium {
    pub fn open(url: &str) -> Self {
        let driver = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn();
        let mut driver = driver.expect("chromedriver is not on the PATH");
        let mut output = BufReader::new(driver.stdout.take().unwrap());
        let port = output
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .find_map(|line| Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned()));
        thread::spawn(move || io::copy(&mut output, &mut io::sink()));
        let client = Client::builder().no_proxy().timeout(Duration::from_mins(2)).build().unwrap();
        let session = format!("http://127.0.0.1:{}/session", port.expect("chromedriver did not start"));
        let mut chromium = Self { driver, client, session };

        // Chromium does not start as root with its sandbox.
        let flags: Vec<_> = FLAGS.iter().chain(is_root().then_some(&"--no-sandbox")).collect();
        let wanted = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "ALL" } });
        let created = chromium.post("", &json!({ "capabilities": { "alwaysMatch": wanted } }));
        chromium.session = format!("{}/{}", chromium.session, created["sessionId"].as_str().unwrap());
        chromium.resize(1400, 900);
        chromium.post("/url", &json!({ "url": url }));
        chromium
    }

    fn post(&self, path: &str, body: &Value) -> Value {
        let response = self.client.post(format!("{}{path}", self.session)).json(body).send().unwrap();
        let status = response.status();
        let value = response.json::<Value>().unwrap()["value"].take();
        assert!(status.is_success(), "{path} {body}: {}", value["message"]);
        value
    }

    pub fn resize(&self, width: u32, height: u32) {
        let params = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.post("/goog/cdp/execute", &json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": params }));
    }

    pub fn reload(&self) {
        self.post("/refresh", &json!({}));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", &json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// The text of each element that matches and is not hidden.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts = format!("{all}.filter(node => node.checkVisibility()).map(node => node.textContent.trim())");
        serde_json::from_value(self.evaluate(&texts)).unwrap()
    }

    fn act(&self, selector: &str, action: &str, body: &Value) {
        let found = self.post("/element", &json!({ "using": "css selector", "value": selector }));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{id}/{action}"), body);
    }

    pub fn click(&self, selector: &str) {
        self.act(selector, "click", &json!({}));
    }

    pub fn type_into(&self, selector: &str, text: &str) {
        self.act(selector, "value", &json!({ "text": text }));
    }

    /// Waits until the elements that match have exactly these texts.
    #[track_caller]
    pub fn sees(&self, selector: &str, texts: &[&str]) {
        until(selector, || self.texts(selector), |found| found == texts);
    }

    /// Waits until one of the elements that match has this in its text.
    #[track_caller]
    pub fn finds(&self, selector: &str, part: &str) {
        until(part, || self.texts(selector), |found| found.iter().any(|text| text.contains(part)));
    }

    /// What the console has had since this was last called.
    pub fn console(&self) -> Vec<String> {
        let log = self.post("/se/log", &json!({ "type": "browser" }));
        log.as_array().unwrap().iter().map(|entry| entry["message"].as_str().unwrap().to_owned()).collect()
    }
}

#[track_caller]
pub fn until<T: Debug>(what: &str, look: impl Fn() -> T, holds: impl Fn(&T) -> bool) {
    for _ in 0..600 {
        if holds(&look()) {
            return;
        }
        thread::sleep(Duration::from_millis(50));
    }
    panic!("waited in vain for {what}, and found {:?}", look());
}

impl Drop for Chromium {
    fn drop(&mut self) {
        let _ = self.client.delete(&self.session).send();
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
