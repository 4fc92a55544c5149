//! A service that stops, and comes back.

use std::time::Instant;

use tower::Layer;
use tower_hystrix::CircuitBreakerLayer;
use tower_hystrix::testing::{Mock, Reply};

use super::page::{Page, until};
use super::scene::{HOSTILE, HOUR, dashboard, registry, scene};

#[test]
#[ignore = "needs chromium and chromedriver"]
fn lost_stream_is_announced_and_the_page_follows_a_restart() {
    let (server, page) = scene();
    server.guarded("before").circuit().force_open();
    page.sees("#connection, .card h3, #timeline b", &["Live", "before", "before", "defaults", "Service started"]);

    server.dashboard.borrow().close();
    page.finds("#lost", "These figures are from");
    page.finds("#lost", "The stream was refused");
    page.sees("#connection, .card h3", &["Offline", "before"]);

    let restarted = registry();
    let _ = restarted.command("after");
    server.replace(dashboard(&restarted));
    page.sees("#connection, #lost, .card h3, #timeline b", &["Live", "after", "defaults", "Service started"]);
    let console = page.console();
    assert!(!console.is_empty() && console.iter().all(|entry| entry.contains("status of 503")), "{console:?}");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
#[expect(clippy::disallowed_methods, reason = "the page's rates are by the real clock")]
fn rates_after_a_restart_are_over_the_time_since_and_the_chart_marks_it() {
    let (server, page) = scene();
    let fine = || Mock::new(Reply::ok(()));
    server.call(&mut CircuitBreakerLayer::new(&server.registry.command("users")).layer(fine()), 5);
    page.finds(".legend", "ok 5");

    // More calls than before, so that no count falls, and one frame only, so that its rate stays.
    let began = Instant::now();
    let restarted = registry();
    server.call(&mut CircuitBreakerLayer::new(&restarted.command("users")).layer(fine()), 900);
    let least_uptime = began.elapsed();
    server.replace(dashboard(&restarted).period(HOUR));
    page.finds(".legend", "ok 900");

    let rate: f64 = page.texts("[data-part=rate]")[0].replace(',', "").replace('K', "e3").parse().unwrap();
    let [least, most] = [began.elapsed(), least_uptime].map(|uptime| 900.0 / uptime.as_secs_f64());
    assert!((least * 0.9..most * 1.1).contains(&rate), "{rate} is not from {least} to {most}");
    let started = page.texts("#timeline [data-state=started] time").remove(0);
    page.finds(".axis", &format!("started {started}"));
    page.has("document.querySelector('.chart .start').getTotalLength()", 56);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn paused_page_dates_the_figures_that_it_shows_and_its_title_follows_the_connection() {
    let (server, page) = scene();
    page.sees("#connection", &["Live"]);
    page.click("#pause");
    let now = || page.evaluate("new Date().toLocaleTimeString('en-GB')").as_str().unwrap().to_owned();
    let paused_by = now();
    until("the next second", now, |now| *now != paused_by);
    page.let_updates_pass(2);

    server.dashboard.borrow().close();
    page.has("document.title", format!("Offline · {HOSTILE}"));
    let banner = page.texts("#lost").remove(0);
    let dated = &banner.split_once("are from ").unwrap().1[..8];
    // Times of day compare as text, unless midnight came between.
    assert!(*dated <= *paused_by || paused_by.starts_with("00:00"), "{banner}");

    server.replace(dashboard(&server.registry).title(HOSTILE));
    page.has("document.title", format!("Paused · {HOSTILE}"));
    page.sees("#connection, #lost", &["Paused"]);
    page.click("#pause");
    page.has("document.title", HOSTILE);
}
