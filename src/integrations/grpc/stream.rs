//! Tells a streaming call from a unary one, as far as its request shows.

use std::any::Any;
use std::mem;

use http::Request;

use crate::integrations::http::Body;

/// A call that streams only its answers looks like a unary one on the wire, so its method's name has to tell.
const STREAMING_WORDS: [&str; 7] = ["Download", "Follow", "Listen", "Stream", "Subscribe", "Tail", "Watch"];

/// Saves the next layer from looking again.
#[derive(Clone, Copy)]
struct IsStream(bool);

pub(super) fn is_stream<B: 'static>(request: &mut Request<B>) -> bool {
    if let Some(&IsStream(known)) = request.extensions().get() {
        return known;
    }
    let method = request.uri().path().rsplit('/').next().unwrap_or_default();
    let is_stream = STREAMING_WORDS.iter().any(|word| method.contains(word)) || is_open(request.body_mut());
    request.extensions_mut().insert(IsStream(is_stream));
    is_stream
}

/// Whether messages are still to come. tonic has a unary call's ready at once.
fn is_open(body: &mut dyn Any) -> bool {
    let Some(body) = body.downcast_mut::<tonic::body::Body>() else { return false };
    let (peeked, has_ended) = Body::peek(mem::take(body));
    *body = tonic::body::Body::new(peeked);
    !has_ended
}
