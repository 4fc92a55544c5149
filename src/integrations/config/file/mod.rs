//! Watches files by reading them, which sees through renames, symlinks and network file systems alike.

#[cfg(test)]
mod tests;

use std::io::{self, Read, Seek};
use std::path::{self, Path, PathBuf};
use std::time::Duration;
use std::{fs, mem, thread};

use super::feed::{Content, Feed, REVIEW_PERIOD, Raw};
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
    /// Applies a `.toml`, `.properties`, `.yaml` or `.yml` file now, and again whenever it changes. See
    /// [`config`](crate::config).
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
            for period in 1_u128.. {
                thread::sleep(PERIOD);
                if files.feed.is_stopped() {
                    break;
                }
                files.look();
                if period.is_multiple_of(REVIEW_PERIOD.as_millis() / PERIOD.as_millis()) {
                    files.feed.review();
                }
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
    /// For how many periods in a row the content has been new to the feed.
    behind: u32,
    /// The file that the content was read from, while that is not applied.
    handle: Option<fs::File>,
}

impl Files {
    fn open(registry: &Registry, paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self, SettingsError> {
        let (mut documents, mut files) = (Vec::new(), Vec::new());
        for path in paths {
            let name = path.as_ref().display().to_string();
            let format = Format::of(&path).map_err(|error| error.at(&name))?;
            // The working directory may change.
            let path = path::absolute(path).map_err(|error| SettingsError::new(error).at(&name))?;
            let mut file = File {
                path,
                writer: Writer::new(),
                content: Ok(Raw::Text(Vec::new())),
                age: 0,
                behind: 0,
                handle: None,
            };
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
            let (is_busy, replaced) = file.look();
            if self.feed.is_latest(index, &file.content) {
                (file.behind, file.handle) = (0, None);
                continue;
            }
            file.behind = file.behind.saturating_add(1);
            // A file that changes all the time never stands still, and must not wait for ever.
            let is_overdue = file.age == 0 && file.behind > DOUBTFUL;
            let is_due = file.age >= if is_busy { LEFT_OPEN } else { DOUBTFUL }
                || ((file.age == WHOLE || is_overdue) && self.feed.looks_whole(index, &file.content));
            if is_due {
                self.feed.update(index, file.content.clone());
            } else if let Some(replaced) = replaced.filter(|_| is_overdue) {
                self.feed.update(index, replaced);
            }
        }
    }
}

impl File {
    /// Reads the file again. Returns whether it is being written, and the content before if another file has
    /// taken the place of that one, which is then known to be complete.
    fn look(&mut self) -> (bool, Option<Content>) {
        let (content, handle) = match open(&self.path).and_then(|mut file| Ok((read(&mut file)?, file))) {
            // On Windows, an open file can make a rename fail.
            Ok((raw, file)) => (Ok(raw), cfg!(unix).then_some(file)),
            Err(error) => (Err(SettingsError::new(format_args!("cannot be read: {error}"))), None),
        };
        self.age = if content == self.content { self.age.saturating_add(1) } else { 0 };
        let before = mem::replace(&mut self.content, content);
        let old = mem::replace(&mut self.handle, handle).filter(|_| self.age == 0);
        let replaced = old.and_then(|mut old| read(&mut old).ok()).map(Ok).filter(|again| *again == before);
        // After the read, so that it knows of whatever wrote what was read.
        (self.writer.is_busy(&self.path), replaced)
    }
}

fn open(path: &Path) -> io::Result<fs::File> {
    // Opening a pipe would wait for its writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    fs::File::open(path)
}

/// Reads one byte past the limit at most, which is enough for the file to be refused.
fn read(file: &mut fs::File) -> io::Result<Raw> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_SIZE as u64 + 1).read_to_end(&mut bytes)?;
    Ok(Raw::Text(bytes))
}
