//! The circuit breaker: when it opens, how it recovers, and how it is steered.

mod opening;
mod recovery;
mod steering;

use std::time::Duration;

use tower::{Layer, Service, ServiceExt};
use tower_hystrix::circuit_breaker::CircuitBreaker;
use tower_hystrix::testing::{Mock, MockError, Reply};
use tower_hystrix::{CircuitBreakerLayer, CircuitState, Command, Error, ErrorKind, Registry, UseFallback, Verdict};

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const OPEN_FOR: Duration = Duration::from_secs(5);
const LEASE: Duration = Duration::from_secs(5);

/// A request says what the service does with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Do {
    Succeed,
    SucceedAfter(Duration),
    Fail,
    FailAfter(Duration),
    Refuse,
    AskForFallback,
    Hang,
    Panic,
}

type Obedient = Mock<Do, (), std::io::Error>;

fn obedient() -> Obedient {
    use std::io::{Error, ErrorKind};
    Mock::with_error_type(|request| match *request {
        Do::Succeed => Reply::ok(()),
        Do::SucceedAfter(delay) => Reply::ok(()).after(delay),
        Do::Fail => Reply::err(Error::other(MockError)),
        Do::FailAfter(delay) => Reply::err(Error::other(MockError)).after(delay),
        Do::Refuse => Reply::err(ErrorKind::InvalidInput.into()),
        Do::AskForFallback => Reply::err(Error::new(ErrorKind::Unsupported, UseFallback)),
        Do::Hang => Reply::hang(),
        Do::Panic => Reply::panic(),
    })
}

fn command_in(registry: &Registry) -> Command {
    registry.command("users").classify_errors(|error: &std::io::Error| match error.kind() {
        std::io::ErrorKind::InvalidInput => Verdict::BadRequest,
        std::io::ErrorKind::Unsupported => Verdict::FallbackRequested,
        _ => Verdict::Failure,
    })
}

fn command() -> Command {
    command_in(&Registry::new())
}

fn breaker(configure: impl FnOnce(CircuitBreakerLayer) -> CircuitBreakerLayer) -> (Command, CircuitBreaker<Obedient>) {
    let command = command();
    let service = configure(CircuitBreakerLayer::new(&command)).layer(obedient());
    (command, service)
}

async fn ask<S: Service<Do, Error = Error> + Clone>(service: &S, request: Do) -> Option<Error> {
    service.clone().oneshot(request).await.err()
}

async fn is_short_circuited<S: Service<Do, Error = Error> + Clone>(service: &S) -> bool {
    ask(service, Do::Succeed).await.is_some_and(|error| error.kind() == ErrorKind::CircuitOpen)
}

async fn repeat<S: Service<Do, Error = Error> + Clone>(service: &S, request: Do, times: usize) {
    for _ in 0..times {
        ask(service, request).await;
    }
}

/// Opens the circuit and waits until the next call is its probe.
async fn await_probe(command: &Command) {
    command.circuit().trip();
    tokio::time::advance(OPEN_FOR).await;
}

fn state(command: &Command) -> CircuitState {
    command.circuit().state()
}
