//! Carries the tracing span, and whatever the user's hooks capture, from the caller's thread to the pool's.

use std::sync::Arc;

use tracing::{Dispatch, Span, dispatcher};

/// Restores a captured value, and runs its argument while the value is set.
type Restore = Box<dyn FnMut(&mut dyn FnMut()) + Send>;

pub(super) type Hook = Arc<dyn Fn() -> Restore + Send + Sync>;

pub(super) fn hook<T: Send + 'static>(
    capture: impl Fn() -> T + Send + Sync + 'static,
    restore: impl Fn(&T, &mut dyn FnMut()) + Send + Sync + 'static,
) -> Hook {
    let restore = Arc::new(restore);
    Arc::new(move || {
        let (captured, restore) = (capture(), restore.clone());
        Box::new(move |run| restore(&captured, run))
    })
}

pub(super) struct Captured {
    /// The subscriber is captured too, because it may be set for the caller's thread only.
    tracing: Option<(Dispatch, Span)>,
    hooks: Vec<Restore>,
}

impl Captured {
    pub(super) fn capture(hooks: &[Hook]) -> Self {
        let tracing = dispatcher::has_been_set().then(|| (dispatcher::get_default(Dispatch::clone), Span::current()));
        Self { tracing, hooks: hooks.iter().map(|capture| capture()).collect() }
    }

    pub(super) fn restore<R>(&mut self, run: impl FnOnce() -> R) -> R {
        let _tracing = self.tracing.as_ref().map(|(dispatch, span)| {
            let subscriber = dispatcher::set_default(dispatch);
            (span.enter(), subscriber)
        });
        let (mut run, mut result) = (Some(run), None);
        nest(&mut self.hooks, &mut || {
            if let Some(run) = run.take() {
                result = Some(run());
            }
        });
        result.expect("the `restore` given to `ThreadPoolLayer::carry` must run its second argument")
    }
}

fn nest(hooks: &mut [Restore], run: &mut dyn FnMut()) {
    match hooks {
        [] => run(),
        [outer, inner @ ..] => outer(&mut || nest(inner, run)),
    }
}
