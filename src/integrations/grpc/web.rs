//! Finds the trailers of a gRPC-Web response, which come inside its data.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};

/// Each message begins with one byte of flags and four bytes of length.
const PREFIX: usize = 5;
const IS_TRAILERS: u8 = 0x80;

/// Longer trailers are truncated to this many bytes.
const MAX_TRAILERS: usize = 16 << 10;

#[derive(Clone, Default)]
pub(super) struct WebReader {
    /// For `grpc-web-text`, the characters of an incomplete base64 group. `None` for the binary format.
    text: Option<Vec<u8>>,
    /// The current message's prefix, followed by its content if the message is the trailers.
    kept: Vec<u8>,
    /// The bytes of the current message that are still to come.
    left: usize,
    trailers: Option<HeaderMap>,
}

impl WebReader {
    pub(super) fn new(is_text: bool) -> Self {
        Self { text: is_text.then(Vec::new), ..Self::default() }
    }

    pub(super) fn trailers(&self) -> Option<&HeaderMap> {
        self.trailers.as_ref()
    }

    pub(super) fn read(&mut self, data: &[u8]) {
        let Some(text) = &mut self.text else { return self.read_binary(data) };
        text.extend_from_slice(data);
        let groups: Vec<_> = text.drain(..text.len() / 4 * 4).collect();
        // Padding can follow any message, so decode each group separately.
        for group in groups.chunks(4) {
            let mut bytes = [0; 3];
            let length = BASE64_STANDARD.decode_slice(group, &mut bytes).unwrap_or(0);
            self.read_binary(&bytes[..length]);
        }
    }

    fn read_binary(&mut self, mut data: &[u8]) {
        while !data.is_empty() {
            let is_prefix = self.kept.len() < PREFIX;
            let wanted = if is_prefix { PREFIX - self.kept.len() } else { self.left };
            let (part, rest) = data.split_at(wanted.min(data.len()));
            data = rest;
            if is_prefix {
                self.kept.extend_from_slice(part);
                let Some(&[_, length @ ..]) = self.kept.first_chunk::<PREFIX>() else { return };
                self.left = u32::from_be_bytes(length) as usize;
            } else {
                self.left -= part.len();
                if self.is_in_trailers() {
                    self.kept.extend(part.iter().take(MAX_TRAILERS.saturating_sub(self.kept.len())));
                }
            }
            if self.left == 0 {
                if self.is_in_trailers() {
                    self.trailers = Some(self.kept[PREFIX..].split(|byte| *byte == b'\n').filter_map(field).collect());
                }
                self.kept.clear();
            }
        }
    }

    fn is_in_trailers(&self) -> bool {
        self.kept[0] & IS_TRAILERS != 0
    }
}

fn field(line: &[u8]) -> Option<(HeaderName, HeaderValue)> {
    let mut parts = line.splitn(2, |byte| *byte == b':').map(<[u8]>::trim_ascii);
    Some((HeaderName::from_bytes(parts.next()?).ok()?, HeaderValue::from_bytes(parts.next()?).ok()?))
}
