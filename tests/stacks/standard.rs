//! `StandardLayer` is one service, and must act as its layers do when they are stacked by hand.

use std::time::Duration;

use futures::future::join_all;
use proptest::prelude::*;
use proptest::sample::select;
use tokio::time::{Instant, sleep, timeout};
use tower::{Layer, ServiceExt};
use tower_hystrix::testing::Mock;
use tower_hystrix::{
    CircuitBreakerLayer, Command, ErrorKind, FallbackLayer, Registry, SemaphoreLayer, StandardLayer, TimeoutLayer,
};

use crate::support::stack::{Answer, Boxed, Ending, Request, Trouble, config, on_paused_time};

const TIMEOUT: Duration = Duration::from_millis(300);
const MAX_WAIT: Duration = Duration::from_millis(450);

/// A call's start, the time that the service takes, how the service ends it, and how long its caller waits.
type Planned = (u64, u64, Ending, u64);

#[derive(Clone, Copy, Debug)]
struct Options {
    limit: usize,
    queue: usize,
    has_fallback: bool,
}

fn stack(command: &Command, options: Options, is_standard: bool) -> Boxed {
    let mock = Mock::<_, Answer, Trouble>::with_error_type(|request: &Request| request.reply.clone());
    let breaker = |breaker: CircuitBreakerLayer| breaker.min_calls(4).open_for(Duration::from_millis(700));
    let queue = |semaphore: SemaphoreLayer| semaphore.queue(options.queue, MAX_WAIT);
    let respond = |_| async { Ok(Answer::Fallback) };
    let standard = StandardLayer::new(command, options.limit, TIMEOUT).breaker(breaker).semaphore(queue);
    let by_hand = (
        breaker(CircuitBreakerLayer::new(command)),
        queue(SemaphoreLayer::new(command, options.limit)),
        TimeoutLayer::new(command, TIMEOUT),
    );
    match (is_standard, options.has_fallback) {
        (true, true) => Boxed::new(standard.fallback(respond).layer(mock)),
        (true, false) => Boxed::new(standard.layer(mock)),
        (false, true) => Boxed::new((FallbackLayer::new(command, respond), by_hand).layer(mock)),
        (false, false) => Boxed::new(by_hand.layer(mock)),
    }
}

/// What each caller got and when, and then the command's counts.
async fn play(options: Options, calls: &[Planned], is_standard: bool) -> String {
    let command = Registry::new().command("db");
    let (service, start) = (stack(&command, options, is_standard), Instant::now());
    let call = async |&(at, takes, ending, patience): &Planned| {
        sleep(Duration::from_millis(at)).await;
        let request = Request::new(None, ending).after(Duration::from_millis(takes));
        let result = timeout(Duration::from_millis(patience), service.clone().oneshot(request)).await;
        (result.map(|result| result.map_err(|error| error.kind())), start.elapsed())
    };
    let results = join_all(calls.iter().map(call)).await;
    let snapshot = command.snapshot();
    format!("{results:?} {:?} {:?} {:?} {}", snapshot.lifetime, snapshot.health, snapshot.circuit, snapshot.permits)
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn standard_layer_answers_and_counts_as_its_layers_do(
        (limit, queue, has_fallback) in (1..4_usize, 0..4_usize, any::<bool>()),
        calls in prop::collection::vec(
            (0..3_000_u64, 0..600_u64, select(&[Ending::Answer, Ending::Answer, Ending::Fail][..]), 1..1_500_u64),
            1..40,
        ),
    ) {
        let options = Options { limit, queue, has_fallback };
        on_paused_time(async { assert_eq!(play(options, &calls, true).await, play(options, &calls, false).await) });
    }
}

#[tokio::test(start_paused = true)]
async fn call_that_waited_in_the_queue_gets_its_whole_timeout() {
    let service = stack(&Registry::new().command("db"), Options { limit: 1, queue: 1, has_fallback: false }, true);
    let call =
        |millis| service.clone().oneshot(Request::new(None, Ending::Answer).after(Duration::from_millis(millis)));
    let start = Instant::now();
    let (first, second) = tokio::join!(call(200), call(1_000));
    assert!(first.is_ok());
    assert_eq!((second.unwrap_err().kind(), start.elapsed()), (ErrorKind::Timeout, Duration::from_millis(500)));
}

#[test]
#[should_panic = "the `StandardLayer` of \"db\" cannot use a layer of the command \"other\""]
fn layer_of_another_command_is_refused() {
    let registry = Registry::new();
    let other = TimeoutLayer::new(&registry.command("other"), TIMEOUT);
    let _ = StandardLayer::new(&registry.command("db"), 1, TIMEOUT).timeout(|_| other);
}

#[test]
fn layer_with_a_fallback_can_be_printed() {
    let layer = StandardLayer::new(&Registry::new().command("db"), 1, TIMEOUT).fallback(|_| async { Ok(()) });
    assert!(format!("{layer:?}").contains("\"db\""));
}
