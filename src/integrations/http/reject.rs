//! How HTTP and gRPC commands reject the calls of a key whose stack could not be built.

use std::convert::Infallible;

use http::Response;

use super::{Body, Client, Dialect, Server};
use crate::error::Error;
use crate::layers::keyed::reject::Reject;
use crate::protocol::{Judge, Plain, Rules, cast};

impl<W: Dialect> Reject for Client<W> {
    fn rejection<T: 'static, E: 'static>(rules: &Rules, error: Error) -> Option<Result<T, E>> {
        Plain::rejection(rules, W::explain(error, None))
    }
}

impl<W: Dialect> Reject for Server<W> {
    fn rejection<T: 'static, E: 'static>(rules: &Rules, error: Error) -> Option<Result<T, E>> {
        let Ok(response): Result<Response<Body>, Infallible> = Self::reject(rules, error);
        let response = cast(response);
        #[cfg(feature = "axum")]
        let response = response.or_else(|response| cast(response.map(axum::body::Body::new)));
        response.ok().map(Ok)
    }
}
