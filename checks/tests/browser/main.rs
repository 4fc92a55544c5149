//! The dashboard's page in a real browser. `.ci/checks/browser` runs these.

mod callers;
mod chromium;
mod elsewhere;
mod firefox;
mod navigation;
mod page;
mod reasons;
mod restarts;
mod scene;
mod sentences;
mod timeline;

use std::time::Duration;

use self::page::{Page, until};
use self::scene::{HOSTILE, HOUR, QUIET, dashboard, scene};
use tower::{Layer, Service};
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{
    AdaptiveLimitLayer, CircuitBreakerLayer, Collapser, HedgeLayer, RateLimitLayer, RequestContext, RetryLayer,
    SemaphoreLayer, StandardLayer, ThreadPoolLayer,
};

#[test]
#[ignore = "needs chromium and chromedriver"]
fn circuit_with_a_hostile_name_is_seen_to_open_and_close() {
    let (server, page) = scene();
    let registry = &server.registry;
    page.finds("#no-commands", "No commands yet");

    let (sick, _idle) = (registry.command(HOSTILE).group(HOSTILE), server.guarded("(idle)"));
    let (mock, pool) = (Mock::new(Reply::ok(())), registry.thread_pool(HOSTILE).build().unwrap());
    let layer = StandardLayer::new(&sick, 8, HOUR).breaker(|breaker| breaker.open_for(HOUR)).thread_pool(&pool);
    let mut service = layer.fallback(|_| async { Ok(()) }).layer(mock.clone());
    server.call(&mut service, 10);
    server.call(&mut CircuitBreakerLayer::new(&registry.command("(healthy)")).layer(mock.clone()), 1);
    page.sees(".card h3", &["(healthy)", HOSTILE, "(idle)"]);
    page.sees(".card .badge", &["Closed · healthy", "Closed · healthy", "Closed · idle"]);

    mock.always(Reply::fail());
    server.call(&mut service, 15);
    page.sees(".card h3", &[HOSTILE, "(healthy)", "(idle)"]);
    page.finds(".card:first-child .badge", "Open · probe in ");
    page.sees(".card:first-child .legend li", &["failed 10", "short-circuited 5", "ok 10", "in 60 min"]);
    page.sees(".card:first-child :is(.reason, .impact)", &["50% of calls failed.", "60% of callers get the fallback."]);
    page.sees(".card:first-child [data-part=errors]", &["50%"]);
    page.finds(".card:first-child .facts", "fallback 60%");
    assert_eq!(page.evaluate("document.title"), format!("1 open · {HOSTILE}"));

    mock.always(Reply::ok(()));
    registry.source(HOSTILE).set(Scope::command(HOSTILE), Setting::BreakerOpenFor, Duration::from_nanos(1)).unwrap();
    server.call(&mut service, 1);
    page.sees(".card .badge", &["Closed · healthy", "Closed · healthy", "Closed · idle"]);
    page.sees("#timeline b", &[HOSTILE, HOSTILE, HOSTILE, "defaults", "Service started"]);
    page.finds("#timeline li:nth-child(1)", " closed");
    page.finds("#timeline li:nth-child(2)", &format!("from 3600s (code) to 1ns by {HOSTILE}"));
    page.finds("#timeline li:nth-child(3)", " opened");
    page.click(".card summary.overridden");
    page.sees("tr.overridden td", &["breaker.open_for", "1ns", &format!("override in {HOSTILE}")]);
    page.sees("h1, .pool h3", &[HOSTILE, HOSTILE]);

    page.resize(320, 640);
    assert_eq!(page.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    assert_eq!(page.evaluate("document.images.length"), 0);
    assert_eq!(page.console(), QUIET);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn limits_queues_retries_hedges_and_batches_are_shown() {
    let (server, page) = scene();
    let (registry, runtime) = (&server.registry, &server.runtime);
    let (command, fine) = (|name| registry.command(name), || Mock::new(Reply::ok(())));
    page.resize(1400, 1400);
    let _in_runtime = runtime.enter();

    let _running = AdaptiveLimitLayer::new(&command("adaptive")).layer(fine()).call(());
    page.finds(".gauge", "1 of 20 adaptive");
    page.finds(".reason", "1 call in flight");

    let mut queued = SemaphoreLayer::new(&command("queued"), 1).queue(2, HOUR).layer(Mock::new(Reply::<()>::hang()));
    let _waiting = [(); 3].map(|()| runtime.spawn(queued.call(())));
    page.finds(".gauge", "1 of 1 · 2 waiting");

    let computing = SemaphoreLayer::new(&registry.http_server("computing"), 10).layer(tower::service_fn(|_| async {
        std::thread::sleep(Duration::from_millis(5));
        std::io::Result::Ok(http::Response::new(String::new()))
    }));
    for _ in 0..5 {
        let calls = [(); 4].map(|()| computing.clone().call(http::Request::new(String::new())));
        runtime.block_on(futures::future::join_all(calls));
    }
    page.finds(".facts", "p99 wait to be polled");

    server.call(&mut RateLimitLayer::new(&command("rated"), 2, HOUR).layer(fine()), 5);
    page.finds(".reason", "3 of 5 calls hit the rate limit.");
    page.finds(".impact", "60% of callers get an error.");
    page.finds(".facts", "rate limit 2 per 3600s");

    server.call(&mut RetryLayer::new(&command("retried")).layer(fine().script([Reply::fail(), Reply::fail()])), 1);
    page.finds(".facts", "retries 2");
    page.finds(".impact", "Every caller gets an answer.");

    let hedge = HedgeLayer::new(&command("hedged")).delay(Duration::from_millis(1));
    server.call(&mut hedge.layer(fine().script([Reply::hang()])), 1);
    page.finds(".facts", "hedges 1");

    let many = Mock::new(Reply::ok([(1, ()), (2, ()), (3, ())]));
    let mut one = Collapser::new(&command("batched"), many).window(HOUR).max_batch(3);
    let three = async { tokio::try_join!(one.call(1), one.call(2), one.call(3)) };
    runtime.block_on(RequestContext::new().scope(three)).unwrap();
    page.finds(".facts", "batch size 3, max 3");

    let pool = registry.thread_pool("db").threads(1).build().unwrap();
    let mut pooled = ThreadPoolLayer::new(&command("pooled"), &pool).layer(Mock::new(Reply::<()>::hang()));
    let _holds_the_thread = pooled.call(());
    server.call(&mut pooled, 1);
    page.sees(".pool .badge, .pool [data-part=threads]", &["Rejecting", "1 of 1"]);
    page.finds(".reason", "Every call found pool db full.");
    assert_eq!(page.console(), QUIET);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn five_thousand_commands_are_drawn_only_near_the_screen_and_can_be_filtered_and_paused() {
    let (server, page) = scene();
    let commands: Vec<_> = (0..5_000).map(|index| server.guarded(&format!("command {index}"))).collect();
    commands[377].circuit().force_open();
    server.replace(dashboard(&server.registry).period(Duration::from_secs(1)));
    page.sees("#summary .badge", &["1 open", "4999 idle"]);
    page.sees(".card:nth-child(-n + 3) h3", &["command 377", "command 0", "command 1"]);
    let drawn = || page.evaluate("document.querySelectorAll('.gauge [data-part=load]:not(:empty)').length");
    until("a screenful of cards", drawn, |drawn| (1..100).contains(&drawn.as_u64().unwrap()));
    page.evaluate("document.querySelector('.card:last-child').scrollIntoView()");
    page.sees(".card:last-child [data-part=load]", &["0, no limit"]);
    page.evaluate("scrollTo(0, 0)");

    page.click("#summary [data-state=idle]");
    page.sees(".card:first-child h3", &["command 0"]);
    page.click("#summary [data-state=idle]");
    page.type_into("#filter", "OPEN");
    page.sees(".card h3", &["command 377"]);
    let background = || page.evaluate("getComputedStyle(document.body).backgroundColor");
    let before = background();
    page.click("#theme");
    let after = background();
    assert_ne!(before, after);
    page.reload();
    page.sees(".card h3", &["command 377"]);
    assert_eq!(background(), after);

    page.click("#pause");
    commands[377].circuit().lift_force();
    page.let_updates_pass(2);
    page.sees("#connection, .card .badge", &["Paused", "Forced open"]);
    page.click("#pause");
    page.sees("#connection, #no-match", &["Live", "No command matches the filter."]);
    assert_eq!(page.console(), QUIET);
}
