//! Watches the nodes, and opens a new session whenever one fails.

use std::time::Duration;

use futures_util::future::{self, BoxFuture};
use zookeeper_client::{Client, Error};

use super::ZooKeeper;
use crate::integrations::config::{Content, NO_EFFECT_CHECK_PERIOD, Reloader};

/// The current content of each source, or `None` where it is unknown.
type Contents = Vec<Option<Content>>;

pub(super) struct Session {
    pub(super) client: Client,
    /// The nodes are read again as soon as any of these futures completes.
    pub(super) triggers: Vec<BoxFuture<'static, ()>>,
}

impl Session {
    pub(super) async fn open(zookeeper: &ZooKeeper) -> Result<(Self, Contents), Error> {
        let client = zookeeper.connector.clone().connect(&zookeeper.address).await?;
        // The new session's server may lag behind the previous session's server.
        client.sync(&zookeeper.paths[0]).await?;
        let mut session = Self { client, triggers: Vec::new() };
        let contents = session.read(&zookeeper.paths).await?;
        Ok((session, contents))
    }

    async fn read(&mut self, paths: &[String]) -> Result<Contents, Error> {
        let mut contents = Vec::new();
        for path in paths {
            contents.extend(self.read_node(path).await?);
        }
        Ok(contents)
    }

    /// Applies each change of the nodes until the session fails.
    async fn watch_nodes(mut self, paths: &[String], reloader: &mut Reloader) -> Error {
        loop {
            let mut trigger = future::select_all(self.triggers.drain(..));
            while tokio::time::timeout(NO_EFFECT_CHECK_PERIOD, &mut trigger).await.is_err() {
                reloader.log_no_effect();
            }
            drop(trigger);
            match self.read(paths).await {
                Ok(contents) => update(reloader, contents),
                Err(error) => return error,
            }
        }
    }
}

pub(super) async fn watch_nodes(zookeeper: ZooKeeper, mut session: Result<Session, Error>, mut reloader: Reloader) {
    let address = &zookeeper.address;
    loop {
        let error = match session {
            Ok(session) => session.watch_nodes(&zookeeper.paths, &mut reloader).await,
            Err(error) => error,
        };
        tracing::warn!(?address, %error, "no session with ZooKeeper; keeping the last settings");
        session = loop {
            retry_delay().await;
            match Session::open(&zookeeper).await {
                Ok((session, contents)) => {
                    tracing::info!(?address, "following ZooKeeper again");
                    update(&mut reloader, contents);
                    break Ok(session);
                }
                Err(error) => tracing::debug!(?address, %error, "still no session with ZooKeeper"),
            }
        };
    }
}

fn update(reloader: &mut Reloader, contents: Contents) {
    for (index, content) in contents.into_iter().enumerate() {
        if let Some(content) = content {
            reloader.update(index, content);
        }
    }
}

/// Sleeps for a random time, so that the processes of a fleet do not all retry at once.
pub(super) fn retry_delay() -> tokio::time::Sleep {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(500..1_500)))
}
