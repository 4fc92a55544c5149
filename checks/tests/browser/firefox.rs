//! Headless Firefox, driven by `WebDriver BiDi`, which it speaks without a driver.

use std::cell::RefCell;
use std::fs;
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::MutexGuard;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use super::page::{Page, Process, announced, only_browser};

/// Keeps Firefox from calling anybody but the page's server.
const PREFERENCES: &str = r#"
user_pref("network.dns.disabled", true);
user_pref("network.trr.mode", 5);
user_pref("network.proxy.type", 0);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
"#;

pub struct Firefox {
    socket: RefCell<WebSocket<TcpStream>>,
    context: Value,
    _process: Process,
    _profile: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Firefox {
    pub fn open(url: &str) -> Self {
        let (turn, profile) = (only_browser(), TempDir::new().unwrap());
        fs::write(profile.path().join("user.js"), PREFERENCES).unwrap();
        let mut command = Command::new("firefox-esr");
        command.args(["--headless", "--no-remote", "--remote-debugging-port", "0", "--profile"]).arg(profile.path());
        command.env("HOME", profile.path()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut process = Process(command.spawn().expect("firefox-esr is not on the PATH"));
        let address = announced(process.0.stderr.take().unwrap(), "WebDriver BiDi listening on ws://");
        let stream = TcpStream::connect(&address).unwrap();
        stream.set_read_timeout(Some(Duration::from_mins(2))).unwrap();
        let socket = RefCell::new(tungstenite::client(format!("ws://{address}/session"), stream).unwrap().0);

        let mut firefox = Self { socket, context: Value::Null, _process: process, _profile: profile, _turn: turn };
        firefox.send("session.new", &json!({ "capabilities": {} }));
        firefox.context = firefox.send("browsingContext.create", &json!({ "type": "tab" }))["context"].take();
        firefox
            .send("browsingContext.navigate", &json!({ "context": firefox.context, "url": url, "wait": "complete" }));
        firefox
    }

    /// No event is subscribed to, so the next message is the reply.
    fn send(&self, method: &str, params: &Value) -> Value {
        let mut socket = self.socket.borrow_mut();
        socket.send(Message::text(json!({ "id": 1, "method": method, "params": params }).to_string())).unwrap();
        let mut reply: Value = serde_json::from_str(socket.read().unwrap().to_text().unwrap()).unwrap();
        assert_eq!(reply["type"], "success", "{method} {params}: {reply}");
        reply["result"].take()
    }
}

impl Page for Firefox {
    fn evaluate(&self, expression: &str) -> Value {
        let as_json = format!("Promise.resolve({expression}).then(value => JSON.stringify(value ?? null))");
        let params = json!({ "expression": as_json, "target": { "context": self.context }, "awaitPromise": true });
        let reply = self.send("script.evaluate", &params);
        serde_json::from_str(reply["result"]["value"].as_str().unwrap_or_else(|| panic!("{reply}"))).unwrap()
    }
}
