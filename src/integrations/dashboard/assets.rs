//! The page's files, which are embedded in the binary.

use axum::http::header;
use axum::response::{IntoResponse, Response};

/// The scripts are joined into one module, because files are served by query and `import` cannot use such a URL.
const SCRIPT: &str = concat!(
    include_str!("page/format.js"),
    include_str!("page/dom.js"),
    include_str!("page/address.js"),
    include_str!("page/filter.js"),
    include_str!("page/history.js"),
    include_str!("page/diagnosis.js"),
    include_str!("page/card.js"),
    include_str!("page/pool.js"),
    include_str!("page/timeline.js"),
    include_str!("page/connection.js"),
    include_str!("page/main.js"),
);
const STYLE: &str = concat!(include_str!("page/page.css"), include_str!("page/card.css"));

/// The content security policy. Even if a name were rendered as markup, it could not run a script or reach another
/// host.
const CSP: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                   base-uri 'none'; form-action 'none'";

pub(super) fn respond(query: Option<&str>) -> Response {
    let (content_type, text) = match query {
        Some("script") => ("text/javascript; charset=utf-8", SCRIPT),
        Some("style") => ("text/css; charset=utf-8", STYLE),
        _ => ("text/html; charset=utf-8", include_str!("page/index.html")),
    };
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-cache"),
        (header::CONTENT_SECURITY_POLICY, CSP),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, text).into_response()
}
