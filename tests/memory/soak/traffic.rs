use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::FutureExt;
use tokio::task::yield_now;
use tower::Service;
use tower_hystrix::{Panicked, RequestContext};

use super::MOMENT;
use super::chaos::MEDDLED;
use crate::support::stack::{Answer, Ending, Request, Stack};

const CALLS_IN_A_REQUEST: u64 = 8;

pub struct Target {
    pub stack: Stack,
    calls: AtomicU64,
}

impl Target {
    pub fn new(stack: Stack) -> Self {
        Self { stack, calls: AtomicU64::new(0) }
    }

    pub fn calls(&self) -> u64 {
        self.calls.load(Relaxed)
    }
}

fn request() -> Request {
    let ending = match fastrand::u8(..100) {
        0..15 => Ending::Fail,
        15..18 => Ending::NotFound,
        18 => Ending::Panic,
        _ => Ending::Answer,
    };
    let delay = match fastrand::u16(..1_000) {
        0..20 => 1,
        20..22 => 10,
        _ => 0,
    };
    Request::new(fastrand::bool().then(|| fastrand::u32(..12)), ending).after(delay * MOMENT)
}

fn assert_planned(panic: Option<&str>) {
    assert!(matches!(panic, Some(MEDDLED | "the mock was told to panic")), "an unplanned panic: {panic:?}");
}

async fn call_once(target: &Target) {
    let request = request();
    let key = request.key;
    target.calls.fetch_add(1, Relaxed);
    let call = target.stack.service.clone().call(request);
    let result = match fastrand::u8(..20) {
        0 => None,
        1 => call.now_or_never(),
        2 => tokio::select! { biased; result = call => Some(result), () = yield_now() => None },
        _ => Some(call.await),
    };
    match result {
        Some(Ok(Answer::Real(answered))) => assert_eq!(answered, key),
        Some(Err(error)) => {
            error.downcast_ref::<Panicked>().into_iter().for_each(|panic| assert_planned(Some(panic.message())));
        }
        Some(Ok(Answer::Fallback)) | None => {}
    }
}

/// One caller, which makes this many calls, a request at a time.
pub async fn call(targets: Arc<[Target]>, calls: u64) {
    for first in (0..calls).step_by(CALLS_IN_A_REQUEST as usize) {
        let (context, target) = (RequestContext::new(), &targets[fastrand::usize(..targets.len())]);
        for _ in first..calls.min(first + CALLS_IN_A_REQUEST) {
            let call = AssertUnwindSafe(context.scope(call_once(target))).catch_unwind();
            if let Err(panic) = tokio::time::timeout(60_000 * MOMENT, call).await.expect("a call never ends") {
                assert_planned(panic.downcast_ref().copied());
            }
        }
        yield_now().await;
    }
}
