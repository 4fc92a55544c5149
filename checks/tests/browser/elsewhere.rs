//! The page behind a real proxy, and in another browser.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use tower::Layer;
use tower_hystrix::StandardLayer;
use tower_hystrix::testing::{Mock, Reply};

use super::chromium::Chromium;
use super::firefox::Firefox;
use super::page::{Page, Process, until};
use super::scene::{HOSTILE, HOUR, QUIET, Server, dashboard};

/// Serves `upstream` at `/tools/circuits/`. Only the paths of its files differ from nginx's defaults.
fn nginx(folder: &Path, upstream: &str) -> (Process, SocketAddr) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let config = format!(
        "daemon off; master_process off; pid nginx.pid;
         events {{}}
         http {{
             access_log off;
             client_body_temp_path body; proxy_temp_path proxy;
             fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
             server {{
                 listen {address};
                 location /tools/circuits/ {{
                     auth_basic circuits;
                     auth_basic_user_file users;
                     proxy_pass {upstream}/;
                 }}
             }}
         }}"
    );
    fs::write(folder.join("nginx.conf"), config).unwrap();
    fs::write(folder.join("users"), "oncall:{PLAIN}test\n").unwrap();
    let nginx = Command::new("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder).spawn();
    let nginx = Process(nginx.expect("nginx is not on the PATH"));
    until("nginx to listen", || TcpStream::connect(address).is_ok(), |listens| *listens);
    (nginx, address)
}

#[test]
#[ignore = "needs nginx, chromium and chromedriver"]
fn page_works_through_nginx_under_a_sub_path_with_basic_authentication() {
    let (server, folder) = (Server::new(), tempfile::tempdir().unwrap());
    let (_nginx, address) = nginx(folder.path(), &server.url());
    let stranger = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    for query in ["", "?events"] {
        assert_eq!(stranger.get(format!("http://{address}/tools/circuits/{query}")).send().unwrap().status(), 401);
    }

    // With no second frame to push it out, the first would stay in nginx's buffer.
    let [users, _orders] = ["users", "orders"].map(|name| server.guarded(name));
    server.replace(dashboard(&server.registry).period(HOUR));
    let page = Chromium::open(&format!("http://oncall:test@{address}/tools/circuits/"));
    page.sees("#connection, .card h3", &["Live", "orders", "users"]);
    page.has("getComputedStyle(document.querySelector('header')).position", "sticky");

    server.replace(dashboard(&server.registry));
    users.circuit().force_open();
    page.sees("#connection, .card h3", &["Live", "users", "orders"]);
    page.click("#summary [data-state=open]");
    page.sees(".card h3", &["users"]);
    users.circuit().lift_force();
    page.sees(".card h3", &[]);
    assert_eq!(page.console(), QUIET);

    drop(page);
    until("nginx to hang up", || server.dashboard.borrow().subscribers(), |count| *count == 0);
}

#[test]
#[ignore = "needs firefox-esr"]
fn page_works_in_firefox() {
    let server = Server::new();
    let page = Firefox::open(&server.url());
    page.finds("#no-commands", "No commands yet");
    page.evaluate("void (window.errors = [], addEventListener('error', ({ message }) => errors.push(message)))");

    let (sick, _idle) = (server.registry.command(HOSTILE), server.guarded("(idle)"));
    let layer = StandardLayer::new(&sick, 8, HOUR).breaker(|breaker| breaker.open_for(HOUR));
    server.call(&mut layer.layer(Mock::new(Reply::<()>::fail())), 25);
    page.sees(".card h3", &[HOSTILE, "(idle)"]);
    page.sees(".card:first-child .legend li", &["failed 20", "short-circuited 5", "in 60 min"]);
    page.finds("#timeline li:first-child", " opened");
    page.has("document.querySelector('.chart .failed').getBBox().height > 0", true);
    page.has("getComputedStyle(document.querySelector('.card .badge')).backgroundColor", "rgb(196, 32, 47)");

    page.evaluate("document.querySelector('.card:last-child h3 button').click()");
    page.sees(".card h3", &["(idle)"]);
    page.evaluate("history.back()");
    page.sees(".card h3", &[HOSTILE, "(idle)"]);

    server.dashboard.borrow().close();
    page.finds("#lost", "The stream was refused");
    server.replace(dashboard(&server.registry));
    page.sees("#connection, #lost", &["Live"]);
    assert_eq!(page.evaluate("[errors, document.images.length]"), serde_json::json!([[], 0]));
}
