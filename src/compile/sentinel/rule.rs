//! One of Sentinel's `gw-flow` rules.

use std::sync::Arc;
use std::time::Duration;

use tollgate_config::Node;
use tollgate_limit::MAX_TOKENS;

use super::api::Apis;
use super::fields::{self, whole};
use crate::java_regex::{JavaRegex, surely};
use crate::key::{Key, Source};
use crate::limit::fields::algorithm::AlgorithmKind;
use crate::limit::fields::excess::OverLimit;
use crate::limit::fields::numbers::Numbers;
use crate::limit::fields::response::Refusal;
use crate::limit::{Definition, WrittenRate};
use crate::message::Request;
use crate::predicate::{Conditions, Input};

const GRADE_THREADS: u64 = 0;
const EVEN_PACE: u64 = 2;
const MATCH_PREFIX: u64 = 1;
const MAX_INTERVAL: u64 = 366 * 86_400;
/// By `intervalUnit`.
const UNIT_SECONDS: [u64; 4] = [1, 60, 3600, 86_400];

/// Gives the id of its route, or the name of its API group.
pub(super) fn read(node: &Node<'_>, apis: &Apis, refusal: &Refusal) -> Option<(String, Definition)> {
    let (Some(resource), Some(count)) = (node.get("resource").value(), node.get("count").value()) else {
        node.error("a rule needs a resource and a count", "");
        return None;
    };
    let (count, interval) = (fields::count(&count, MAX_TOKENS / 2)?, read_interval(node)?);
    let (grade, behaviour) = (whole(node, "grade", 1, 0..=1)?, whole(node, "controlBehavior", 0, 0..=3)?);
    // Sentinel writes these into every rule, whether or not its kind uses them.
    let extra = whole(node, "burst", 0, 0..=MAX_TOKENS / 2)?;
    let wait = Duration::from_millis(whole(node, "maxQueueingTimeoutMs", 500, 0..=3_600_000)?);
    // The name says whether it is an API group's.
    node.get("resourceMode").accept();
    let rate = Some(WrittenRate::every(count.max(1), interval));
    let mut limit = Definition { response: refusal.clone(), ..Definition::default() };
    let burst =
        |burst| Numbers { rate, burst: Some(if count == 0 { 0 } else { burst }), ..Numbers::default() };
    (limit.numbers, limit.algorithm) = match (grade, behaviour) {
        (GRADE_THREADS, _) => {
            (Numbers { concurrency: Some(count), ..Numbers::default() }, AlgorithmKind::default())
        }
        (_, EVEN_PACE) => {
            limit.excess.0 = (!wait.is_zero()).then_some(OverLimit::Queue(wait));
            (burst(1), AlgorithmKind::TokenBucket)
        }
        // Sentinel adds no token until a whole interval has passed.
        _ => (burst(count + extra), AlgorithmKind::Stepped(None)),
    };
    let (mut conditions, item) = (Conditions::default(), node.get("paramItem"));
    apis.narrow(resource.text(), &mut conditions);
    let key = if item.exists() { Some(read_key(&item, &mut conditions)?) } else { None };
    limit.conditions.when = (!conditions.texts.is_empty()).then(|| Arc::new(conditions));
    limit.key.allows_empty = key.as_ref().map(|_| true);
    limit.key.template = key;
    Some((resource.text().into(), limit))
}

/// Sentinel's dashboard stores `interval` and `intervalUnit` in place of `intervalSec`.
fn read_interval(node: &Node<'_>) -> Option<Duration> {
    let is_given = |name| node.get(name).value().is_some();
    let seconds = whole(node, "intervalSec", 1, 1..=MAX_INTERVAL)?;
    if !is_given("interval") {
        return Some(Duration::from_secs(seconds));
    }
    let unit = UNIT_SECONDS.get(whole(node, "intervalUnit", 0, 0..=3)? as usize)?;
    let shown = unit * whole(node, "interval", 1, 1..=MAX_INTERVAL / unit)?;
    if is_given("intervalSec") && shown != seconds {
        let message = format!("intervalSec says {seconds} s, but interval and intervalUnit say {shown} s");
        node.get("intervalSec").error(message, "remove the one that is not meant");
        return None;
    }
    Some(Duration::from_secs(shown))
}

/// A pattern spares the values that do not match it.
fn read_key(item: &Node<'_>, conditions: &mut Conditions) -> Option<Key> {
    if let Some(value) = item.value() {
        value.error("paramItem takes an object", r#"write for example {"parseStrategy": 0}"#);
    }
    // Sentinel numbers the items itself.
    item.get("index").accept();
    let strategy = whole(item, "matchStrategy", 0, 0..=3)?;
    let source = match (whole(item, "parseStrategy", 0, 0..=4)?, item.get("fieldName").value()) {
        (0, _) => Source::Ip,
        (1, _) => Source::Host,
        (2, Some(name)) => Source::Header(name.convert(str::parse)?),
        (3, Some(name)) => Source::Query(name.text().into()),
        (_, Some(name)) => Source::Cookie(name.text().into()),
        (_, None) => {
            item.error("this paramItem has no fieldName", "name the header, parameter or cookie");
            return None;
        }
    };
    let Some(pattern) = item.get("pattern").value() else { return Some(Key::of(source)) };
    let (text, input) =
        (pattern.text().to_owned(), if source == Source::Ip { Input::Basics } else { Input::Other });
    let matches: Box<dyn Fn(&str) -> bool + Send + Sync> = match strategy {
        0 => Box::new(move |value| value == text),
        // Sentinel has a name for this strategy, and no code.
        MATCH_PREFIX => {
            let message =
                "with matchStrategy 1 the pattern has no effect: as in Sentinel, every value is limited";
            pattern.warn(message, "for a prefix, write matchStrategy 2 and a pattern such as free-.*");
            return Some(Key::of(source));
        }
        2 => {
            let regex = pattern.convert(JavaRegex::whole)?;
            Box::new(move |value| surely(|| regex.is_match(value)).unwrap_or(true))
        }
        _ => Box::new(move |value| value.contains(&text)),
    };
    // Patterns are written for the values that Java sees: a whole address, and a host with its port.
    let seen = Key::of(match &source {
        Source::Ip => Source::JavaIp,
        Source::Host => Source::Header(http::header::HOST),
        other => other.clone(),
    });
    conditions.add(format!("{} matches a pattern", source.describe()), input, move |request: &Request| {
        let mut values = seen.templates().iter().map(|template| template.render(request, ""));
        values.any(|value| value.map_or(true, |value| value.is_some_and(|value| matches(&value))))
    });
    Some(Key::of(source))
}
