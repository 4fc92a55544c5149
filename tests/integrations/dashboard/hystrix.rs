//! `hystrix-records.jsonl` holds one record of each type, as Hystrix itself wrote them.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use tower::{Layer, Service, ServiceExt};
use tower_hystrix::dashboard::Dashboard;
use tower_hystrix::settings::{Scope, Setting};
use tower_hystrix::testing::{Mock, Reply};
use tower_hystrix::{Collapser, Registry, StandardLayer, ThreadPoolLayer};

use super::{STREAM, app, get, records};

async fn record(registry: &Registry, kind: &str) -> Value {
    let mut stream = get(&app(&Dashboard::new(registry)), STREAM).await;
    assert_eq!(stream.headers()["content-type"], "text/event-stream;charset=UTF-8");
    records(&mut stream).await.into_iter().find(|record| record["type"] == kind).expect(kind)
}

#[track_caller]
fn assert_has(record: &Value, fields: &Value) {
    for (field, expected) in fields.as_object().unwrap() {
        assert_eq!(record[field], *expected, "{field}");
    }
}

/// A value's fields and their types. Hystrix's numbers are all whole, and readers in Java cast them so.
fn shape(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), shape(value))).collect(),
        Value::String(_) => "string".into(),
        Value::Bool(_) => "boolean".into(),
        whole if whole.is_u64() => "whole number".into(),
        other => other.clone(),
    }
}

#[tokio::test]
async fn records_have_the_fields_and_types_of_hystrix_even_with_no_layers_and_no_traffic() {
    let registry = Registry::new();
    let _pool = registry.thread_pool("db").build().unwrap();
    let _ = registry.command("plain");
    let _collapser = Collapser::new(&registry.command("users"), Mock::new(Reply::ok([((), ())])));

    for real in include_str!("hystrix-records.jsonl").lines() {
        let real: Value = serde_json::from_str(real).unwrap();
        assert_eq!(shape(&record(&registry, real["type"].as_str().unwrap()).await), shape(&real));
    }
}

#[tokio::test(start_paused = true)]
async fn command_record_tells_what_happened_and_under_which_settings() {
    let registry = Registry::new();
    let users = registry.command("users").group("accounts").count_rejections(true);
    let mock = Mock::new(Reply::ok("ada").after(Duration::from_millis(10)));
    let layer = StandardLayer::new(&users, 1, Duration::from_millis(40)).fallback(|_| async { Ok("guest") });
    let mut service = layer.layer(mock.script([Reply::fail(), Reply::fail(), Reply::hang()]));
    for _ in 0..8 {
        service.call(()).await.unwrap();
    }
    let _held = service.call(());
    service.call(()).await.unwrap();
    users.circuit().trip();
    service.call(()).await.unwrap();

    let record = record(&registry, "HystrixCommand").await;
    assert_has(
        &record,
        &json!({
            "name": "users",
            "group": "accounts",
            "isCircuitBreakerOpen": true,
            "requestCount": 9,
            "errorCount": 4,
            "errorPercentage": 44,
            "rollingCountSuccess": 5,
            "rollingCountFailure": 2,
            "rollingCountTimeout": 1,
            "rollingCountSemaphoreRejected": 1,
            "rollingCountShortCircuited": 1,
            "rollingCountFallbackSuccess": 5,
            "rollingCountFallbackMissing": 0,
            "rollingCountExceptionsThrown": 0,
            "currentConcurrentExecutionCount": 1,
            "rollingMaxConcurrentExecutionCount": 2,
            "latencyExecute_mean": 11,
            "latencyExecute": { "0": 0, "25": 0, "50": 10, "75": 10, "90": 40, "95": 40, "99": 40, "99.5": 40, "100": 40 },
        }),
    );
    assert_has(
        &record,
        &json!({
            "propertyValue_executionIsolationStrategy": "SEMAPHORE",
            "propertyValue_executionIsolationSemaphoreMaxConcurrentRequests": 1,
            "propertyValue_executionTimeoutInMilliseconds": 40,
            "propertyValue_requestLogEnabled": true,
            "propertyValue_circuitBreakerEnabled": true,
            "propertyValue_circuitBreakerForceOpen": false,
            "propertyValue_circuitBreakerRequestVolumeThreshold": 20,
            "propertyValue_circuitBreakerSleepWindowInMilliseconds": 5_000,
            "propertyValue_metricsRollingStatisticalWindowInMilliseconds": 10_000,
        }),
    );
}

#[tokio::test(start_paused = true)]
async fn pool_record_counts_jobs_and_its_command_names_it() {
    let registry = Registry::new();
    let pool = registry.thread_pool("db").threads(1).queue(1).inline().build().unwrap();
    let mock = Mock::new(Reply::hang()).script([Reply::ok(())]);
    let mut service = ThreadPoolLayer::new(&registry.command("users"), &pool).layer(mock.clone());
    service.clone().oneshot(()).await.unwrap();
    let _running_and_queued = [(); 2].map(|()| tokio::spawn(service.call(())));
    mock.until_called(2).await;
    service.call(()).await.unwrap_err();

    assert_has(
        &record(&registry, "HystrixThreadPool").await,
        &json!({
            "name": "db",
            "currentActiveCount": 1,
            "currentQueueSize": 1,
            "currentCompletedTaskCount": 1,
            "currentTaskCount": 3,
            "currentMaximumPoolSize": 1,
            "rollingCountThreadsExecuted": 2,
            "rollingMaxActiveThreads": 1,
            "rollingCountCommandRejections": 1,
            "propertyValue_queueSizeRejectionThreshold": 1,
        }),
    );
    assert_has(
        &record(&registry, "HystrixCommand").await,
        &json!({
            "threadPool": "db",
            "propertyValue_executionIsolationStrategy": "THREAD",
            "rollingCountThreadPoolRejected": 1,
            "rollingCountFallbackMissing": 1,
            "rollingCountExceptionsThrown": 1,
        }),
    );

    registry.source("ops").set(Scope::command("users"), Setting::ThreadPoolName, "spare").unwrap();
    let moved = json!({ "threadPool": "spare", "propertyValue_executionIsolationThreadPoolKeyOverride": "spare" });
    assert_has(&record(&registry, "HystrixCommand").await, &moved);
}

#[tokio::test(start_paused = true)]
async fn collapser_record_has_the_sizes_of_batches() {
    let registry = Registry::new();
    let many = Mock::from_fn(|keys: &Vec<u8>| Reply::ok(keys.iter().map(|&key| (key, ())).collect::<Vec<_>>()));
    let mut one = Collapser::new(&registry.command("users"), many).global().max_batch(5);
    futures::future::try_join_all((0..12).map(|key| one.call(key))).await.unwrap();

    let expected = json!({
        "name": "users",
        "rollingCountRequestsBatched": 12,
        "rollingCountBatches": 3,
        "batchSize_mean": 4,
        "batchSize": { "25": 2, "50": 5, "75": 5, "90": 5, "95": 5, "99": 5, "99.5": 5, "100": 5 },
        "propertyValue_maxRequestsInBatch": 5,
        "propertyValue_timerDelayInMilliseconds": 10,
    });
    assert_has(&record(&registry, "HystrixCollapser").await, &expected);
}

#[tokio::test]
async fn names_cannot_become_markup_and_stay_distinct() {
    let registry = Registry::new();
    let names =
        ["<img src=x onerror='alert(1)'>", "\"&`\\", "a\n\ndata: {}", "a<", "a>", "a~3C", "GET /users/{id}", "żółć"];
    for name in names {
        let pool = registry.thread_pool(name).build().unwrap();
        let _layer = ThreadPoolLayer::new(&registry.command(name).group(name), &pool);
    }

    let records = records(&mut get(&app(&Dashboard::new(&registry)), STREAM).await).await;
    assert_eq!(records.len(), 2 * names.len());
    let fields = records.iter().flat_map(|record| ["name", "group", "threadPool"].map(|field| record[field].as_str()));
    let shown: BTreeSet<_> = fields.flatten().collect();
    assert_eq!(shown.len(), names.len());
    assert!(
        shown.iter().all(|name| !name.contains(['<', '>', '"', '\'', '&', '`', '\\', '\n', '(', '='])),
        "{shown:?}"
    );
    assert!(shown.is_superset(&["GET /users/{id}", "żółć", "a~3C", "a~7E3C"].into()), "{shown:?}");
}
