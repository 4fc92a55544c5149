//! A server whose dashboard can be replaced, as by a restart, and a browser that looks at it.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tower::{Service, ServiceExt};
use tower_hystrix::dashboard::Dashboard;
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::{CircuitBreakerLayer, Command, Registry};

use super::chromium::Chromium;

pub const HOSTILE: &str = r#"<img src=x onerror="console.error('ran')"></script>'&amp;${1}"#;
pub const HOUR: Duration = Duration::from_hours(1);
pub const QUIET: [&str; 0] = [];

pub struct Server {
    pub address: SocketAddr,
    pub registry: Registry,
    pub dashboard: watch::Sender<Dashboard>,
    pub runtime: Runtime,
}

pub fn dashboard(registry: &Registry) -> Dashboard {
    Dashboard::new(registry).period(Duration::from_millis(200))
}

/// A registry whose calls never leave the window, however slow the machine.
pub fn registry() -> Registry {
    let registry = Registry::new();
    registry.source("test").set(Scope::Defaults, Setting::MetricsWindow, HOUR).unwrap();
    registry
}

/// Runs calls on a paused clock, so that each lasts just as long as it is meant to.
pub fn paused<T>(calls: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(calls)
}

/// A server, and Chromium with its page open.
pub fn scene() -> (Server, Chromium) {
    let server = Server::new();
    let page = Chromium::open(&server.url());
    (server, page)
}

impl Server {
    pub fn new() -> Self {
        let (runtime, registry) = (Runtime::new().unwrap(), registry());
        let (dashboard, current) = watch::channel(dashboard(&registry).title(HOSTILE));
        let router = tower::service_fn(move |request: Request| current.borrow().router::<()>().oneshot(request));
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(axum::serve(listener, Router::new().nest_service("/ops/hystrix", router)).into_future());
        Self { address, registry, dashboard, runtime }
    }

    pub fn url(&self) -> String {
        format!("http://{}/ops/hystrix", self.address)
    }

    /// Ends the open streams, so that pages reconnect to this dashboard.
    pub fn replace(&self, dashboard: Dashboard) {
        self.dashboard.send_replace(dashboard).close();
    }

    /// A command that has a breaker, and has had no call.
    pub fn guarded(&self, name: &str) -> Command {
        let command = self.registry.command(name);
        let _ = CircuitBreakerLayer::new(&command).open_for(HOUR);
        command
    }

    pub fn call<S: Service<()>>(&self, service: &mut S, times: usize) {
        for _ in 0..times {
            let _ = self.runtime.block_on(async { service.call(()).await });
        }
    }
}
