//! Watches files by polling them, which also works across renames, symlinks and network file systems.

#[cfg(test)]
mod tests;
mod write_detector;

use std::io::{self, Read, Seek};
use std::path::{self, Path, PathBuf};
use std::time::Duration;
use std::{fs, mem, thread};

use self::write_detector::WriteDetector;
use super::reloader::{Content, NO_EFFECT_CHECK_PERIOD, RawContent, Reloader};
use super::{Format, MAX_SIZE, Watch};
use crate::command::registry::Registry;
use crate::settings::SettingsError;

/// This is real time and not tokio's, because settings must arrive even when the runtime is stuck.
const POLL_PERIOD: Duration = Duration::from_millis(200);

/// For how many polls new content must stay unchanged before it is applied, if it looks complete.
const WAIT_IF_COMPLETE: u32 = 1;
/// The wait for content that may be half written.
const WAIT_IF_PARTIAL: u32 = 5;
/// The wait for a file that its writer has not closed.
const WAIT_IF_OPEN: u32 = 150;

impl Registry {
    /// Applies a `.toml`, `.properties`, `.yaml` or `.yml` file now, and again whenever it changes. See
    /// [`config`](crate::config).
    ///
    /// The file becomes a [source](Self::source), named by its path. A dedicated thread watches it until
    /// [`Watch::stop`] is called, so no runtime is needed.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read or is not valid. Nothing is applied in that case.
    pub fn watch_file(&self, path: impl AsRef<Path>) -> Result<Watch, SettingsError> {
        self.watch_files([path])
    }

    /// Like [`watch_file`](Self::watch_file), but for several files. Later files override earlier ones.
    ///
    /// Hystrix's keys that size a pool together, such as `maxQueueSize` and `queueSizeRejectionThreshold`,
    /// may be spread over these files.
    ///
    /// # Errors
    ///
    /// Fails if any file cannot be read or is not valid. No file is applied in that case.
    pub fn watch_files(&self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Watch, SettingsError> {
        let mut files = FileWatcher::open(self, paths)?;
        let watch = files.reloader.watch();
        let watching = move || {
            for period in 1_u128.. {
                thread::sleep(POLL_PERIOD);
                if files.reloader.is_stopped() {
                    break;
                }
                files.poll();
                if period.is_multiple_of(NO_EFFECT_CHECK_PERIOD.as_millis() / POLL_PERIOD.as_millis()) {
                    files.reloader.log_no_effect();
                }
            }
        };
        match thread::Builder::new().name("settings-watch".into()).spawn(watching) {
            Ok(_) => Ok(watch),
            Err(error) => Err(SettingsError::new(format_args!("cannot start a thread to watch files: {error}"))),
        }
    }
}

struct FileWatcher {
    reloader: Reloader,
    files: Vec<WatchedFile>,
}

struct WatchedFile {
    path: PathBuf,
    write_detector: WriteDetector,
    content: Content,
    /// For how many polls the content has not changed.
    unchanged_for: u32,
    /// For how many polls in a row the content has differed from what the reloader last received.
    pending_for: u32,
    /// The open file that `content` came from. It is kept only until that content is applied.
    handle: Option<fs::File>,
}

impl FileWatcher {
    fn open(registry: &Registry, paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self, SettingsError> {
        let (mut documents, mut files) = (Vec::new(), Vec::new());
        for path in paths {
            let name = path.as_ref().display().to_string();
            let format = Format::of(&path).map_err(|error| error.at(&name))?;
            // The path must stay valid if the working directory changes.
            let path = path::absolute(path).map_err(|error| SettingsError::new(error).at(&name))?;
            let mut file = WatchedFile {
                path,
                write_detector: WriteDetector::new(),
                content: Ok(RawContent::Text(Vec::new())),
                unchanged_for: 0,
                pending_for: 0,
                handle: None,
            };
            file.poll();
            documents.push((name, format));
            files.push(file);
        }
        let (mut reloader, _) = Reloader::new(registry, documents);
        reloader.start(files.iter().map(|file| file.content.clone()))?;
        Ok(Self { reloader, files })
    }

    fn poll(&mut self) {
        for (index, file) in self.files.iter_mut().enumerate() {
            let (is_busy, replaced) = file.poll();
            if self.reloader.is_latest(index, &file.content) {
                (file.pending_for, file.handle) = (0, None);
                continue;
            }
            file.pending_for = file.pending_for.saturating_add(1);
            // A file that changes between any two polls must still be applied eventually.
            let is_overdue = file.unchanged_for == 0 && file.pending_for > WAIT_IF_PARTIAL;
            let is_due = file.unchanged_for >= if is_busy { WAIT_IF_OPEN } else { WAIT_IF_PARTIAL }
                || ((file.unchanged_for == WAIT_IF_COMPLETE || is_overdue)
                    && self.reloader.looks_complete(index, &file.content));
            if is_due {
                self.reloader.update(index, file.content.clone());
            } else if let Some(replaced) = replaced.filter(|_| is_overdue) {
                self.reloader.update(index, replaced);
            }
        }
    }
}

impl WatchedFile {
    /// Reads the file again, and returns whether it is being written.
    ///
    /// If another file has replaced it, this also returns the previous content, which is then known to be complete.
    fn poll(&mut self) -> (bool, Option<Content>) {
        let (content, handle) = match open(&self.path).and_then(|mut file| Ok((read(&mut file)?, file))) {
            // On Windows, an open file can make a rename fail.
            Ok((raw, file)) => (Ok(raw), cfg!(unix).then_some(file)),
            Err(error) => (Err(SettingsError::new(format_args!("cannot be read: {error}"))), None),
        };
        self.unchanged_for = if content == self.content { self.unchanged_for.saturating_add(1) } else { 0 };
        let before = mem::replace(&mut self.content, content);
        let old = mem::replace(&mut self.handle, handle).filter(|_| self.unchanged_for == 0);
        let replaced = old.and_then(|mut old| read(&mut old).ok()).map(Ok).filter(|again| *again == before);
        // This check comes after the read, so that it sees every write that the read saw.
        (self.write_detector.is_busy(&self.path), replaced)
    }
}

fn open(path: &Path) -> io::Result<fs::File> {
    // Opening a pipe would block until it has a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    fs::File::open(path)
}

/// Reads at most one byte past the size limit, which is enough to refuse the file.
fn read(file: &mut fs::File) -> io::Result<RawContent> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_SIZE as u64 + 1).read_to_end(&mut bytes)?;
    Ok(RawContent::Text(bytes))
}
