//! Reads a node's document and the properties under it, and watches both.

use std::net::IpAddr;

use futures_util::future::{self, FutureExt};
use zookeeper_client::Error;

use super::session::{Session, retry_delay};
use crate::integrations::config::{Content, MAX_SIZE, Pair, RawContent};
use crate::settings::SettingsError;

/// The limit on the number of children of a node that holds properties.
const MAX_CHILDREN: usize = 10_000;
/// How many children are read concurrently.
const BATCH: usize = 32;

impl Session {
    /// Returns the properties in the node's children, and then its own document. `None` means that the source should
    /// stay as it is.
    pub(super) async fn read_node(&mut self, path: &str) -> Result<[Option<Content>; 2], Error> {
        // Set the watch before reading, so that no change is missed in between. An existence watch also works on a
        // missing node, and the server fires it for changes that happened while the connection was down.
        let read = async {
            let (_, watcher) = self.client.check_and_watch_stat(path).await?;
            self.triggers.push(watcher.changed().map(drop).boxed());
            let (data, _) = self.client.get_data(path).await?;
            Ok((self.read_properties(path).await?, data))
        };
        let (properties, data) = match read.await {
            Ok(contents) => contents,
            Err(Error::NoNode) => (Ok(RawContent::Pairs(Vec::new())), Vec::new()),
            Err(Error::NoAuth) => return Ok([None, Some(Err(self.access_denied()))]),
            Err(error) => return Err(error),
        };
        // If a node is created with no data, Curator (which Archaius uses) fills it with the client's IP address.
        let is_curator_default = str::from_utf8(&data).is_ok_and(|text| text.parse::<IpAddr>().is_ok());
        Ok([Some(properties), Some(Ok(RawContent::Text(if is_curator_default { Vec::new() } else { data })))])
    }

    /// Reads Archaius's layout, in which each child's name is a key and its data is the value.
    async fn read_properties(&mut self, path: &str) -> Result<Content, Error> {
        let (mut names, watcher) = self.client.list_and_watch_children(path).await?;
        self.triggers.push(watcher.changed().map(drop).boxed());
        let is_hystrix_key = |name: &str| name.split('.').next() == Some("hystrix");
        // Children with other names are other applications' documents or values for placeholders, so they are worth
        // reading only beside a Hystrix key.
        if !names.iter().any(|name| is_hystrix_key(name)) {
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
                        self.triggers.push(watcher.changed().map(drop).boxed());
                        size += name.len() + data.len();
                        pairs.push(Pair::new(None, name, &String::from_utf8_lossy(&data)));
                    }
                    Err(Error::NoAuth) if is_hystrix_key(name) => {
                        return Ok(Err(self.access_denied().at(format_args!("{name:?}"))));
                    }
                    Err(Error::NoAuth | Error::NoNode) => {}
                    Err(error) => return Err(error),
                }
            }
            if size > MAX_SIZE {
                return too_large();
            }
        }
        Ok(Ok(RawContent::Pairs(pairs)))
    }

    fn access_denied(&mut self) -> SettingsError {
        // No watch fires when a node's access list changes, so try again after a delay.
        self.triggers.push(retry_delay().boxed());
        SettingsError::new(format_args!("cannot be read: {}", Error::NoAuth))
    }
}
