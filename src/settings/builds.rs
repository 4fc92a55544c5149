//! Tracks the calls of `Registry::try_build` that are in progress.

use std::thread::{self, ThreadId};

use super::SettingsError;

/// Each build's thread and first error. A nested build comes after the one that encloses it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Builds(Vec<(ThreadId, Option<SettingsError>)>);

impl Builds {
    pub(crate) fn begin(&mut self) {
        self.0.push((thread::current().id(), None));
    }

    pub(crate) fn end(&mut self) {
        if let Some(index) = self.innermost() {
            self.0.remove(index);
        }
    }

    /// The slot for the first error of this thread's build, or `None` if the thread is not in a build.
    pub(crate) fn error_slot(&mut self) -> Option<&mut Option<SettingsError>> {
        self.innermost().map(|index| &mut self.0[index].1)
    }

    fn innermost(&self) -> Option<usize> {
        let current = thread::current().id();
        self.0.iter().rposition(|(thread, _)| *thread == current)
    }
}
