//! Converts requests and responses between reqwest's types and http's, keeping what reqwest's own conversions lose.

use std::mem;

use futures_util::FutureExt;
use http::{HeaderName, HeaderValue, Request, Response, Uri};
use http_body_util::BodyExt;
use reqwest::{ResponseBuilderExt, Url};
use tower::BoxError;

use crate::error::InnerError;
use crate::integrations::http::Body;

/// Carries the URL after redirects. It is a header because caches store headers but not extensions. It is removed
/// before the caller gets the response.
const FINAL_URL: HeaderName = HeaderName::from_static("tower-hystrix-final-url");

/// The parts of the caller's request that an `http::Request` cannot hold.
#[derive(Clone)]
struct OriginalRequest {
    /// Kept beside `uri`, because a `Uri` has no fragment.
    url: Url,
    uri: Uri,
    has_body: bool,
    /// reqwest follows a 307 or a 308 only with a body that is in memory.
    is_in_memory: bool,
}

pub(super) fn request_to_http(request: reqwest::Request) -> reqwest::Result<Request<Body>> {
    let (url, has_body) = (request.url().clone(), request.body().is_some());
    let (mut head, body) = Request::try_from(request)?.into_parts();
    let is_in_memory = body.as_bytes().is_some();
    head.extensions.insert(OriginalRequest { url, uri: head.uri.clone(), has_body, is_in_memory });
    let body = if is_in_memory {
        body.collect().now_or_never().expect("a body in memory is ready")?.to_bytes().into()
    } else {
        Body::new(body)
    };
    Ok(Request::from_parts(head, body))
}

/// Converts a request that has passed the layers, sends it with `send`, and converts the response back.
pub(super) async fn send<F: Future<Output = Result<reqwest::Response, BoxError>>>(
    request: Request<Body>,
    send: impl FnOnce(reqwest::Request) -> F,
) -> Result<Response<reqwest::Body>, BoxError> {
    let request = request_from_http(request).await?;
    let request_url = request.url().clone();
    let response = send(request).await?;
    let final_url =
        (*response.url() != request_url).then(|| HeaderValue::from_str(response.url().as_str())).transpose()?;
    let mut response = Response::from(response);
    response.headers_mut().remove(FINAL_URL);
    response.headers_mut().extend(final_url.map(|url| (FINAL_URL, url)));
    Ok(response)
}

async fn request_from_http(request: Request<Body>) -> Result<reqwest::Request, BoxError> {
    let (mut head, body) = request.into_parts();
    let original = head.extensions.remove::<OriginalRequest>();
    let body = match &original {
        Some(original) if original.is_in_memory => reqwest::Body::from(body.collect().await?.to_bytes()),
        _ => reqwest::Body::wrap(body),
    };
    let is_absent =
        original.as_ref().is_some_and(|original| !original.has_body) && body.as_bytes().is_some_and(<[u8]>::is_empty);
    let url = original.filter(|original| original.uri == head.uri).map(|original| original.url);
    let mut request = reqwest::Request::try_from(Request::from_parts(head, body)).map_err(InnerError::carry)?;
    if let Some(url) = url {
        *request.url_mut() = url;
    }
    request.body_mut().take_if(|_| is_absent);
    Ok(request)
}

/// Converts the layers' response for the caller. If there was no redirect, as with a fallback's answer, the
/// response's URL is `request_url`.
pub(super) fn response_from_http(mut response: Response<Body>, request_url: Url) -> reqwest::Response {
    let final_url = response.headers_mut().remove(FINAL_URL).and_then(|url| url.to_str().ok()?.parse().ok());
    // Only a builder can make the extension in which reqwest looks for the URL.
    let mut with_url = Response::builder().url(final_url.unwrap_or(request_url));
    response.extensions_mut().extend(with_url.extensions_mut().map(mem::take).unwrap_or_default());
    response.map(reqwest::Body::wrap).into()
}
