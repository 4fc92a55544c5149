//! Files as people save them give the same result as clean ones.

use tower_hystrix::config::Format::{self, Properties, Toml, Yaml};

use super::{APP_PROPERTIES, APP_TOML, APP_YAML, SPRING_YAML, assert_refused, parse};

const SAMPLES: [(Format, &str); 4] =
    [(Toml, APP_TOML), (Properties, APP_PROPERTIES), (Yaml, APP_YAML), (Yaml, SPRING_YAML)];

fn each_line(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines().map(|line| change(line) + "\n").collect()
}

#[test]
fn line_endings_marks_spaces_and_comments_change_nothing() {
    for (format, clean) in SAMPLES {
        let utf16 = || "\u{feff}".encode_utf16().chain(clean.encode_utf16());
        // Indentation has meaning in YAML.
        let indent = if format == Yaml { "" } else { " \t" };
        let variants: [(_, Vec<u8>); 11] = [
            ("CRLF", clean.replace('\n', "\r\n").into()),
            ("no last newline", clean.trim_end().into()),
            ("mark before a comment", format!("\u{feff}{clean}").into()),
            ("mark before a key", format!("\u{feff}{}", clean.split_once('\n').unwrap().1).into()),
            ("UTF-16 LE", utf16().flat_map(u16::to_le_bytes).collect()),
            ("UTF-16 BE", utf16().flat_map(u16::to_be_bytes).collect()),
            ("stray spaces", each_line(clean, |line| format!("{indent}{} \t", line.replace('=', "  =\t"))).into()),
            ("other scripts", format!("# 超时设置, тайм-аут, مهلة 🔥\n{clean}").into()),
            ("accents apart", clean.replace('é', "e\u{301}").into()),
            ("Latin-1 comment", [b"# d\xe9lai\n", clean.as_bytes()].concat()),
            ("backslashes in a comment", format!("# see C:\\users\\\n{clean}").into()),
        ];
        for (name, variant) in variants {
            assert_eq!(parse(format, variant), parse(format, clean), "{format:?}: {name}");
        }
    }
}

#[test]
fn properties_take_every_separator_case_and_continuation() {
    let clean = APP_PROPERTIES;
    for variant in [
        clean.replace('=', ":"),
        clean.replace('=', " : "),
        clean.replace('=', " "),
        clean.replace('=', "=\\\n    "),
        clean.replace('\n', "\r"),
        clean.replace('#', "!"),
        clean.replace("true", "TRUE").replace("SEMAPHORE", "semaphore"),
        clean.replace("true", "True").replace("SEMAPHORE", "Semaphore"),
        clean.replace("=250", "=\u{a0}250\u{a0}"),
        clean.replace("\nhystrix", "\n\u{feff}hystrix"),
        clean.trim_end().to_owned() + "\\",
    ] {
        assert_eq!(parse(Properties, &variant), parse(Properties, clean), "{variant}");
    }
}

#[test]
fn name_in_another_encoding_is_refused_because_it_would_match_nothing() {
    for (format, clean) in SAMPLES {
        let latin1: Vec<_> = clean.chars().map(|character| character as u8).collect();
        assert_refused(format, latin1, &["line ", "not in UTF-8"]);
    }
}

#[test]
fn utf16_with_no_mark_is_refused_and_not_read_as_empty() {
    for (format, clean) in SAMPLES {
        let utf16: Vec<_> = clean.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_refused(format, utf16, &["expected text in UTF-8"]);
    }
}
