//! Why a command is sick, whose fault that is, and what to set.

use std::time::Duration;

use tokio::time::timeout;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{CircuitBreakerLayer, FallbackLayer, HedgeLayer, StandardLayer, TimeoutLayer};

use super::page::Page;
use super::scene::{HOSTILE, HOUR, QUIET, paused, scene};

const MS: Duration = Duration::from_millis(1);

#[test]
#[ignore = "needs chromium and chromedriver"]
fn card_and_timeline_give_the_rule_and_the_error_as_text_and_the_cause_sorts_first() {
    let (server, page) = scene();
    let (route, db) = (server.registry.command("a route"), server.registry.command("db"));
    let db = TimeoutLayer::new(&db, HOUR).layer(service_fn(|()| async { Err::<(), _>("connection refused") }));
    let handler = service_fn(move |()| {
        let query = db.clone().oneshot(());
        async { query.await.map_err(|_| HOSTILE) }
    });
    server.call(&mut CircuitBreakerLayer::new(&route).open_for(HOUR).layer(handler), 20);

    page.sees(".card h3", &["db", "a route"]);
    page.sees("#summary .badge", &["1 open", "1 failing"]);
    page.sees(".opened", &["Opened because 20 of 20 calls failed, and the threshold is 50%."]);
    page.finds(".card:first-child .error", ": connection refused");
    page.finds(".card:last-child .error", HOSTILE);
    page.sees(".blame", &["The trouble comes from db."]);
    let why = format!("Because 20 of 20 calls failed, and the threshold is 50%. Latest error: {HOSTILE}");
    page.sees("#timeline li:first-child .why", &[&why]);
    page.click(".card:last-child .blame button");
    page.sees(".card h3", &["db"]);
    assert_eq!(page.evaluate("document.images.length"), 0);
    assert_eq!(page.console(), QUIET);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn hung_dependency_is_sick_however_soon_its_callers_give_up() {
    let (server, page) = scene();
    for (name, answers, patience) in [("a soon", 5, 40), ("b late", 5, 900), ("c new", 0, 900), ("d hasty", 5, 1)] {
        let mock = Mock::new(Reply::hang()).script((0..answers).map(|_| Reply::ok(()).after(5 * MS)));
        let layer = StandardLayer::new(&server.registry.command(name), 10, 5_000 * MS);
        // The card must not depend on the circuit's opening.
        let mut service = layer.breaker(|breaker| breaker.min_calls(100)).layer(mock);
        paused(async {
            for call in 0..20 {
                let _ = timeout(if call < answers { HOUR } else { patience * MS }, service.call(())).await;
            }
        });
    }
    let (route, covered) = (server.registry.command("route"), server.registry.command("e covered"));
    let inner = FallbackLayer::value(&covered, ()).layer(Mock::new(Reply::hang()));
    paused(async { TimeoutLayer::new(&route, 50 * MS).layer(inner).oneshot(()).await.unwrap() });

    let card = |name, parts: &[&str]| {
        page.go(&format!("{}#filter={name}", server.url()));
        page.sees(".card :is(.badge, .reason, .impact, .warnings)", parts);
    };
    let warning = |rest| format!("Callers do not wait for the timeout of 5s: {rest}.");
    let (failing, some) = ("Closed · failing", "75% of callers give up waiting.");
    let reason = "75% of calls had no answer when the caller gave up, after up to 40 ms.";
    card("soon", &[failing, reason, some, &warning("15 gave up, all within 40ms")]);
    card("late", &[failing, "75% of calls timed out.", some, &warning("15 gave up, all within 900ms")]);
    let reason = "Every call had no answer when the caller gave up, after up to 900 ms.";
    card("new", &[failing, reason, "Every caller gives up waiting.", &warning("20 gave up, all within 900ms")]);
    let reason = "Every call had no answer when the caller gave up, after up to 45 ms.";
    card("covered", &["No breaker · failing", reason, "Every caller gets the fallback."]);
    // These left before any answer was due, which says nothing of the dependency.
    card("hasty", &["Closed · healthy"]);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn callers_are_counted_and_not_derived_from_attempts() {
    let (server, page) = scene();
    let (all, none) = (server.registry.command("all"), server.registry.command("none"));
    let cache = tower_hystrix::RequestCacheLayer::new(&all, |(): &()| Some(()));
    let catalog = cache.layer(StandardLayer::new(&all, 8, MS).layer(Mock::new(Reply::<()>::hang())));
    all.circuit().force_closed();
    let mock = Mock::new(Reply::hang());
    let mut hedged = HedgeLayer::new(&none).delay(8 * MS).layer(TimeoutLayer::new(&none, 10 * MS).layer(mock.clone()));
    paused(async {
        for _ in 0..8 {
            // The second caller shares the first one's timeout, as a cache hit.
            let both = async { tokio::join!(catalog.clone().oneshot(()), catalog.clone().oneshot(())) };
            assert!(matches!(tower_hystrix::RequestContext::new().scope(both).await, (Err(_), Err(_))));
            let _ = mock.script([Reply::hang(), Reply::ok(()).after(5 * MS)]);
            hedged.call(()).await.unwrap();
        }
    });
    page.sees(
        ".card :is(h3, .impact)",
        &["all", "Every caller gets an error.", "none", "Every caller gets an answer."],
    );
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn suggestions_and_settings_with_no_effect_are_shown() {
    let (server, page) = scene();
    let (users, route) = (server.registry.command("users"), server.registry.command("a route"));
    let inner = TimeoutLayer::new(&users, 2_000 * MS).layer(Mock::new(Reply::ok(()).after(80 * MS)));
    let mut service = TimeoutLayer::new(&route, 1_000 * MS).layer(inner);
    for _ in 0..13 {
        paused(async { futures::future::try_join_all([(); 8].map(|()| service.call(()))).await.unwrap() });
    }
    page.type_into("#filter", "users");
    page.sees(".warnings", &[r#"The timeout of 2s is longer than the 1s that "a route" allows around it."#]);
    page.sees(".advice summary", &["Suggested: timeout 170ms, limit 16"]);
    page.click(".advice summary");
    page.finds(".advice p", "peaked at 8 while the service was answering. A limit of 16 is twice that.");

    let ops = server.registry.source("ops");
    ops.set(Scope::command("usres"), Setting::BreakerForceOpen, true).unwrap();
    page.sees("#no-effect summary", &["1 setting is not fully in effect"]);
    page.click("#no-effect summary");
    page.finds("#no-effect li", r#"has no effect: nothing has this name yet; did you mean "users"?"#);
    ops.unset(Scope::command("usres"), Setting::BreakerForceOpen).unwrap();
    page.sees("#no-effect", &[]);

    {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("app.properties");
        std::fs::write(&file, "hystrix.command.users.circuitBreaker.forceOpn=true\n").unwrap();
        let watch = server.registry.watch_file(&file).unwrap();
        page.finds("#no-effect li", r#"forceOpn" has no effect"#);
        watch.stop();
    }
    assert_eq!(page.console(), QUIET);
}
