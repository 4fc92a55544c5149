//! What a card says of settings is what calls really met.

use std::time::Duration;

use tower::{Layer, Service, ServiceExt};
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{SemaphoreLayer, TimeoutLayer};

use super::page::Page;
use super::scene::{paused, scene};

#[test]
#[ignore = "needs chromium and chromedriver"]
fn opening_a_circuit_that_no_call_passes_through_is_said_to_have_no_effect() {
    let (server, page) = scene();
    let (users, ops) = (server.registry.command("users"), server.registry.source("ops"));
    ops.set(Scope::command("users"), Setting::BreakerForceOpen, true).unwrap();
    server.call(&mut SemaphoreLayer::new(&users, 1).layer(Mock::new(Reply::ok(()))), 3);
    let said = "#summary .badge, .card :is(.badge, .notice, .reason)";
    page.sees(
        said,
        &["1 healthy", "No breaker · healthy", "Forcing it open has no effect: this command has no circuit breaker."],
    );
    page.finds("#timeline", "users forced openno effect");

    server.guarded("users");
    page.sees(said, &["1 open", "Forced open", "Held open by hand or by a setting."]);
    ops.set(Scope::command("users"), Setting::BreakerEnabled, false).unwrap();
    page.sees(
        said,
        &["1 healthy", "Closed · healthy", "Forcing it open has no effect: its circuit breaker is switched off."],
    );
}

fn time_out(layer: &impl Layer<Mock<(), ()>, Service: Service<()>>) {
    assert!(paused(layer.layer(Mock::new(Reply::hang())).oneshot(())).is_err());
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn timeouts_are_given_with_the_value_that_fired() {
    let (server, page) = scene();
    let (ops, ms) = (server.registry.source("ops"), Duration::from_millis);
    let layer = |name| TimeoutLayer::new(&server.registry.command(name).group(name), ms(500));
    let (undone, both, shortened) = (layer("a undone"), layer("b both"), layer("c shortened later"));

    ops.set(Scope::command("a undone"), Setting::TimeoutDuration, ms(20)).unwrap();
    time_out(&undone);
    ops.unset(Scope::command("a undone"), Setting::TimeoutDuration).unwrap();

    time_out(&both);
    ops.set(Scope::group("b both"), Setting::TimeoutDuration, ms(20)).unwrap();
    time_out(&both);
    ops.unset(Scope::group("b both"), Setting::TimeoutDuration).unwrap();

    ops.set(Scope::command("c shortened later"), Setting::TimeoutDuration, ms(300)).unwrap();
    time_out(&shortened);
    ops.set(Scope::command("c shortened later"), Setting::TimeoutDuration, ms(20)).unwrap();

    time_out(&TimeoutLayer::per_request(&server.registry.command("d per request"), |(): &()| ms(5_000)));

    // Also on a page that saw none of this happen.
    page.reload();
    let reasons = [" after 20ms", " after 20ms to 500ms", " after 300ms", " after 5s"]
        .map(|after| format!("Every call timed out{after}."));
    page.sees(".reason", &reasons.each_ref().map(String::as_str));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn limit_that_was_changed_since_is_not_blamed() {
    let (server, page) = scene();
    let mut service = SemaphoreLayer::new(&server.registry.command("users"), 1).layer(Mock::new(Reply::<()>::hang()));
    let _in_runtime = server.runtime.enter();
    let _holds_the_permit = service.call(());
    server.call(&mut service, 1);
    page.sees(".reason", &["Every call hit the limit of 1 at once."]);
    server.registry.source("ops").set(Scope::command("users"), Setting::SemaphoreLimit, 50).unwrap();
    page.sees(".reason", &["Every call hit the limit."]);
}
