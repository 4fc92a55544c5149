//! Reads the nodes through one session after another.

use std::time::Duration;

use futures_util::future::{self, BoxFuture, FutureExt};
use zookeeper_client::{Client, Error};

use super::ZooKeeper;
use crate::integrations::config::{Content, Feed};
use crate::settings::SettingsError;

pub(super) struct Session {
    client: Client,
    /// Each ends when a node is worth reading again.
    alarms: Vec<BoxFuture<'static, ()>>,
}

impl Session {
    pub(super) async fn open(zookeeper: &ZooKeeper) -> Result<(Self, Vec<Content>), Error> {
        let client = zookeeper.connector.clone().connect(&zookeeper.address).await?;
        // A new session may be with a server that lags behind what the last one saw.
        client.sync(&zookeeper.paths[0]).await?;
        let mut session = Self { client, alarms: Vec::new() };
        let contents = session.read(&zookeeper.paths).await?;
        Ok((session, contents))
    }

    async fn read(&mut self, paths: &[String]) -> Result<Vec<Content>, Error> {
        let mut contents = Vec::new();
        for path in paths {
            contents.push(match self.read_node(path).await {
                Ok(data) => Ok(data),
                Err(Error::NoNode) => Ok(Vec::new()),
                Err(error @ Error::NoAuth) => {
                    // No watch tells of a change to a node's access list.
                    self.alarms.push(pause().boxed());
                    Err(SettingsError::new(format_args!("cannot be read: {error}")))
                }
                Err(error) => return Err(error),
            });
        }
        Ok(contents)
    }

    /// The watch comes first, so that no change falls between the two. This kind is set even on a missing
    /// node, and the server makes up for what it missed while the connection was down.
    async fn read_node(&mut self, path: &str) -> Result<Vec<u8>, Error> {
        let (_, watcher) = self.client.check_and_watch_stat(path).await?;
        self.alarms.push(watcher.changed().map(drop).boxed());
        Ok(self.client.get_data(path).await?.0)
    }

    /// Follows the nodes until the session fails.
    async fn follow(mut self, paths: &[String], feed: &mut Feed) -> Error {
        loop {
            future::select_all(self.alarms.drain(..)).await;
            match self.read(paths).await {
                Ok(contents) => update(feed, contents),
                Err(error) => return error,
            }
        }
    }
}

pub(super) async fn follow(zookeeper: ZooKeeper, mut session: Result<Session, Error>, mut feed: Feed) {
    let address = &zookeeper.address;
    loop {
        let error = match session {
            Ok(session) => session.follow(&zookeeper.paths, &mut feed).await,
            Err(error) => error,
        };
        tracing::warn!(?address, %error, "no session with ZooKeeper; keeping the last settings");
        session = loop {
            pause().await;
            match Session::open(&zookeeper).await {
                Ok((session, contents)) => {
                    tracing::info!(?address, "following ZooKeeper again");
                    update(&mut feed, contents);
                    break Ok(session);
                }
                Err(error) => tracing::debug!(?address, %error, "still no session with ZooKeeper"),
            }
        };
    }
}

fn update(feed: &mut Feed, contents: Vec<Content>) {
    for (index, content) in contents.into_iter().enumerate() {
        feed.update(index, content);
    }
}

/// Of random length, so that a fleet does not come back all at once.
fn pause() -> tokio::time::Sleep {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(500..1_500)))
}
