use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tokio::task::futures::TaskLocalFuture;

use super::deadline::{self, Deadline};
use super::{CURRENT, RequestContext};

pin_project! {
    /// A future that runs in a [`RequestContext`].
    #[must_use = "futures do nothing unless polled"]
    pub struct Scoped<F> {
        #[pin]
        future: TaskLocalFuture<Option<RequestContext>, F>,
        deadline: Option<Deadline>,
    }
}

impl<F: Future> Scoped<F> {
    pub(super) fn new(context: Option<RequestContext>, deadline: Option<Deadline>, future: F) -> Self {
        Self { future: CURRENT.scope(context, future), deadline }
    }
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        // If the carried deadline equals the enclosing one, the carried one wins. This future may later move to
        // another task, where the enclosing timeout would no longer enforce it.
        let _deadline = this.deadline.map(deadline::enter_nearer);
        this.future.poll(cx)
    }
}

impl<F> fmt::Debug for Scoped<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scoped").finish_non_exhaustive()
    }
}
