//! Settings from ZooKeeper: one node of shared defaults, with a child node for each application.
//!
//! ```no_run
//! use tower_hystrix::Registry;
//! use tower_hystrix::zookeeper::ZooKeeper;
//!
//! # async fn start(address: &str) -> Result<(), tower_hystrix::settings::SettingsError> {
//! let registry = Registry::new();
//! // Watches /hystrix, and /hystrix/storefront, which overrides it.
//! registry.watch_zookeeper(ZooKeeper::new(address, "/hystrix", "storefront")).await?;
//! # Ok(()) }
//! ```
//!
//! **Defaults.** Each node holds one TOML document, as a [file](crate::config) does. Child nodes that are named after
//! Hystrix's keys are also read, with one value in each, as Archaius stores them. A missing node counts as empty.
//! Nothing is ever written to ZooKeeper. While it is unreachable, the last settings stay in force, and a lost session
//! is replaced.
//!
//! **Reports.** Changes and refusals are reported as they are for a [file](crate::config). An outage is logged when
//! the session is given up, and again when the outage ends.

mod nodes;
mod session;

use std::fmt;
use std::time::Duration;

use futures_util::future::Abortable;
use zookeeper_client::{Connector, Error};

use self::session::Session;
use crate::command::registry::Registry;
use crate::integrations::config::{Format, RawContent, Reloader, Watch};
use crate::settings::SettingsError;

/// Where in ZooKeeper the settings are. See the [module](self).
#[derive(Clone)]
#[must_use = "pass it to `Registry::watch_zookeeper`"]
pub struct ZooKeeper {
    address: String,
    /// The path of the defaults, and then the path of the application's node.
    paths: [String; 2],
    format: Format,
    connector: Connector,
    may_start_offline: bool,
}

impl ZooKeeper {
    /// Reads the defaults from the node at `path`, and overrides from its child `application`.
    ///
    /// `address` is a connection string: `host:port`, or several with commas between, then an optional chroot.
    pub fn new(address: &str, path: &str, application: &str) -> Self {
        let child = format!("{}/{application}", path.strip_suffix('/').unwrap_or(path));
        Self {
            address: address.to_owned(),
            paths: [path.to_owned(), child],
            format: Format::Toml,
            connector: zookeeper_client::Client::connector(),
            may_start_offline: false,
        }
    }

    /// Sets the format of both nodes. The default is TOML.
    pub fn format(mut self, format: Format) -> Self {
        self.format = format;
        self
    }

    /// Adds credentials, such as the scheme `digest` with `user:password`.
    pub fn auth(mut self, scheme: &str, credentials: impl AsRef<[u8]>) -> Self {
        self.connector = self.connector.with_auth(scheme, credentials.as_ref());
        self
    }

    /// Sets the session timeout to ask for, which also bounds the wait for a connection. The default is 6 s.
    pub fn session_timeout(mut self, timeout: Duration) -> Self {
        self.connector = self.connector.with_session_timeout(timeout);
        self
    }

    /// Sets whether the application may start while ZooKeeper is unreachable. If so, it runs without these settings
    /// until ZooKeeper answers. The default is `false`.
    pub fn may_start_offline(mut self, may: bool) -> Self {
        self.may_start_offline = may;
        self
    }
}

impl fmt::Debug for ZooKeeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ZooKeeper")
            .field("address", &self.address)
            .field("paths", &self.paths)
            .field("format", &self.format)
            .finish_non_exhaustive()
    }
}

impl Registry {
    /// Applies two ZooKeeper nodes now, and again whenever they change. See [`zookeeper`](crate::zookeeper).
    ///
    /// Each node becomes a [source](Self::source) named `zookeeper:PATH`. The properties in its children become the
    /// source `zookeeper:PATH/*`, which the node itself overrides. A tokio task watches them until [`Watch::stop`] is
    /// called.
    ///
    /// # Errors
    ///
    /// Fails if ZooKeeper is unreachable, access to a node is denied, or a node is not valid. Neither node is applied
    /// in that case.
    pub async fn watch_zookeeper(&self, zookeeper: ZooKeeper) -> Result<Watch, SettingsError> {
        let names =
            |path: &String| [format!("zookeeper:{}/*", path.trim_end_matches('/')), format!("zookeeper:{path}")];
        let documents = zookeeper.paths.iter().flat_map(names).map(|name| (name, zookeeper.format));
        let (mut reloader, stopped) = Reloader::new(self, documents);
        let session = match Session::open(&zookeeper).await {
            Ok((session, contents)) => {
                reloader
                    .start(contents.into_iter().map(|content| content.unwrap_or(Ok(RawContent::Pairs(Vec::new())))))?;
                Ok(session)
            }
            Err(error)
                if zookeeper.may_start_offline && !matches!(error, Error::BadArguments(_) | Error::AuthFailed) =>
            {
                Err(error)
            }
            Err(error) => {
                let ZooKeeper { address, paths: [defaults, own], .. } = &zookeeper;
                return Err(SettingsError::new(format_args!(
                    "cannot read {defaults:?} and {own:?} from ZooKeeper at {address:?}: {error}"
                )));
            }
        };
        let watch = reloader.watch();
        tokio::spawn(Abortable::new(session::watch_nodes(zookeeper, session, reloader), stopped));
        Ok(watch)
    }
}
