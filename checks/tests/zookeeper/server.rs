//! A ZooKeeper on loopback, which is killed when dropped.

use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command};
use std::time::Duration;
use std::{env, fs};

use tempfile::TempDir;
use zookeeper_client::{Acls, Client, CreateMode, Error};

pub struct Server {
    address: SocketAddr,
    folder: TempDir,
    process: Option<Child>,
}

impl Server {
    /// Picks a port, and starts nothing.
    pub fn new() -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        Self { address, folder: TempDir::new().unwrap(), process: None }
    }

    pub fn address(&self) -> String {
        self.address.to_string()
    }

    /// Starts the server, and returns an operator's session once it answers.
    pub async fn start(&mut self) -> Operator {
        let [data, config, log] = ["data", "zoo.cfg", "log"].map(|name| self.folder.path().join(name));
        let lines = format!(
            "dataDir={}\nclientPortAddress={}\nclientPort={}\ntickTime=500\nmaxSessionTimeout=60000\n\
             admin.enableServer=false\nforceSync=no\n",
            data.display(),
            self.address.ip(),
            self.address.port(),
        );
        fs::write(&config, lines).unwrap();
        let classes = env::var("ZOOKEEPER_CLASSPATH").unwrap_or_else(|_| "/usr/share/java/zookeeper.jar".into());
        let output = fs::File::create(&log).unwrap();
        let mut java = Command::new("java");
        java.args(["-Xmx128m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", &classes]);
        java.arg("org.apache.zookeeper.server.ZooKeeperServerMain").arg(config);
        let process = self.process.insert(java.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap());

        for _ in 0..600 {
            let connector = Client::connector().with_session_timeout(Duration::from_secs(30)).with_fail_eagerly();
            if let Ok(client) = connector.connect(&self.address.to_string()).await {
                return Operator(client);
            }
            if process.try_wait().unwrap().is_some() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        panic!("ZooKeeper did not start: {}", fs::read_to_string(log).unwrap());
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Forgets every node and every session.
    pub fn wipe(&self) {
        fs::remove_dir_all(self.folder.path().join("data")).unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Operator(pub Client);

impl Operator {
    pub async fn put(&self, path: &str, text: &str) {
        match self.0.set_data(path, text.as_bytes(), None).await {
            Err(Error::NoNode) => {
                let options = CreateMode::Persistent.with_acls(Acls::anyone_all());
                self.0.create(path, text.as_bytes(), &options).await.unwrap();
            }
            result => drop(result.unwrap()),
        }
    }
}
