//! Reads the nodes through one session after another.

use std::time::Duration;

use futures_util::future::{self, BoxFuture};
use zookeeper_client::{Client, Error};

use super::ZooKeeper;
use crate::integrations::config::{Content, Feed, REVIEW_PERIOD};

/// What each source holds now, if that is known.
type Contents = Vec<Option<Content>>;

pub(super) struct Session {
    pub(super) client: Client,
    /// Each ends when a node is worth reading again.
    pub(super) alarms: Vec<BoxFuture<'static, ()>>,
}

impl Session {
    pub(super) async fn open(zookeeper: &ZooKeeper) -> Result<(Self, Contents), Error> {
        let client = zookeeper.connector.clone().connect(&zookeeper.address).await?;
        // A new session may be with a server that lags behind what the last one saw.
        client.sync(&zookeeper.paths[0]).await?;
        let mut session = Self { client, alarms: Vec::new() };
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

    /// Follows the nodes until the session fails.
    async fn follow(mut self, paths: &[String], feed: &mut Feed) -> Error {
        loop {
            let mut alarm = future::select_all(self.alarms.drain(..));
            while tokio::time::timeout(REVIEW_PERIOD, &mut alarm).await.is_err() {
                feed.review();
            }
            drop(alarm);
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

fn update(feed: &mut Feed, contents: Contents) {
    for (index, content) in contents.into_iter().enumerate() {
        if let Some(content) = content {
            feed.update(index, content);
        }
    }
}

/// Of random length, so that a fleet does not come back all at once.
pub(super) fn pause() -> tokio::time::Sleep {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(500..1_500)))
}
