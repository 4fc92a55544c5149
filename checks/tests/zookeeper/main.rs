//! Settings from a real ZooKeeper. Set `ZOOKEEPER_CLASSPATH` if it is not where Debian's package puts it.

mod server;

use std::time::Duration;

use tower_hystrix::Registry;
use tower_hystrix::config::Format;
use tower_hystrix::metrics::ChangeKind;
use tower_hystrix::settings::{Origin, Setting, Value};
use tower_hystrix::zookeeper::ZooKeeper;
use zookeeper_client::Acls;

use self::server::{Operator, Server};

fn limit(limit: u64) -> String {
    format!("command.a.semaphore.limit = {limit}")
}

fn limit_of(registry: &Registry) -> Value {
    registry.command("a").setting(Setting::SemaphoreLimit).value
}

/// Each value that the limit has had, and each refusal.
fn history(registry: &Registry) -> Vec<String> {
    let timeline = registry.timeline();
    let entries = timeline.iter().map(|change| match &change.kind {
        ChangeKind::Setting(change) => change.new.as_ref().map_or("unset".into(), ToString::to_string),
        ChangeKind::SettingsRefused(error) => error.to_string(),
        other => panic!("{other:?}"),
    });
    entries.collect()
}

async fn await_that(registry: &Registry, is_done: impl Fn() -> bool) {
    for _ in 0..6_000 {
        if is_done() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("gave up after {:?}", history(registry));
}

async fn await_limit(registry: &Registry, expected: u64) {
    await_that(registry, || limit_of(registry) == Value::Count(expected)).await;
}

/// These share one server, which takes seconds to start.
#[tokio::test]
#[ignore = "needs ZooKeeper"]
async fn nodes_are_followed() {
    let mut server = Server::new();
    let operator = server.start().await;
    let nodes = |path| ZooKeeper::new(&server.address(), path, "shop");
    child_wins_over_defaults_as_both_come_and_go(&operator, nodes("/stack")).await;
    last_of_a_burst_of_edits_is_never_missed(&operator, nodes("/burst")).await;
    bad_node_is_an_error_at_the_start_and_an_event_later(&operator, nodes("/bad")).await;
    hystrix_keys_act_together_across_nodes(&operator, nodes("/java")).await;
    tree_with_a_node_for_each_property_is_followed(&operator, nodes("/tree")).await;
    stopped_watch_reads_no_more(&operator, nodes("/stop")).await;
    guarded_node_needs_credentials(&operator, nodes("/guarded")).await;

    let error = Registry::new().watch_zookeeper(nodes("no-slash").may_start_offline(true)).await.unwrap_err();
    assert!(error.to_string().contains("must start with '/'"), "{error}");
}

async fn child_wins_over_defaults_as_both_come_and_go(operator: &Operator, nodes: ZooKeeper) {
    let registry = Registry::new();
    registry.watch_zookeeper(nodes).await.unwrap();
    assert_eq!(operator.0.check_stat("/stack").await.unwrap(), None);
    operator.put("/stack", &limit(1)).await;
    await_limit(&registry, 1).await;
    operator.put("/stack/other", &limit(99)).await;
    operator.put("/stack/shop", &limit(2)).await;
    await_limit(&registry, 2).await;
    let origin = registry.command("a").setting(Setting::SemaphoreLimit).origin;
    assert_eq!(origin, Origin::Override("zookeeper:/stack/shop".into()));

    operator.put("/stack", &limit(3)).await;
    operator.0.delete("/stack/shop", None).await.unwrap();
    await_limit(&registry, 3).await;
    operator.put("/stack", "").await;
    await_limit(&registry, 10).await;
    assert!(!history(&registry).contains(&"99".to_owned()));
}

async fn last_of_a_burst_of_edits_is_never_missed(operator: &Operator, nodes: ZooKeeper) {
    let registry = Registry::new();
    registry.watch_zookeeper(nodes).await.unwrap();
    for burst in 1..=20 {
        for edit in burst * 100..=burst * 100 + burst % 5 {
            operator.put("/burst", &format!("command.a.fallback.limit = {edit}")).await;
            operator.put("/burst/shop", &limit(edit)).await;
        }
        let last = burst * 100 + burst % 5;
        await_limit(&registry, last).await;
        await_that(&registry, || registry.command("a").setting(Setting::FallbackLimit).value == Value::Count(last))
            .await;
    }
}

async fn bad_node_is_an_error_at_the_start_and_an_event_later(operator: &Operator, nodes: ZooKeeper) {
    let registry = Registry::new();
    operator.put("/bad", &limit(1)).await;
    operator.put("/bad/shop", &limit(0)).await;
    let error = registry.watch_zookeeper(nodes.clone()).await.unwrap_err().to_string();
    assert!(error.starts_with("zookeeper:/bad/shop: line 1") && error.contains("`semaphore.limit` expects"), "{error}");
    assert!(history(&registry).is_empty());

    operator.put("/bad/shop", "").await;
    registry.watch_zookeeper(nodes).await.unwrap();
    operator.put("/bad/shop", &limit(0)).await;
    await_that(&registry, || history(&registry).len() == 2).await;
    operator.put("/bad", &limit(2)).await;
    await_limit(&registry, 2).await;
    assert_eq!(history(&registry), ["1", &error, "2"]);
}

async fn hystrix_keys_act_together_across_nodes(operator: &Operator, nodes: ZooKeeper) {
    let registry = Registry::new();
    let pool = registry.thread_pool("db").build().unwrap();
    operator.put("/java", "hystrix.threadpool.default.maxQueueSize=100").await;
    operator.put("/java/shop", "hystrix.threadpool.db.queueSizeRejectionThreshold=20").await;
    registry.watch_zookeeper(nodes.format(Format::Properties)).await.unwrap();
    assert_eq!(pool.setting(Setting::PoolQueue).value, Value::Count(20));
}

async fn tree_with_a_node_for_each_property_is_followed(operator: &Operator, nodes: ZooKeeper) {
    const LIMIT: &str = "hystrix.command.a.execution.isolation.semaphore.maxConcurrentRequests";
    let (registry, shared, own) = (Registry::new(), format!("/tree/{LIMIT}"), format!("/tree/shop/{LIMIT}"));
    // As Curator leaves a node that it creates with no data.
    operator.put("/tree", "127.0.0.1").await;
    operator.put("/tree/base", "1").await;
    operator.put(&shared, "${base}").await;
    for index in 0..200 {
        operator.put(&format!("/tree/hystrix.threadpool.p{index}.coreSize"), "2").await;
    }
    registry.watch_zookeeper(nodes).await.unwrap();
    assert_eq!(limit_of(&registry), Value::Count(1));
    assert_eq!(registry.source("zookeeper:/tree/*").settings().iter().count(), 201);
    operator.put("/tree/base", "2\n").await;
    await_limit(&registry, 2).await;
    operator.put("/tree/shop", "").await;
    operator.put(&own, "3").await;
    await_limit(&registry, 3).await;

    operator.put(&own, "many").await;
    await_that(&registry, || !registry.settings_report().refused.is_empty()).await;
    let error = registry.settings_report().refused[0].error.to_string();
    assert!(error.starts_with(&format!("zookeeper:/tree/shop/*: `{LIMIT}`: expected a whole number")), "{error}");
    operator.0.delete(&own, None).await.unwrap();
    await_limit(&registry, 2).await;
    assert_eq!(registry.settings_report().refused, []);

    // Spring Cloud's tree, with a level for each part of a key.
    operator.put("/tree/shop/hystrix", "").await;
    await_that(&registry, || registry.settings_report().ignored.iter().any(|(_, ignored)| ignored.key == "hystrix"))
        .await;
}

async fn stopped_watch_reads_no_more(operator: &Operator, nodes: ZooKeeper) {
    let (stopped, running) = (Registry::new(), Registry::new());
    operator.put("/stop", &limit(1)).await;
    stopped.watch_zookeeper(nodes.clone()).await.unwrap().stop();
    running.watch_zookeeper(nodes).await.unwrap();
    for next in 2..4 {
        operator.put("/stop", &limit(next)).await;
        await_limit(&running, next).await;
    }
    assert_eq!(history(&stopped), ["1"]);
}

async fn guarded_node_needs_credentials(operator: &Operator, nodes: ZooKeeper) {
    let (stranger, member) = (Registry::new(), Registry::new());
    stranger.watch_zookeeper(nodes.clone()).await.unwrap();
    operator.0.auth("digest", b"shop:test").await.unwrap();
    operator.put("/guarded", "").await;
    operator.put("/guarded/shop", &limit(1)).await;
    await_limit(&stranger, 1).await;

    operator.0.set_acl("/guarded/shop", &Acls::creator_all(), None).await.unwrap();
    operator.put("/guarded/shop", &limit(2)).await;
    operator.put("/guarded", "# edited").await;
    let refusal = "zookeeper:/guarded/shop: cannot be read: not authorized";
    await_that(&stranger, || history(&stranger) == ["1", refusal]).await;
    assert_eq!(Registry::new().watch_zookeeper(nodes.clone()).await.unwrap_err().to_string(), refusal);

    let nodes = nodes.auth("digest", "shop:test");
    assert!(!format!("{nodes:?}").contains("shop:test"));
    member.watch_zookeeper(nodes).await.unwrap();
    assert_eq!(limit_of(&member), Value::Count(2));

    operator.0.set_acl("/guarded/shop", &Acls::anyone_all(), None).await.unwrap();
    await_limit(&stranger, 2).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs ZooKeeper"]
async fn settings_outlive_a_late_start_a_restart_and_lost_sessions() {
    let mut server = Server::new();
    let nodes = ZooKeeper::new(&server.address(), "/hystrix", "shop");
    let session = Duration::from_secs(2);
    let (brief, patient) = (Registry::new(), Registry::new());
    brief.watch_zookeeper(nodes.clone().session_timeout(session).may_start_offline(true)).await.unwrap();

    let operator = server.start().await;
    operator.put("/hystrix", &limit(1)).await;
    await_limit(&brief, 1).await;
    patient.watch_zookeeper(nodes.session_timeout(Duration::from_mins(1))).await.unwrap();

    // One session outlasts this outage, and the other expires.
    server.kill();
    tokio::time::sleep(2 * session).await;
    let operator = server.start().await;
    for next in [2, 3] {
        operator.put("/hystrix/shop", &limit(next)).await;
        await_limit(&brief, next).await;
        await_limit(&patient, next).await;
    }
    assert_eq!(history(&brief), ["1", "2", "3"]);
    assert_eq!(history(&patient), ["1", "2", "3"]);

    // This server knows no session, and is behind what its clients have seen.
    server.kill();
    server.wipe();
    let operator = server.start().await;
    operator.put("/hystrix", &limit(4)).await;
    await_limit(&brief, 4).await;
}

#[tokio::test]
async fn server_that_never_answers_is_an_error_at_the_start() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let nodes = ZooKeeper::new(&address, "/hystrix", "shop").session_timeout(Duration::from_millis(200));
    let error = Registry::new().watch_zookeeper(nodes).await.unwrap_err().to_string();
    assert!(error.contains(&address) && error.contains("/hystrix/shop"), "{error}");
}

#[tokio::test]
async fn malformed_address_is_an_error_even_if_the_start_may_be_offline() {
    let nodes = ZooKeeper::new("127.0.0.1:port", "/hystrix", "shop").may_start_offline(true);
    let error = Registry::new().watch_zookeeper(nodes).await.unwrap_err().to_string();
    assert!(error.contains("invalid address"), "{error}");
}
