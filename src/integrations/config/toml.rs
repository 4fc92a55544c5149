//! Parses TOML in this crate's layout.

use toml_parser::parser::{self, EventReceiver};
use toml_parser::{ErrorSink, Source, Span};

use super::format::{Quoted, parser_error};
use crate::settings::{Settings, SettingsError};

/// The layout needs four levels. The parser's own limit is 80 levels, each with a key of 80 parts, which is enough to
/// overflow a thread's stack.
const MAX_DEPTH: usize = 6;

pub(super) fn parse(text: &str) -> Result<Settings, SettingsError> {
    let mut nesting = Nesting::default();
    parser::parse_document(&Source::new(text).lex().into_vec(), &mut nesting, &mut ());
    if let Some(offset) = nesting.too_deep_at {
        let error = SettingsError::new(format_args!("nested too deeply, expected at most {MAX_DEPTH} levels"));
        return Err(locate(error, text, offset));
    }
    ::toml::from_str(text).map_err(|error| match (parser_error(error.message()), error.span()) {
        // An error about the whole document has the span `0..0`, and no line to show.
        (refusal, Some(span)) if span.end > 0 => locate(refusal, text, span.start),
        (refusal, _) => refusal,
    })
}

fn locate(error: SettingsError, text: &str, offset: usize) -> SettingsError {
    let number = text[..text.floor_char_boundary(offset)].matches('\n').count();
    let line = text.lines().nth(number).unwrap_or_default().trim();
    error.at(format_args!("line {} ({})", number + 1, Quoted(line)))
}

#[derive(Default)]
struct Nesting {
    depth: usize,
    too_deep_at: Option<usize>,
}

impl EventReceiver for Nesting {
    fn inline_table_open(&mut self, span: Span, _: &mut dyn ErrorSink) -> bool {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            self.too_deep_at.get_or_insert(span.start());
        }
        self.too_deep_at.is_none()
    }

    fn inline_table_close(&mut self, _: Span, _: &mut dyn ErrorSink) {
        self.depth = self.depth.saturating_sub(1);
    }

    fn array_open(&mut self, span: Span, errors: &mut dyn ErrorSink) -> bool {
        self.inline_table_open(span, errors)
    }

    fn array_close(&mut self, span: Span, errors: &mut dyn ErrorSink) {
        self.inline_table_close(span, errors);
    }
}
