use std::fmt;
use std::hash::Hash;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use tokio::sync::oneshot;

use super::queue::KeyReply;
use super::{Collapser, NoAnswer};
use crate::command::Command;
use crate::context::RequestContext;
use crate::error::Error;

/// The future of [`Collapser`]. Dropping it takes its caller out of the batch.
#[must_use = "futures do nothing unless polled"]
pub struct ResponseFuture<K, V> {
    pub(super) command: Command,
    pub(super) state: JoinState<K, V>,
}

pub(super) enum JoinState<K, V> {
    /// The call joins a batch at its first poll. In `context.scope(service.call(key))` there is no context yet during
    /// `call`, and there may be no runtime either.
    Deferred(Option<Box<(Collapser<K, V>, K)>>),
    Joined(oneshot::Receiver<KeyReply<V>>),
}

impl<K: Hash + Eq + Clone + Send + 'static, V: Clone + Send + 'static> Future for ResponseFuture<K, V> {
    type Output = Result<V, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let reply = loop {
            match &mut self.state {
                JoinState::Joined(reply) => break ready!(reply.poll_unpin(cx)),
                JoinState::Deferred(call) => {
                    let (collapser, key) = *call.take().expect("a collapsed call was polled after a panic");
                    self.state = JoinState::Joined(collapser.join(key));
                }
            }
        };
        let Ok(KeyReply { answer, context }) = reply else {
            return Poll::Ready(Err(NoAnswer::BatchLost.into_error(&self.command)));
        };
        if let Some(batch) = context {
            RequestContext::with_current(|own| own.copy_log_of(&batch));
        }
        Poll::Ready(answer)
    }
}

impl<K, V> fmt::Debug for ResponseFuture<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").field("command", &self.command).finish_non_exhaustive()
    }
}
