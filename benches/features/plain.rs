//! The two interfaces of a plain command: a service, and a guard.

use std::collections::HashMap;
use std::fmt;
use std::future::ready;

use futures::FutureExt;
use futures::future::try_join_all;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::guard::Runner;
use tower_hystrix::{Collapser, Command, Guard, Registry, RequestContext};

use crate::cell::{self, Calls, Case, Cell, Conduct};

/// Answers with the request.
pub async fn echo(conduct: Conduct, id: u64) -> Result<u64, fmt::Error> {
    if conduct.attempt(id).await { Ok(id) } else { Err(fmt::Error) }
}

/// A plain command, over a service that suspends once or answers at once.
#[derive(Clone, Copy)]
pub struct Plain {
    pub suspends: bool,
}

#[allow(clippy::unused_self, reason = "`matrix` calls the same methods on every interface")]
impl Plain {
    pub fn command(self, registry: &Registry) -> Command {
        registry.command("bench")
    }

    pub fn key(self) -> fn(&u64) -> Option<u64> {
        |id| Some(*id)
    }

    pub fn fallback(self) -> fn() -> u64 {
        || u64::MAX
    }

    pub fn service(
        self,
        case: Case,
    ) -> impl Service<u64, Response = u64, Error = fmt::Error, Future: Send> + Copy + Send + Sync + 'static {
        let conduct = Conduct::new(case, self.suspends);
        service_fn(move |id| echo(conduct, id))
    }

    pub fn calls<S>(self, case: Case, stack: S) -> Calls
    where
        S: Service<u64, Response = u64, Future: Send> + Clone + Send + Sync + 'static,
    {
        cell::calls(case, move |id| {
            stack.clone().oneshot(id).map(move |result| result.is_ok_and(|answer| answer == id))
        })
    }

    /// Each request asks for `keys` keys at once, which make one batch.
    pub fn collapser(self, feature: &'static str, keys: u64) -> Cell {
        let batch =
            |ids: Vec<u64>| ready(Ok::<HashMap<_, _>, fmt::Error>(ids.into_iter().map(|id| (id, id)).collect()));
        let mut cell = Cell::new(feature, Case::Uncounted, |registry| {
            let collapser = Collapser::new(&self.command(registry), service_fn(batch)).max_batch(keys as usize);
            cell::calls(Case::Uncounted, move |id| {
                let all = try_join_all((id..id + keys).map(|key| collapser.clone().oneshot(key)));
                let is_right = move |answers: Vec<u64>| answers.into_iter().eq(id..id + keys);
                RequestContext::new().scope(all).map(move |answers| answers.is_ok_and(is_right))
            })
        });
        cell.fan_out = keys;
        cell
    }
}

/// `run` puts the future of [`echo`] through the guard.
pub fn guarded<L, F, E>(
    case: Case,
    layer: L,
    run: impl Fn(&Guard<L>, Conduct, u64) -> F + Send + Sync + 'static,
) -> Calls
where
    L: Layer<Runner, Service: Clone + Send + Sync> + 'static,
    F: Future<Output = Result<u64, E>> + Send,
{
    let (guard, conduct) = (Guard::new(layer), Conduct::new(case, false));
    cell::calls(case, move |id| run(&guard, conduct, id).map(move |result| result.is_ok_and(|answer| answer == id)))
}
