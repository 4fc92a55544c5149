//! A command's options belong to its name, so each has one value.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tower_hystrix::settings::Setting;
use tower_hystrix::{
    AdaptiveLimitLayer, Command, KeyedLayer, Priority, RateLimitLayer, Registry, SemaphoreLayer, Verdict,
};

use crate::support::users::SECOND;

fn panic_of<T>(run: impl FnOnce() -> T) -> String {
    *catch_unwind(AssertUnwindSafe(|| drop(run()))).unwrap_err().downcast().unwrap()
}

#[test]
fn second_value_is_refused_with_the_place_of_the_first_and_changes_nothing() {
    let registry = Registry::new();
    let (users, line) = (registry.command("users").window(SECOND), line!());
    let message = panic_of(|| registry.command("users").window(2 * SECOND));
    let start = format!("command \"users\": `metrics.window` cannot be set to 2s, because {}:{line}:", file!());
    assert!(message.starts_with(&start) && message.contains("has set it to 1s"), "{message}");
    assert_eq!(users.snapshot().window, SECOND);
}

#[test]
fn every_option_takes_its_value_again_and_refuses_another() {
    type Give = fn(&Registry, bool);
    let options: [(&str, Give); 7] = [
        ("the group", |registry, first| drop(registry.command("a").group(if first { "x" } else { "y" }))),
        ("count_rejections", |registry, first| drop(registry.command("a").count_rejections(first))),
        ("abandoned_after", |registry, first| {
            drop(registry.command("a").abandoned_after(SECOND * (1 + u32::from(first))));
        }),
        ("background_percent", |registry, first| drop(registry.command("a").shed_at(80, 10 + u8::from(first)))),
        ("budget.reserve", |registry, first| drop(registry.command("a").retry_budget(10, 1 + usize::from(first)))),
        ("deadline.send", |registry, first| drop(registry.grpc_client("a").send_deadline(first))),
        ("the method \"a.B/C\"", |registry, first| {
            let command = registry.grpc_client("a");
            drop(if first { command.unary(["/a.B/C"]) } else { command.streaming(["a.B/C"]) });
        }),
    ];
    for (name, give) in options {
        let registry = Registry::new();
        give(&registry, true);
        give(&registry, true);
        let message = panic_of(|| give(&registry, false));
        assert!(message.contains(name) && message.contains(file!()), "{message}");
    }
}

#[test]
fn second_classifier_for_a_type_is_refused() {
    let registry = Registry::new();
    registry.command("a").classify_errors(|_: &io::Error| Verdict::Failure).classify_answers(|_: &u8| Verdict::Failure);
    registry.command("a").classify_dyn_errors(|_| Verdict::Failure);
    registry.http_client("a").classify_responses(|_| Verdict::Failure);
    registry.grpc_client("a").classify_statuses(|_, _| Verdict::Failure);
    let messages = [
        panic_of(|| registry.command("a").classify_errors(|_: &io::Error| Verdict::Success)),
        panic_of(|| registry.command("a").classify_answers(|_: &u8| Verdict::Success)),
        panic_of(|| registry.command("a").classify_dyn_errors(|_| Verdict::Success)),
        panic_of(|| registry.http_client("a").classify_responses(|_| Verdict::Success)),
        panic_of(|| registry.grpc_client("a").classify_statuses(|_, _| Verdict::Success)),
    ];
    for (message, method) in messages.iter().zip(["errors", "answers", "dyn_errors", "responses", "statuses"]) {
        assert!(message.contains(&format!("`classify_{method}`")) && message.contains(file!()), "{message}");
    }
    registry.command("a").classify_errors(|_: &std::fmt::Error| Verdict::Success);
}

#[test]
fn second_custom_rejection_is_refused() {
    let api = Registry::new().http_server("api").reject_with(|_| "busy");
    let message = panic_of(|| api.reject_with(|_| "later"));
    assert!(message.contains("`reject_with`") && message.contains(file!()), "{message}");
}

#[test]
fn same_classifier_may_be_given_again_but_not_a_pointer_to_another_function() {
    type Pointer = fn(&io::Error) -> Verdict;
    fn strict(_: &io::Error) -> Verdict {
        Verdict::Failure
    }
    let registry = Registry::new();
    registry.command("named").classify_errors(strict);
    registry.command("named").classify_errors(strict);
    for verdict in [Verdict::Failure; 2] {
        registry.command("captured").classify_errors(move |_: &io::Error| verdict);
    }
    registry.command("pointer").classify_errors(strict as Pointer);
    let message = panic_of(|| registry.command("pointer").classify_errors((|_| Verdict::Success) as Pointer));
    assert!(message.contains("`classify_errors`"), "{message}");
}

#[test]
fn line_that_runs_again_in_try_build_replaces_its_own_value_only() {
    let registry = Registry::new();
    for window in [SECOND, 2 * SECOND] {
        let users = registry.try_build(|| registry.command("users").window(window)).unwrap();
        assert_eq!(users.snapshot().window, window);
    }
    let error = registry.try_build(|| registry.command("users").window(SECOND)).unwrap_err();
    assert!(error.to_string().contains("has set it to 2s"), "{error}");
}

#[test]
fn keyed_layer_keeps_a_group_that_was_chosen_before() {
    let registry = Registry::new();
    let api = registry.command("api").group("shop");
    let stack = |command: Command, _: Option<&str>| SemaphoreLayer::new(&command, 1);
    let _layer = KeyedLayer::new(&registry, "api", |id: &u32| Some(*id), stack);
    assert_eq!(api.snapshot().group.as_deref(), Some("shop"));
}

#[test]
fn priorities_leave_the_health_rule_as_it_is() {
    for counts in [None, Some(true)] {
        let users = Registry::new().command("users");
        let users = counts.map_or(users.clone(), |counts| users.count_rejections(counts));
        let before = users.setting(Setting::HealthCountRejections);
        let rank = |(): &()| Priority::Low;
        let _semaphore = SemaphoreLayer::new(&users, 1).priority(rank);
        let _adaptive = AdaptiveLimitLayer::new(&users).priority(rank);
        let _rate = RateLimitLayer::new(&users, 1, SECOND).priority(rank);
        assert_eq!(users.setting(Setting::HealthCountRejections), before);
    }
}
