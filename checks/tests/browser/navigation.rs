//! The address, the filter, the focus, small screens and many tabs.

use serde_json::json;
use tower::Layer;
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{RateLimitLayer, StandardLayer};

use super::page::{Page, until};
use super::scene::{HOSTILE, HOUR, QUIET, scene};

#[test]
#[ignore = "needs chromium and chromedriver"]
fn view_follows_a_pasted_link_and_the_back_button() {
    let (server, page) = scene();
    let _commands = ["orders", "users"].map(|name| server.guarded(name));
    page.sees(".card h3", &["orders", "users"]);

    page.go(&format!("{}#filter=users&theme=dark", server.url()));
    page.sees("#theme, .card h3", &["Light", "users"]);
    page.has("document.getElementById('filter').value", "users");
    page.back();
    page.sees("#theme, .card h3", &["Dark", "orders", "users"]);

    // All that is typed in one go is one step back, and so is each click.
    page.type_into("#filter", "ord");
    page.sees(".card h3", &["orders"]);
    page.click("#summary [data-state=idle]");
    page.sees(".card h3", &["orders", "users"]);
    page.back();
    page.sees(".card h3", &["orders"]);
    page.back();
    page.has("document.getElementById('filter').value", "");
    assert_eq!(page.console(), QUIET);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn exact_name_or_state_can_be_picked_and_its_rows_stay_when_it_closes() {
    let (server, page) = scene();
    let odd = r#"users "a\b" c"#;
    let [users, ..] = ["users", "users-admin", "openai", odd].map(|name| server.guarded(name));
    users.circuit().trip();
    server.registry.source("ops").set(Scope::command("users-admin"), Setting::BreakerProbes, 2).unwrap();
    page.sees(".card h3", &["users", "openai", odd, "users-admin"]);

    page.click(".card:nth-child(3) h3 button");
    page.sees(".card h3", &[odd]);
    page.back();
    page.click(".card:first-child h3 button");
    page.sees(".card h3, #timeline b", &["users", "users", "defaults", "Service started"]);
    page.has("location.hash", "#filter=name%3Ausers");

    page.click("#summary [data-state=open]");
    page.sees("[aria-pressed=true], .card h3", &["1 open", "users"]);
    users.circuit().reset();
    page.sees("[aria-pressed=true], .card h3", &["0 open"]);
    page.finds("#timeline li:nth-child(1)", "users closed");
    page.finds("#timeline li:nth-child(2)", "users opened");
    page.click("[aria-pressed=true]");
    page.sees("#summary .badge", &["4 idle"]);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn focus_and_scroll_positions_are_kept_when_cards_move() {
    let (server, page) = scene();
    let commands: Vec<_> = (0..30).map(|index| server.guarded(&format!("command {index}"))).collect();
    page.sees("#summary .badge", &["30 idle"]);
    for card in [8, 7] {
        page.click(&format!(".card:nth-child({card}) [data-part=summary]"));
        page.finds(&format!(".card:nth-child({card}) td"), "breaker.probes");
    }
    let sheets = "[...document.querySelectorAll('details[open] .sheet')]";
    page.evaluate(&format!("{sheets}.forEach(sheet => sheet.scrollTop = 60)"));
    page.evaluate("scrollTo(0, 300)");
    let place = format!(
        "[document.activeElement.closest('.card')?.querySelector('h3').textContent, scrollY,
          {sheets}.map(sheet => sheet.scrollTop)]"
    );

    // The focused card and its neighbour go to the front, are passed by another, and go back.
    for (index, is_open, first) in
        [(7, true, 7), (6, true, 6), (2, true, 2), (2, false, 6), (6, false, 7), (7, false, 0)]
    {
        let circuit = commands[index].circuit();
        if is_open {
            circuit.force_open();
        } else {
            circuit.lift_force();
        }
        page.sees(".card:first-child h3", &[&format!("command {first}")]);
        assert_eq!(page.evaluate(&place), json!(["command 6", 300, [60, 60]]), "after command {index} moved");
    }
}

/// The text of whatever sticks out of the screen or of its card's padding.
const CUT_OFF: &str = "[...document.querySelectorAll('header > *, .banner, article *, #timeline *')]
    .filter(node => !node.closest('svg') && node.checkVisibility())
    .filter(node => {
        const edge = node.closest('article')?.getBoundingClientRect().right - 10 || innerWidth;
        const overflows = node.id != 'title' && node.scrollWidth > node.clientWidth + 1;
        return overflows || node.getBoundingClientRect().right > edge;
    })
    .map(node => node.textContent)";

#[test]
#[ignore = "needs chromium and chromedriver"]
fn narrow_phone_shows_whole_figures_and_reaches_the_timeline_with_one_tap() {
    let (server, page) = scene();
    page.resize(320, 640);
    let _many: Vec<_> = (0..20).map(|index| server.guarded(&format!("command {index}"))).collect();
    let sick = server.registry.command(HOSTILE).group("a group with a long name");
    let mut service = StandardLayer::new(&sick, 1_000, HOUR).layer(Mock::new(Reply::<()>::fail()));
    server.call(&mut service, 30);
    server.call(&mut RateLimitLayer::new(&sick, 1, HOUR).layer(Mock::new(Reply::ok(()))), 3);
    page.finds(".card:first-child .reason", "failed");
    page.click(".card:first-child [data-part=summary]");
    page.finds(".card:first-child td", "breaker.consecutive_failures");

    // The widest that figures get, which no test can make real calls take.
    page.click("#pause");
    page.evaluate(
        "document.querySelectorAll('.card:first-child dd')
            .forEach((figure, at) => figure.textContent = ['9,999', '100%', '990 ms', '990 ms', '2.5 min'][at])",
    );
    assert_eq!(page.evaluate(CUT_OFF), json!([]));

    page.evaluate("scrollTo(0, 2000)");
    page.click("#view");
    page.finds("#timeline li:first-child", " opened");
    page.has("document.getElementById('timeline').getBoundingClientRect().bottom < innerHeight && scrollY == 0", true);
    assert_eq!(page.evaluate(CUT_OFF), json!([]));
    page.back();
    page.sees("#view, .card:first-child h3", &["Timeline", HOSTILE]);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn hidden_tabs_let_go_of_their_connections_and_a_seventh_loads() {
    let (server, page) = scene();
    let users = server.guarded("users");
    let first = page.tab();
    for _ in 0..7 {
        page.open_tab(&server.url());
        page.sees("#connection, .card h3", &["Live", "users"]);
    }
    until("one subscriber", || server.dashboard.borrow().subscribers(), |count| *count == 1);

    // A tab's title is all that can be seen of it, so it still follows.
    users.circuit().force_open();
    until(
        "every title",
        || page.titles(),
        |titles| titles.iter().filter(|title| title.starts_with("1 open")).count() == 8,
    );
    users.circuit().lift_force();
    page.switch_to(&first);
    page.sees("#connection, .card .badge", &["Live", "Closed · idle"]);
}
