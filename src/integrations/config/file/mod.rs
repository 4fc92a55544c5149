//! Watches files by reading them, which sees through renames, symlinks and network file systems alike.

#[cfg(test)]
mod tests;

use std::io::{self, Read};
use std::path::{self, Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use super::feed::{Content, Feed};
use super::writer::Writer;
use super::{Format, MAX_SIZE, Watch};
use crate::command::registry::Registry;
use crate::settings::SettingsError;

/// Real time, not tokio's: settings must arrive even when the runtime is what is sick.
const PERIOD: Duration = Duration::from_millis(200);

/// How many periods new content must stand still: if it looks whole, if it may be half written, and if its
/// writer never closes the file.
const WHOLE: u32 = 1;
const DOUBTFUL: u32 = 5;
const LEFT_OPEN: u32 = 150;

impl Registry {
    /// Applies a `.toml` or `.properties` file now, and again whenever it changes. See [`config`](crate::config).
    ///
    /// The file becomes a [source](Self::source), named by its path. It is watched from a thread of its own,
    /// which needs no runtime and runs until [`Watch::stop`].
    ///
    /// # Errors
    ///
    /// If the file cannot be read or is not valid. Nothing is applied then.
    pub fn watch_file(&self, path: impl AsRef<Path>) -> Result<Watch, SettingsError> {
        self.watch_files([path])
    }

    /// As [`watch_file`](Self::watch_file) for a stack of files, later over earlier.
    ///
    /// Hystrix's keys that size a pool together, such as `maxQueueSize` and `queueSizeRejectionThreshold`,
    /// may be spread over these files.
    ///
    /// # Errors
    ///
    /// If any file cannot be read or is not valid. None is applied then.
    pub fn watch_files(&self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Watch, SettingsError> {
        let mut files = Files::open(self, paths)?;
        let watch = files.feed.watch();
        let watching = move || {
            thread::sleep(PERIOD);
            while !files.feed.is_stopped() {
                files.look();
                thread::sleep(PERIOD);
            }
        };
        match thread::Builder::new().name("settings-watch".into()).spawn(watching) {
            Ok(_) => Ok(watch),
            Err(error) => Err(SettingsError::new(format_args!("cannot start a thread to watch files: {error}"))),
        }
    }
}

struct Files {
    feed: Feed,
    files: Vec<File>,
}

struct File {
    path: PathBuf,
    writer: Writer,
    content: Content,
    /// For how many periods the content has stood still.
    age: u32,
}

impl Files {
    fn open(registry: &Registry, paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self, SettingsError> {
        let (mut documents, mut files) = (Vec::new(), Vec::new());
        for path in paths {
            let name = path.as_ref().display().to_string();
            let format = Format::of(&path).map_err(|error| error.at(&name))?;
            // The working directory may change.
            let path = path::absolute(path).map_err(|error| SettingsError::new(error).at(&name))?;
            let mut file = File { path, writer: Writer::new(), content: Ok(Vec::new()), age: 0 };
            file.look();
            documents.push((name, format));
            files.push(file);
        }
        let (mut feed, _) = Feed::new(registry, documents);
        feed.start(files.iter().map(|file| file.content.clone()))?;
        Ok(Self { feed, files })
    }

    fn look(&mut self) {
        for (index, file) in self.files.iter_mut().enumerate() {
            let is_busy = file.look();
            if self.feed.is_latest(index, &file.content) {
                continue;
            }
            // The first half of a file lacks values, or ends inside a line, or is not valid.
            let ends_a_line = file.content.as_ref().is_ok_and(|bytes| bytes.ends_with(b"\n"));
            let is_due = file.age >= if is_busy { LEFT_OPEN } else { DOUBTFUL }
                || (file.age == WHOLE && ends_a_line && self.feed.loses_nothing(index, &file.content));
            if is_due {
                self.feed.update(index, file.content.clone());
            }
        }
    }
}

impl File {
    /// Reads the file again, and returns whether it is being written.
    fn look(&mut self) -> bool {
        let content = read(&self.path).map_err(|error| SettingsError::new(format_args!("cannot be read: {error}")));
        self.age = if content == self.content { self.age.saturating_add(1) } else { 0 };
        self.content = content;
        // After the read, so that it knows of whatever wrote what was read.
        self.writer.is_busy(&self.path)
    }
}

/// Reads one byte past the limit at most, which is enough for the file to be refused.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for its writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(MAX_SIZE as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
