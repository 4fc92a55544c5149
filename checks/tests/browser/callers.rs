//! Each sentence and figure on a card, against what its callers and its service saw for themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{join_all, pending};
use tokio::time::{Instant, sleep};
use tower::util::{BoxCloneService, BoxCloneServiceLayer};
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::{
    CacheLayer, CircuitBreakerLayer, Command, Error, FallbackLayer, HedgeLayer, RetryLayer, TimeoutLayer,
};

use super::page::{Page, until};
use super::scene::{HOUR, QUIET, paused, scene};

const TIMEOUT: Duration = Duration::from_millis(50);
const TTL: Duration = Duration::from_secs(2);
const ROUNDS: usize = 60;
const AT_ONCE: usize = 3;
const CALLERS: usize = ROUNDS * AT_ONCE;

/// A request is its caller's number. An answer is the time that the service gave it, and a fallback has none.
type Stack = BoxCloneService<usize, Option<Instant>, Error>;

/// What was seen on either side of a stack, with no help from the crate.
#[derive(Default)]
struct Seen {
    /// The caller, ending and length of each attempt, in the order that they ended.
    attempts: Vec<(usize, &'static str, Duration)>,
    callers: BTreeMap<&'static str, usize>,
}

struct Attempt {
    seen: Arc<Mutex<Seen>>,
    caller: usize,
    started: Instant,
    ending: Option<&'static str>,
}

impl Drop for Attempt {
    fn drop(&mut self) {
        let length = self.started.elapsed();
        let ending = self.ending.unwrap_or(if length < TIMEOUT { "cancelled" } else { "timed out" });
        self.seen.lock().unwrap().attempts.push((self.caller, ending, length));
    }
}

fn stack(command: &Command, layers: &str, seen: &Arc<Mutex<Seen>>) -> Stack {
    let (seen, dice) = (seen.clone(), Arc::new(Mutex::new(fastrand::Rng::with_seed(7))));
    let failing = if layers.contains("breaker") { 60 } else { 25 };
    let service = service_fn(move |caller| {
        let attempt = Attempt { seen: seen.clone(), caller, started: Instant::now(), ending: None };
        let roll = dice.lock().unwrap().u64(0..100);
        async move {
            let mut attempt = attempt;
            if roll >= 85 {
                pending::<()>().await;
            }
            sleep(Duration::from_millis(4 + roll / 10)).await;
            attempt.ending = Some(if roll < failing { "failed" } else { "ok" });
            if roll < failing { Err(format!("no row for {caller}")) } else { Ok(Some(Instant::now())) }
        }
    });
    layers.rsplit(" > ").fold(Stack::new(TimeoutLayer::new(command, TIMEOUT).layer(service)), |inner, layer| {
        let key = |caller: &usize| Some(caller % 30);
        let layer = match layer {
            "fallback" => BoxCloneServiceLayer::new(FallbackLayer::value(command, None)),
            "breaker" => BoxCloneServiceLayer::new(CircuitBreakerLayer::new(command).open_for(HOUR)),
            "cache" => BoxCloneServiceLayer::new(CacheLayer::new(command, TTL, key).stale_on_error(HOUR)),
            "retry" => BoxCloneServiceLayer::new(RetryLayer::new(command).max_attempts(2)),
            "hedge" => BoxCloneServiceLayer::new(HedgeLayer::new(command).delay(TIMEOUT / 2)),
            _ => return inner,
        };
        layer.layer(inner)
    })
}

async fn drive(command: Command, layers: &str) -> Seen {
    let seen = Arc::<Mutex<Seen>>::default();
    let stack = stack(&command.retry_budget(100, 1_000), layers, &seen);
    for round in 0..ROUNDS {
        let started = Instant::now();
        for answer in join_all((0..AT_ONCE).map(|at| stack.clone().oneshot(round * AT_ONCE + at))).await {
            let got = match answer {
                Ok(Some(given)) if given + TTL <= started => "a stale answer",
                Ok(Some(_)) => "an answer",
                Ok(None) => "the fallback",
                Err(_) => "an error",
            };
            *seen.lock().unwrap().callers.entry(got).or_default() += 1;
        }
        sleep(Duration::from_millis(100)).await;
    }
    std::mem::take(&mut seen.lock().unwrap())
}

fn percent(part: usize, all: usize) -> String {
    if part > 0 && part * 100 < all { "<1%".into() } else { format!("{}%", part * 100 / all) }
}

fn compare(page: &impl Page, layers: &str, Seen { attempts, callers }: &Seen) {
    let sees = |part: &str, texts: Vec<String>| {
        let sorted = || page.texts(&format!(".card {part}")).into_iter().collect::<BTreeSet<_>>();
        let texts: BTreeSet<_> = texts.into_iter().collect();
        until(&format!("{part} of {layers} to be {texts:?}"), sorted, |found| *found == texts);
    };
    let ended = |ending| attempts.iter().filter(|attempt| attempt.1 == ending).count();
    let got = |kind: &str| callers.get(kind).copied().unwrap_or(0);
    let reached = attempts.iter().map(|attempt| attempt.0).collect::<BTreeSet<_>>().len();
    let (failed, timed_out, has) = (ended("failed"), ended("timed out"), |layer| layers.contains(layer));

    let impact = ["an error", "the fallback", "a stale answer"].into_iter().filter(|kind| got(kind) > 0);
    let impact: Vec<_> = impact.map(|kind| format!("{} of callers get {kind}.", percent(got(kind), CALLERS))).collect();
    sees(".impact", vec![if impact.is_empty() { "Every caller gets an answer.".into() } else { impact.join(" ") }]);

    let mut kinds = vec![(failed, "failed"), (timed_out, "timed out after 50ms")];
    kinds.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
    kinds.retain(|(count, _)| count * 10 >= failed.max(timed_out));
    let share = |(count, what): &(usize, &str)| format!("{} of calls {what}.", percent(*count, attempts.len()));
    sees(".reason", vec![kinds.iter().map(share).collect::<Vec<_>>().join(" ")]);
    sees("[data-part=errors]", vec![percent(failed + timed_out, attempts.len() - ended("cancelled"))]);

    let mut legend: Vec<_> = ["failed", "timed out", "ok", "cancelled"].map(|ending| (ending, ended(ending))).into();
    legend.push((if has("cache") { "cached" } else { "short-circuited" }, CALLERS - reached));
    let legend = legend.into_iter().filter(|(_, count)| *count > 0).map(|(label, count)| format!("{label} {count}"));
    sees(".legend li:not(.note)", legend.collect());

    let facts = [
        (true, format!("peak in flight {AT_ONCE}")),
        (has("fallback"), format!("fallback {}", percent(got("the fallback"), CALLERS))),
        (has("cache"), format!("cache {}", percent(CALLERS - reached, attempts.len() + CALLERS - reached))),
        (got("a stale answer") > 0, format!("stale answers {}", got("a stale answer"))),
        (has("retry"), format!("retries {}", attempts.len() - reached)),
        (has("hedge"), format!("hedges {}", attempts.len() - reached)),
    ];
    sees(".facts li", facts.into_iter().filter_map(|(is_shown, fact)| is_shown.then_some(fact)).collect());
    sees("[data-part=load]", vec!["0, no limit".into()]);

    let latest = match attempts.iter().rfind(|attempt| ["failed", "timed out"].contains(&attempt.1)).unwrap() {
        (caller, "failed", _) => format!(": no row for {caller}"),
        _ => ": timed out after 50ms".into(),
    };
    assert!(page.texts(".card .error")[0].ends_with(&latest), "{layers}: {latest}");
    let opened = has("breaker").then(|| {
        let [failed, timed_out] =
            ["failed", "timed out"].map(|ending| attempts[..20].iter().filter(|one| one.1 == ending).count());
        let errors = format!("{} of 20 calls failed ({failed}) or timed out ({timed_out})", failed + timed_out);
        format!("Opened because {errors}, and the threshold is 50%.")
    });
    sees(".opened", opened.into_iter().collect());

    let mut lengths: Vec<_> = attempts.iter().filter(|one| one.1 != "cancelled").map(|one| one.2).collect();
    lengths.sort_unstable();
    for percent in [50, 90, 99] {
        let real = lengths[(lengths.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3;
        let shown = page.texts(&format!(".card [data-part=p{percent}]")).remove(0);
        let shown: f64 = shown.strip_suffix(" ms").unwrap().parse().unwrap();
        assert!((shown - real).abs() <= real * 0.03, "{layers}: p{percent} is {real} ms, and not {shown}");
    }
    let answers = (ended("ok") >= 100).then(|| format!("99.9% of {} answers", ended("ok")));
    let reasoning = page.evaluate("document.querySelector('.card .advice p').textContent.split(' came')[0]");
    assert_eq!(reasoning, answers.unwrap_or_default(), "{layers}");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn card_agrees_with_what_callers_got_over_fallbacks_caches_retries_and_hedges() {
    let (server, page) = scene();
    let mut kinds = BTreeSet::new();
    for layers in [
        "nothing else",
        "fallback",
        "retry",
        "hedge",
        "cache",
        "fallback > breaker",
        "fallback > hedge",
        "fallback > cache > retry",
    ] {
        let seen = paused(drive(server.registry.command(layers), layers));
        page.sees(".card h3", &[layers]);
        compare(&page, layers, &seen);
        kinds.extend(seen.callers.into_keys());
        server.registry.remove_command(layers);
    }
    assert_eq!(kinds.len(), 4, "{kinds:?}");
    assert_eq!(page.console(), QUIET);
}
