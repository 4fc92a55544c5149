//! A replica as tower's balancer sees it. It is unready while it is ejected, and its load is its calls in flight.
//!
//! A candidate's response is only its index, so that the real call is made after the balancer's lock is released.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::FutureExt;
use tower::Service;
use tower::balance::p2c::Balance;
use tower::discover::ServiceList;
use tower::load::Load;

use super::replica::Replica;
use crate::runtime::sync::Mutex;

/// A replica's bit in a bit set. With over 64 replicas some share a bit, so a retry avoids a few that it has not tried.
pub(super) fn bit(index: usize) -> u64 {
    1 << (index % 64)
}

#[derive(Default)]
struct Choice {
    avoided: u64,
    /// The candidates that were unready for the last choice.
    unready: Vec<Waker>,
}

struct Candidate {
    index: usize,
    replica: Arc<Replica>,
    choice: Arc<Mutex<Choice>>,
}

impl Service<()> for Candidate {
    type Response = usize;
    type Error = Infallible;
    type Future = Ready<Result<usize, Infallible>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        let is_avoided = self.choice.lock().avoided & bit(self.index) != 0;
        if !is_avoided && self.replica.is_available() {
            return Poll::Ready(Ok(()));
        }
        self.choice.lock().unready.push(cx.waker().clone());
        Poll::Pending
    }

    fn call(&mut self, (): ()) -> Self::Future {
        ready(Ok(self.index))
    }
}

impl Load for Candidate {
    type Metric = u64;

    fn load(&self) -> u64 {
        self.replica.command.in_flight.get()
    }
}

pub(super) struct Candidates {
    balance: Balance<ServiceList<Vec<Candidate>>, ()>,
    choice: Arc<Mutex<Choice>>,
}

impl Candidates {
    pub(super) fn new<'a>(replicas: impl IntoIterator<Item = (usize, &'a Arc<Replica>)>) -> Self {
        let choice = Arc::<Mutex<Choice>>::default();
        let candidate = |(index, replica): (_, &Arc<Replica>)| Candidate {
            index,
            replica: replica.clone(),
            choice: choice.clone(),
        };
        Self {
            balance: Balance::new(ServiceList::new::<()>(replicas.into_iter().map(candidate).collect::<Vec<_>>())),
            choice,
        }
    }

    /// The index of an available replica whose [`bit`] is not in `avoided`.
    pub(super) fn choose(&mut self, avoided: u64) -> Option<usize> {
        // Each choice polls the unready candidates again, so no timer or task is needed to bring a replica back.
        let last = std::mem::replace(&mut *self.choice.lock(), Choice { avoided, unready: Vec::new() });
        last.unready.into_iter().for_each(Waker::wake);
        let Poll::Ready(Ok(())) = self.balance.poll_ready(&mut Context::from_waker(Waker::noop())) else { return None };
        self.balance.call(()).now_or_never()?.ok()
    }
}
