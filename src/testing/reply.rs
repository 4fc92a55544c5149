use std::fmt;
use std::time::Duration;

use super::Gate;

/// What a [`Mock`](super::Mock) does with one request.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reply<T, E = MockError> {
    gate: Option<Gate>,
    delay: Duration,
    ending: Ending<T, E>,
}

#[derive(Clone, Debug)]
enum Ending<T, E> {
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
    /// Answers.
    pub fn ok(response: T) -> Self {
        Self::ending(Ending::Answer(Ok(response)))
    }

    /// Fails with an error of your own. See [`Mock::with_error_type`](super::Mock::with_error_type).
    pub fn err(error: E) -> Self {
        Self::ending(Ending::Answer(Err(error)))
    }

    /// Never answers.
    pub fn hang() -> Self {
        Self::ending(Ending::Hang)
    }

    /// Panics in the call's future, with the message `the mock was told to panic`, and prints nothing.
    pub fn panic() -> Self {
        Self::ending(Ending::Panic)
    }

    /// First waits this long on tokio's clock. With a gate, the time starts once that is passed.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// First waits at the gate.
    pub fn behind(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }

    fn ending(ending: Ending<T, E>) -> Self {
        Self { gate: None, delay: Duration::ZERO, ending }
    }

    pub(super) async fn play(self) -> Result<T, E> {
        if let Some(gate) = self.gate {
            gate.pass().await;
        }
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        match self.ending {
            Ending::Answer(answer) => answer,
            Ending::Hang => std::future::pending().await,
            Ending::Panic => std::panic::resume_unwind(Box::new("the mock was told to panic")),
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
