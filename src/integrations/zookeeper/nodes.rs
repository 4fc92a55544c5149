//! Reads a node's document and the properties under it, and watches both.

use std::net::IpAddr;

use futures_util::future::{self, FutureExt};
use zookeeper_client::Error;

use super::session::{Session, pause};
use crate::integrations::config::{Content, MAX_SIZE, Pair, Raw};
use crate::settings::SettingsError;

/// The most children of a node that holds properties.
const MAX_CHILDREN: usize = 10_000;
/// How many are asked for at once.
const BATCH: usize = 32;

impl Session {
    /// The properties under the node, and then its document. `None` leaves a source as it is.
    pub(super) async fn read_node(&mut self, path: &str) -> Result<[Option<Content>; 2], Error> {
        // The watch comes first, so that no change falls between the two. This kind is set even on a missing
        // node, and the server makes up for what it missed while the connection was down.
        let read = async {
            let (_, watcher) = self.client.check_and_watch_stat(path).await?;
            self.alarms.push(watcher.changed().map(drop).boxed());
            let (data, _) = self.client.get_data(path).await?;
            Ok((self.read_properties(path).await?, data))
        };
        let (properties, data) = match read.await {
            Ok(contents) => contents,
            Err(Error::NoNode) => (Ok(Raw::Pairs(Vec::new())), Vec::new()),
            Err(Error::NoAuth) => return Ok([None, Some(Err(self.forbidden()))]),
            Err(error) => return Err(error),
        };
        // Curator, which Archaius uses, fills a node that is created with no data with its client's address.
        let is_filler = str::from_utf8(&data).is_ok_and(|text| text.parse::<IpAddr>().is_ok());
        Ok([Some(properties), Some(Ok(Raw::Text(if is_filler { Vec::new() } else { data })))])
    }

    /// Archaius's layout: each child's name is a key, and its data the value.
    async fn read_properties(&mut self, path: &str) -> Result<Content, Error> {
        let (mut names, watcher) = self.client.list_and_watch_children(path).await?;
        self.alarms.push(watcher.changed().map(drop).boxed());
        let is_ours = |name: &str| name.split('.').next() == Some("hystrix");
        // The other children are other applications' documents, or keys that only a placeholder could need.
        if !names.iter().any(|name| is_ours(name)) {
            names.clear();
        }
        let too_large = || {
            let limits = format_args!("too large, expected at most {MAX_CHILDREN} nodes and {MAX_SIZE} bytes");
            Ok(Err(SettingsError::new(limits)))
        };
        if names.len() > MAX_CHILDREN {
            return too_large();
        }
        names.sort();
        let (mut pairs, mut size, parent) = (Vec::new(), 0, path.strip_suffix('/').unwrap_or(path));
        for batch in names.chunks(BATCH) {
            let reads = batch.iter().map(|name| self.client.get_and_watch_data(&format!("{parent}/{name}")));
            for (name, read) in batch.iter().zip(future::join_all(reads).await) {
                match read {
                    Ok((data, _, watcher)) => {
                        self.alarms.push(watcher.changed().map(drop).boxed());
                        size += name.len() + data.len();
                        pairs.push(Pair::new(None, name, &String::from_utf8_lossy(&data)));
                    }
                    Err(Error::NoAuth) if is_ours(name) => {
                        return Ok(Err(self.forbidden().at(format_args!("{name:?}"))));
                    }
                    Err(Error::NoAuth | Error::NoNode) => {}
                    Err(error) => return Err(error),
                }
            }
            if size > MAX_SIZE {
                return too_large();
            }
        }
        Ok(Ok(Raw::Pairs(pairs)))
    }

    fn forbidden(&mut self) -> SettingsError {
        // No watch tells of a change to a node's access list.
        self.alarms.push(pause().boxed());
        SettingsError::new(format_args!("cannot be read: {}", Error::NoAuth))
    }
}
