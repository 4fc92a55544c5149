//! Outages and refused settings.

use std::time::Duration;

use tower::Layer;
use tower_hystrix::CircuitBreakerLayer;
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{Mock, Reply};

use super::page::Page;
use super::scene::{QUIET, scene};

#[test]
#[ignore = "needs chromium and chromedriver"]
fn start_length_and_cause_of_a_long_and_wide_outage_are_kept() {
    let (server, page) = scene();
    let (registry, mock) = (&server.registry, Mock::new(Reply::fail()));
    let instantly = Duration::from_nanos(1);
    registry.source("deploy").set(Scope::Defaults, Setting::BreakerOpenFor, instantly).unwrap();
    let mut services: Vec<_> = (0..31)
        .map(|index| CircuitBreakerLayer::new(&registry.command(&format!("host {index}"))).layer(mock.clone()))
        .collect();
    // Twenty calls open each circuit, and the rest are probes.
    for service in &mut services {
        server.call(service, 20 + 72);
    }
    page.finds("#timeline li:nth-child(31)", "host 0 opened72 failed probes, the last at ");

    mock.always(Reply::ok(()));
    for service in &mut services {
        server.call(service, 1);
    }
    page.reload();
    page.sees("#older", &["Show 15 older"]);
    page.click("#older");
    page.finds("#timeline li:nth-child(62)", "host 0 opened72 failed probes");
    page.finds("#timeline li:nth-child(63)", "defaults breaker.open_forset to 1ns by deploy");
    page.finds("#timeline li:nth-child(31)", "host 0 closedafter ");
    assert_eq!(page.console(), QUIET);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn refused_file_has_a_banner_under_any_filter_until_it_is_mended() {
    let (server, page) = scene();
    let (_users, folder) = (server.guarded("users"), tempfile::tempdir().unwrap());
    let file = folder.path().join("hystrix.toml");
    let save = |probes: &str| std::fs::write(&file, format!("[command.users]\nbreaker.probes = {probes}\n")).unwrap();
    save("2");
    let watch = server.registry.watch_file(&file).unwrap();
    page.type_into("#filter", "name:users");

    save("-1");
    page.finds("#refusals", "Settings were refused at ");
    save("\"many\"");
    page.finds("#refusals", "many");
    // Neither another source nor any number of changes ends it.
    for probes in 1..=300 {
        server.registry.source("ops").set(Scope::command("orders"), Setting::BreakerProbes, probes).unwrap();
    }
    page.reload();
    page.finds("#refusals", "hystrix.toml");
    assert_eq!(page.texts("#refusals p").len(), 1);

    // Just as it was, so that no setting changes.
    save("2");
    page.sees("#refusals p", &[]);
    watch.stop();
}
