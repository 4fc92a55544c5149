use std::fmt;
use std::time::Duration;

use super::Gate;

/// What a [`Mock`](super::Mock) does with one request.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reply<T, E = MockError> {
    gate: Option<Gate>,
    delay: Duration,
    behaviour: Behaviour<T, E>,
}

#[derive(Clone, Debug)]
enum Behaviour<T, E> {
    Answer(Result<T, E>),
    Hang,
    Panic,
}

impl<T> Reply<T> {
    /// Fails with a [`MockError`].
    pub fn fail() -> Self {
        Self::err(MockError)
    }
}

impl<T, E> Reply<T, E> {
    /// Succeeds with this response.
    pub fn ok(response: T) -> Self {
        Self::with_behaviour(Behaviour::Answer(Ok(response)))
    }

    /// Fails with an error of your own. See [`Mock::with_error_type`](super::Mock::with_error_type).
    pub fn err(error: E) -> Self {
        Self::with_behaviour(Behaviour::Answer(Err(error)))
    }

    /// Never answers.
    pub fn hang() -> Self {
        Self::with_behaviour(Behaviour::Hang)
    }

    /// Panics in the call's future, with the message `the mock was told to panic`, and prints nothing.
    pub fn panic() -> Self {
        Self::with_behaviour(Behaviour::Panic)
    }

    /// Waits this long on tokio's clock before replying. If there is also a gate, the wait starts after the gate.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Waits at the gate before replying.
    pub fn behind(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }

    fn with_behaviour(behaviour: Behaviour<T, E>) -> Self {
        Self { gate: None, delay: Duration::ZERO, behaviour }
    }

    pub(super) async fn run(self) -> Result<T, E> {
        if let Some(gate) = self.gate {
            gate.pass().await;
        }
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        match self.behaviour {
            Behaviour::Answer(answer) => answer,
            Behaviour::Hang => std::future::pending().await,
            Behaviour::Panic => std::panic::resume_unwind(Box::new("the mock was told to panic")),
        }
    }
}

/// The error of [`Reply::fail`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MockError;

impl fmt::Display for MockError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the mock was told to fail")
    }
}

impl std::error::Error for MockError {}
