//! A Prometheus of the test's own, on loopback.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::process::{Child, Command};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

pub const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/monitoring/alerts.yml");

pub struct Prometheus {
    process: Child,
    folder: TempDir,
    address: String,
}

/// Repeats an attempt until it succeeds, and fails with its last error after about a minute.
pub async fn eventually<T>(mut attempt: impl AsyncFnMut() -> Result<T, String>) -> T {
    let deadline = tokio::time::Instant::now() + Duration::from_mins(1);
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => assert!(tokio::time::Instant::now() < deadline, "{error}"),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

impl Prometheus {
    pub async fn scraping(targets: &[SocketAddr]) -> Self {
        let folder = TempDir::new().unwrap();
        // JSON is also YAML.
        let config = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [RULES],
            "scrape_configs": [{ "job_name": "shop", "static_configs": [{ "targets": targets }] }],
        });
        fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        let process = Command::new("prometheus")
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"])
            .arg("--log.format=json")
            .current_dir(&folder)
            .stderr(File::create(folder.path().join("log")).unwrap())
            .spawn()
            .expect("prometheus is not on the PATH");
        let mut prometheus = Self { process, folder, address: String::new() };
        prometheus.address = eventually(async || prometheus.logged_address()).await;
        prometheus
    }

    fn logged_address(&self) -> Result<String, String> {
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap();
        let mut entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let listening = entries.find(|entry| entry["msg"] == "Listening on");
        listening.map(|entry| entry["address"].as_str().unwrap().to_owned()).ok_or(log)
    }

    /// The `data` of a request to the HTTP API.
    pub async fn ask(&self, path: &str, query: &[(&str, &str)]) -> Result<Value, String> {
        let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(30)).build().unwrap();
        let response = client.get(format!("http://{}/api/v1/{path}", self.address)).query(query).send().await.unwrap();
        let text = response.text().await.unwrap();
        match serde_json::from_str::<Value>(&text) {
            Ok(mut answer) if answer["status"] == "success" => Ok(answer["data"].take()),
            _ => Err(format!("{path} {query:?}: {text}")),
        }
    }

    /// A value of the query that is a number, which a ratio of nothing to nothing is not.
    pub async fn value(&self, query: &str) -> Result<f64, String> {
        let data = self.ask("query", &[("query", query)]).await?;
        let series = data["result"].as_array().unwrap().iter();
        let mut values = series.map(|series| series["value"][1].as_str().unwrap().parse::<f64>().unwrap());
        values.find(|value| value.is_finite()).ok_or_else(|| format!("{query} gave {data}"))
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
