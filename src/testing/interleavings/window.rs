use std::convert::Infallible;
use std::time::Duration;

use tower::{Layer, service_fn};

use super::{advance, call, explore, race};
use crate::command::registry::Registry;
use crate::layers::circuit_breaker::CircuitBreakerLayer;

const WINDOW: Duration = Duration::from_secs(10);

#[test]
fn calls_that_race_to_rotate_the_window_are_each_counted_once() {
    explore(|| {
        let command = Registry::new().command("db").window(WINDOW);
        let service = CircuitBreakerLayer::new(&command).layer(service_fn(async |()| Ok::<_, Infallible>(())));
        call(service.clone(), ()).unwrap();
        advance(WINDOW);

        let reader = command.clone();
        race(4, move |index| {
            if index == 0 {
                let now = reader.snapshot();
                assert!(now.rolling.calls() < now.lifetime.calls() && now.in_flight <= 3, "{now:?}");
            } else {
                advance(WINDOW / 4);
                call(service, ()).unwrap();
            }
        });
        let now = command.snapshot();
        assert_eq!((now.lifetime.calls(), now.rolling.calls(), now.health.calls, now.latency.count()), (4, 3, 3, 3));
        advance(WINDOW);
        assert_eq!(command.snapshot().rolling.calls(), 0);
    });
}
