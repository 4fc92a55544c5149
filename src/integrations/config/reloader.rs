//! Keeps a registry up to date with a stack of documents, whether they come from files or from ZooKeeper.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::{AbortHandle, AbortRegistration};

use super::properties::PoolKeys;
use super::{Document, Format, Ignored};
use crate::command::registry::Registry;
use crate::settings::{SettingsError, Source};

/// The content of a file or node, or the reason why it cannot be read.
pub(crate) type Content = Result<RawContent, SettingsError>;

/// How often a watch checks for settings that have no effect. One check at the start would not do, because layers are
/// built after settings are loaded.
pub(crate) const NO_EFFECT_CHECK_PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum RawContent {
    Text(Vec<u8>),
    /// Hystrix's keys, each from a node of its own.
    #[cfg(feature = "zookeeper")]
    Pairs(Vec<super::pair::Pair>),
}

/// A running watch on files or nodes. As with a spawned task, dropping it leaves the watch running.
#[derive(Clone, Debug)]
pub struct Watch {
    stop: AbortHandle,
    ignored: Arc<ArcSwap<Vec<Ignored>>>,
}

impl Watch {
    /// Stops the watch. An update that is under way may still be applied, and the applied settings stay in force.
    pub fn stop(&self) {
        self.stop.abort();
    }

    /// Returns the Hystrix keys that have no effect, from the documents that are now in force.
    #[must_use]
    pub fn ignored(&self) -> Vec<Ignored> {
        self.ignored.load().to_vec()
    }
}

struct WatchedDocument {
    source: Source,
    format: Format,
    latest: Content,
    /// Whether `latest` was refused and that has been reported.
    is_refused: bool,
    in_force: Document,
}

impl WatchedDocument {
    fn parse(&self, content: &Content, below: &PoolKeys) -> Result<Document, SettingsError> {
        match content.as_ref().map_err(Clone::clone)? {
            RawContent::Text(bytes) => self.format.parse_over(bytes, below),
            #[cfg(feature = "zookeeper")]
            RawContent::Pairs(pairs) => super::properties::interpret(pairs, below),
        }
    }

    fn apply(&mut self, document: Document) {
        self.source.set_ignored(&document.ignored);
        self.source.offer(Ok(document.settings.clone()));
        self.in_force = document;
    }
}

/// A stack of documents, in which later ones override earlier ones. The Hystrix keys that size a pool are combined
/// across the documents.
pub(crate) struct Reloader {
    registry: Registry,
    documents: Vec<WatchedDocument>,
    watch: Watch,
}

impl Reloader {
    /// Adds a source to the registry for each document. The returned registration aborts when the watch is stopped.
    pub(crate) fn new(
        registry: &Registry,
        sources: impl IntoIterator<Item = (String, Format)>,
    ) -> (Self, AbortRegistration) {
        let documents = sources.into_iter().map(|(name, format)| WatchedDocument {
            source: registry.source(&name),
            format,
            latest: Ok(RawContent::Text(Vec::new())),
            is_refused: false,
            in_force: Document::default(),
        });
        let (stop, stopped) = AbortHandle::new_pair();
        let watch = Watch { stop, ignored: Arc::default() };
        (Self { registry: registry.clone(), documents: documents.collect(), watch }, stopped)
    }

    pub(crate) fn watch(&self) -> Watch {
        self.watch.clone()
    }

    /// Logs the settings that have no effect, unless they have been logged already.
    pub(crate) fn log_no_effect(&self) {
        self.registry.settings_report();
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.watch.stop.is_aborted()
    }

    /// Applies the initial content of every document. If any is invalid, none is applied.
    pub(crate) fn start(&mut self, contents: impl IntoIterator<Item = Content>) -> Result<(), SettingsError> {
        let mut below = PoolKeys::default();
        for (watched, content) in self.documents.iter_mut().zip(contents) {
            let document = watched.parse(&content, &below).map_err(|error| error.at(watched.source.name()))?;
            below = document.pool_keys.over(&below);
            watched.latest = content;
        }
        self.reapply_from(0);
        Ok(())
    }

    pub(super) fn is_latest(&self, index: usize, content: &Content) -> bool {
        self.documents[index].latest == *content
    }

    /// Returns whether the content ends with a newline, is valid, and removes no setting. A half-written file fails
    /// at least one of these tests.
    pub(super) fn looks_complete(&self, index: usize, content: &Content) -> bool {
        let watched = &self.documents[index];
        matches!(content, Ok(RawContent::Text(bytes)) if bytes.ends_with(b"\n"))
            && watched
                .parse(content, &self.pool_keys_below(index))
                .is_ok_and(|document| document.covers(&watched.in_force))
    }

    /// Applies a document's content if it has changed. Invalid content is reported once.
    pub(crate) fn update(&mut self, index: usize, content: Content) {
        if !self.is_latest(index, &content) {
            self.documents[index].latest = content;
            self.documents[index].is_refused = false;
            self.reapply_from(index);
        }
    }

    /// Parses and applies the document at `from` and all later ones, since their pool sizes can depend on it.
    fn reapply_from(&mut self, from: usize) {
        for index in from..self.documents.len() {
            let below = self.pool_keys_below(index);
            let watched = &mut self.documents[index];
            let parsed = watched.parse(&watched.latest, &below);
            let was_refused = std::mem::replace(&mut watched.is_refused, parsed.is_err());
            match parsed {
                Ok(document) => watched.apply(document),
                Err(error) if !was_refused => watched.source.offer(Err(error)),
                Err(_) => {}
            }
        }
        let ignored = self.documents.iter().flat_map(|watched| &watched.in_force.ignored);
        self.watch.ignored.store(Arc::new(ignored.cloned().collect()));
    }

    /// Returns the pool keys that are in force from the documents before `index`.
    fn pool_keys_below(&self, index: usize) -> PoolKeys {
        self.documents[..index]
            .iter()
            .fold(PoolKeys::default(), |below, watched| watched.in_force.pool_keys.over(&below))
    }
}
