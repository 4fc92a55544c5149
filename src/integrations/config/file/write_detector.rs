//! Detects whether a program is in the middle of writing a file. This works only on Linux.

use std::path::Path;

#[cfg(target_os = "linux")]
use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};

#[cfg(target_os = "linux")]
pub(super) struct WriteDetector {
    /// `None` if the user's limit of inotify instances has been reached.
    inotify: Option<Inotify>,
    file: Option<WatchDescriptor>,
    is_open: bool,
}

#[cfg(target_os = "linux")]
impl WriteDetector {
    pub(super) fn new() -> Self {
        Self { inotify: Inotify::init().ok(), file: None, is_open: false }
    }

    /// Returns whether the file has been written since the last call, or is still open after a write.
    pub(super) fn is_busy(&mut self, path: &Path) -> bool {
        let Some(inotify) = &mut self.inotify else { return false };
        // A watch follows the inode, and the path may point to a different inode by now.
        let file = inotify.watches().add(path, WatchMask::MODIFY | WatchMask::CLOSE_WRITE).ok();
        if file != self.file {
            self.is_open = false;
            if let Some(old) = std::mem::replace(&mut self.file, file) {
                // This fails only if the old file was deleted, which has already removed its watch.
                let _ = inotify.watches().remove(old);
            }
        }

        let mut was_written = false;
        let mut buffer = [0; 4096];
        while let Ok(events) = inotify.read_events(&mut buffer) {
            for event in events.filter(|event| Some(&event.wd) == self.file.as_ref()) {
                was_written = true;
                self.is_open = event.mask.contains(EventMask::MODIFY);
            }
        }
        was_written || self.is_open
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) struct WriteDetector;

#[cfg(not(target_os = "linux"))]
impl WriteDetector {
    pub(super) fn new() -> Self {
        Self
    }

    #[allow(clippy::unused_self)]
    pub(super) fn is_busy(&mut self, _path: &Path) -> bool {
        false
    }
}
