//! Races in the shared cache. The request cache uses the same code.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use shuttle::future::yield_now;
use tower::{Layer, Service, service_fn};

use super::{CallCounter, call, explore, race};
use crate::command::registry::Registry;
use crate::layers::cache::shared::CacheLayer;
use crate::outcome::Outcome;
use crate::testing::{assert_counts, assert_idle};

const TTL: Duration = Duration::from_mins(1);

#[test]
fn racing_duplicates_make_one_call() {
    explore(|| {
        let command = Registry::new().command("db");
        let service = CacheLayer::new(&command, TTL, |()| Some(())).layer(CallCounter::default().service());
        assert_eq!(race(3, move |_| call(service, ())), [Ok(1); 3]);
        assert_counts(&command, &[(Outcome::Success, 1), (Outcome::CacheHit, 2)]);
    });
}

#[test]
fn a_caller_that_leaves_at_any_moment_costs_the_others_at_most_one_more_call() {
    explore(|| {
        let (command, counter) = (Registry::new().command("db"), CallCounter::default());
        let mut service = CacheLayer::new(&command, TTL, |()| Some(())).layer(counter.service());
        race(3, move |index| match index {
            0 => drop(service.call(()).now_or_never()),
            _ => assert!(call(service, ()).is_ok()),
        });
        assert!(counter.calls() <= 2);
        assert_eq!(command.snapshot().lifetime.calls(), 3);
        assert_idle(&command);
    });
}

#[test]
fn a_call_that_follows_an_invalidation_never_gets_the_older_value() {
    explore(|| {
        let stored = Arc::new(AtomicU64::new(1));
        let read = stored.clone();
        let cache = CacheLayer::new(&Registry::new().command("db"), TTL, |()| Some(()));
        let service = cache.layer(service_fn(move |()| {
            let value = read.load(Relaxed);
            yield_now().map(move |()| Ok::<_, Infallible>(value))
        }));
        let racer = service.clone();
        race(3, move |index| {
            if index == 0 {
                stored.store(2, Relaxed);
                cache.invalidate(&());
            }
            assert!(call(racer, ()) == Ok(2) || index > 0);
        });
        assert_eq!(call(service, ()), Ok(2));
    });
}
