//! Keeps a registry up to date with a stack of documents, whatever they are read from.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::{AbortHandle, AbortRegistration};

use super::properties::PoolKeys;
use super::{Document, Format, Ignored};
use crate::command::registry::Registry;
use crate::settings::{SettingsError, Source};

/// What a file or node holds, or why it cannot be read.
pub(crate) type Content = Result<Raw, SettingsError>;

/// How often a watch looks for settings that have no effect, since layers are built after settings are loaded.
pub(crate) const REVIEW_PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Raw {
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
    /// Ends the watch. An update that is under way may still apply, and what has applied stays in force.
    pub fn stop(&self) {
        self.stop.abort();
    }

    /// The keys of Hystrix's that have no effect, in the documents now in force.
    #[must_use]
    pub fn ignored(&self) -> Vec<Ignored> {
        self.ignored.load().to_vec()
    }
}

struct Entry {
    source: Source,
    format: Format,
    latest: Content,
    /// Whether the refusal of `latest` has been reported.
    is_refused: bool,
    in_force: Document,
}

impl Entry {
    fn parse(&self, content: &Content, below: &PoolKeys) -> Result<Document, SettingsError> {
        match content.as_ref().map_err(Clone::clone)? {
            Raw::Text(bytes) => self.format.parse_over(bytes, below),
            #[cfg(feature = "zookeeper")]
            Raw::Pairs(pairs) => super::properties::interpret(pairs, below),
        }
    }

    fn apply(&mut self, document: Document) {
        self.source.set_ignored(&document.ignored);
        self.source.offer(Ok(document.settings.clone()));
        self.in_force = document;
    }
}

/// Documents, later over earlier. Hystrix's keys that size a pool act together across them.
pub(crate) struct Feed {
    registry: Registry,
    entries: Vec<Entry>,
    watch: Watch,
}

impl Feed {
    /// Takes a place in the registry's stack for each name. The registration fires when the watch is stopped.
    pub(crate) fn new(
        registry: &Registry,
        documents: impl IntoIterator<Item = (String, Format)>,
    ) -> (Self, AbortRegistration) {
        let entries = documents.into_iter().map(|(name, format)| Entry {
            source: registry.source(&name),
            format,
            latest: Ok(Raw::Text(Vec::new())),
            is_refused: false,
            in_force: Document::default(),
        });
        let (stop, stopped) = AbortHandle::new_pair();
        let watch = Watch { stop, ignored: Arc::default() };
        (Self { registry: registry.clone(), entries: entries.collect(), watch }, stopped)
    }

    pub(crate) fn watch(&self) -> Watch {
        self.watch.clone()
    }

    /// Logs the settings that have no effect and are not in the log yet.
    pub(crate) fn review(&self) {
        self.registry.settings_report();
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.watch.stop.is_aborted()
    }

    /// Applies the first content of every document, or of none.
    pub(crate) fn start(&mut self, contents: impl IntoIterator<Item = Content>) -> Result<(), SettingsError> {
        let mut below = PoolKeys::default();
        for (entry, content) in self.entries.iter_mut().zip(contents) {
            let document = entry.parse(&content, &below).map_err(|error| error.at(entry.source.name()))?;
            below = document.pool_keys.over(&below);
            entry.latest = content;
        }
        self.refresh(0);
        Ok(())
    }

    pub(super) fn is_latest(&self, index: usize, content: &Content) -> bool {
        self.entries[index].latest == *content
    }

    /// Whether this content ends a line, is valid and would remove no value. The first half of a file fails one of these.
    pub(super) fn looks_whole(&self, index: usize, content: &Content) -> bool {
        let entry = &self.entries[index];
        matches!(content, Ok(Raw::Text(bytes)) if bytes.ends_with(b"\n"))
            && entry.parse(content, &self.below(index)).is_ok_and(|document| document.covers(&entry.in_force))
    }

    /// Applies a document's content if it is new, or reports once why not.
    pub(crate) fn update(&mut self, index: usize, content: Content) {
        if !self.is_latest(index, &content) {
            self.entries[index].latest = content;
            self.entries[index].is_refused = false;
            self.refresh(index);
        }
    }

    fn refresh(&mut self, from: usize) {
        for index in from..self.entries.len() {
            let below = self.below(index);
            let entry = &mut self.entries[index];
            let parsed = entry.parse(&entry.latest, &below);
            let was_refused = std::mem::replace(&mut entry.is_refused, parsed.is_err());
            match parsed {
                Ok(document) => entry.apply(document),
                Err(error) if !was_refused => entry.source.offer(Err(error)),
                Err(_) => {}
            }
        }
        let ignored = self.entries.iter().flat_map(|entry| &entry.in_force.ignored);
        self.watch.ignored.store(Arc::new(ignored.cloned().collect()));
    }

    fn below(&self, index: usize) -> PoolKeys {
        self.entries[..index].iter().fold(PoolKeys::default(), |below, entry| entry.in_force.pool_keys.over(&below))
    }
}
