//! Carries a request's context, a thread-local and a task-local to a pool, a fallback and a spawned task.
//!
//! `cargo run --example carry`

use std::cell::Cell;
use std::time::Duration;

use tower::{BoxError, ServiceBuilder, ServiceExt};
use tower_hystrix::{Registry, RequestContext, StandardLayer, ThreadPoolLayer, blocking_fn};

/// A value in the request's context, which needs no hook.
#[derive(Clone, Copy)]
struct Tenant(&'static str);

// A logging library for blocking code might read the thread-local, and async code the task-local.
thread_local!(static TRACE_ID: Cell<Option<u32>> = const { Cell::new(None) });
tokio::task_local!(static LOCALE: &'static str);

/// Sets the trace id, and restores the old id when dropped, even in a panic.
struct Traced(Option<u32>);

impl Traced {
    fn enter(id: Option<u32>) -> Self {
        Self(TRACE_ID.replace(id))
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        TRACE_ID.set(self.0);
    }
}

fn surroundings() -> String {
    let tenant = RequestContext::current().and_then(|context| context.get()).map(|Tenant(name)| name);
    let thread = std::thread::current();
    let (thread, trace, locale) = (thread.name().unwrap_or_default(), TRACE_ID.get(), LOCALE.try_get().ok());
    format!("thread {thread:<4}  tenant {tenant:?}, trace {trace:?}, locale {locale:?}")
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let registry = Registry::new();
    let reports = registry.command("reports");
    let pool = registry.thread_pool("db").threads(1).build()?;

    // The first closure of each pair runs in the caller, and the second on the pool, around the job.
    let offload = ThreadPoolLayer::new(&reports, &pool)
        .carry(
            || TRACE_ID.get(),
            |id, job| {
                let _traced = Traced::enter(*id);
                job();
            },
        )
        .carry(
            || LOCALE.try_get().ok(),
            |locale, job| match locale {
                Some(locale) => LOCALE.sync_scope(locale, job),
                None => job(),
            },
        );
    let service = ServiceBuilder::new()
        .layer(StandardLayer::new(&reports, 8, Duration::from_secs(5)).fallback(|_| async { Ok(surroundings()) }))
        .layer(offload)
        .service(blocking_fn(|works: bool| if works { Ok(surroundings()) } else { Err("the database is down") }));

    let request = RequestContext::new();
    request.insert(Tenant("acme"));
    let handler = async {
        println!("job:       {}", service.clone().oneshot(true).await?);
        // A fallback runs in the caller's own task, so it sees all of the caller's values.
        println!("fallback:  {}", service.clone().oneshot(false).await?);
        // A task gets the context from `carry`. A task-local of your own needs its own `scope`.
        let task = RequestContext::carry(LOCALE.scope(LOCALE.get(), async { surroundings() }));
        println!("task:      {}", tokio::spawn(task).await?);
        Ok::<_, BoxError>(())
    };
    // One thread serves one request here. If tasks share threads, use a task-local instead.
    let traced = Traced::enter(Some(42));
    LOCALE.scope("nl", request.scope(handler)).await?;
    drop(traced);

    println!("next job:  {}", service.oneshot(true).await?);
    println!("log:       {}", request.log());
    Ok(())
}
