//! Headless Chromium, driven through chromedriver's HTTP API.

use std::process::{Command, Stdio};
use std::sync::MutexGuard;
use std::time::Duration;

use reqwest::blocking::Client;
use serde_json::{Value, json};

use super::page::{Page, Process, announced, only_browser};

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
    client: Client,
    session: String,
    _driver: Process,
    _turn: MutexGuard<'static, ()>,
}

fn is_root() -> bool {
    Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n")
}

impl Chromium {
    pub fn open(url: &str) -> Self {
        let turn = only_browser();
        let driver = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn();
        let mut driver = Process(driver.expect("chromedriver is not on the PATH"));
        let port = announced(driver.0.stdout.take().unwrap(), "successfully on port ");
        let client = Client::builder().no_proxy().timeout(Duration::from_mins(2)).build().unwrap();
        let session = format!("http://127.0.0.1:{}/session", port.trim_end_matches('.'));
        let mut chromium = Self { client, session, _driver: driver, _turn: turn };

        // Chromium does not start as root with its sandbox.
        let flags: Vec<_> = FLAGS.iter().chain(is_root().then_some(&"--no-sandbox")).collect();
        let wanted = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "ALL" } });
        let created = chromium.post("", &json!({ "capabilities": { "alwaysMatch": wanted } }));
        chromium.session = format!("{}/{}", chromium.session, created["sessionId"].as_str().unwrap());
        // Sooner than the client gives up, or a page that never loads would leave the browser running.
        chromium.post("/timeouts", &json!({ "pageLoad": 60_000 }));
        chromium.resize(1400, 900);
        chromium.go(url);
        chromium
    }

    fn post(&self, path: &str, body: &Value) -> Value {
        let response = self.client.post(format!("{}{path}", self.session)).json(body).send().unwrap();
        let status = response.status();
        let value = response.json::<Value>().unwrap()["value"].take();
        assert!(status.is_success(), "{path} {body}: {}", value["message"]);
        value
    }

    fn devtools(&self, command: &str, params: &Value) -> Value {
        self.post("/goog/cdp/execute", &json!({ "cmd": command, "params": params }))
    }

    pub fn resize(&self, width: u32, height: u32) {
        let params = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", &params);
    }

    pub fn reload(&self) {
        self.post("/refresh", &json!({}));
    }

    pub fn go(&self, url: &str) {
        self.post("/url", &json!({ "url": url }));
    }

    pub fn back(&self) {
        self.post("/back", &json!({}));
    }

    /// The handle of the tab in front.
    pub fn tab(&self) -> Value {
        self.devtools("Target.getTargetInfo", &json!({}))["targetInfo"]["targetId"].take()
    }

    pub fn open_tab(&self, url: &str) {
        self.switch_to(&self.post("/window/new", &json!({ "type": "tab" }))["handle"]);
        self.go(url);
    }

    pub fn switch_to(&self, tab: &Value) {
        self.post("/window", &json!({ "handle": tab }));
    }

    /// The title of every tab.
    pub fn titles(&self) -> Vec<String> {
        let targets = self.devtools("Target.getTargets", &json!({}));
        targets["targetInfos"].as_array().unwrap().iter().map(|tab| tab["title"].as_str().unwrap().into()).collect()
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

    /// What the console has had since this was last called.
    pub fn console(&self) -> Vec<String> {
        let log = self.post("/se/log", &json!({ "type": "browser" }));
        log.as_array().unwrap().iter().map(|entry| entry["message"].as_str().unwrap().to_owned()).collect()
    }
}

impl Page for Chromium {
    fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", &json!({ "script": format!("return {expression}"), "args": [] }))
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        let _ = self.client.delete(&self.session).send();
    }
}
