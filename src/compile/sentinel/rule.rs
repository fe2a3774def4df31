//! One of Sentinel's `gw-flow` rules.

use std::sync::Arc;
use std::time::Duration;

use tollgate_config::Node;
use tollgate_limit::MAX_TOKENS;

use super::api::Apis;
use crate::base::java_regex::{JavaRegex, surely};
use crate::limit::OverLimit;
use crate::traffic::key::{Key, Source};
use crate::traffic::limiting::{Definition, Numbers, Treatment, WrittenRate};
use crate::traffic::message::Request;
use crate::traffic::predicate::{Conditions, Input};

const GRADE_THREADS: u64 = 0;
const EVEN_PACE: u64 = 2;

/// Gives the id of its route, or the name of its API group.
pub(super) fn read(node: &Node<'_>, apis: &Apis, refusal: &Treatment) -> Option<(String, Definition)> {
    let number =
        |name, default, most| node.get(name).value().map_or(Some(default), |value| value.number(0..=most));
    let (Some(resource), Some(count)) = (node.get("resource").value(), node.get("count").value()) else {
        node.error("a rule needs a resource and a count", "");
        return None;
    };
    // Sentinel's dashboard writes 5.0, and its limiter drops the fraction.
    let count = count.with_text(count.text().split('.').next()?).number(0..=MAX_TOKENS / 2)?;
    let interval = Duration::from_secs(number("intervalSec", 1, 366 * 86_400)?.max(1));
    let (rate, mut treatment) = (Some(WrittenRate::every(count.max(1), interval)), refusal.clone());
    let burst =
        |burst| Numbers { rate, burst: Some(if count == 0 { 0 } else { burst }), ..Numbers::default() };
    let numbers = match (number("grade", 1, 1)?, number("controlBehavior", 0, 3)?) {
        (GRADE_THREADS, _) => Numbers { concurrency: Some(count), ..Numbers::default() },
        (_, EVEN_PACE) => {
            let wait = Duration::from_millis(number("maxQueueingTimeoutMs", 500, 3_600_000)?);
            treatment.over_limit = (!wait.is_zero()).then_some(OverLimit::Queue(wait));
            burst(1)
        }
        _ => burst(count + number("burst", 0, MAX_TOKENS / 2)?),
    };
    let (mut conditions, item) = (Conditions::default(), node.get("paramItem"));
    apis.narrow(resource.text(), &mut conditions);
    let key = if item.flatten().keys().any(|field| !field.is_empty()) {
        Some(read_key(&item, &mut conditions)?)
    } else {
        None
    };
    treatment.when = (!conditions.texts.is_empty()).then(|| Arc::new(conditions));
    let allows_empty_key = key.as_ref().map(|_| true);
    Some((
        resource.text().into(),
        Definition { key, numbers, treatment, allows_empty_key, ..Definition::default() },
    ))
}

/// A pattern spares the values that do not match it.
fn read_key(item: &Node<'_>, conditions: &mut Conditions) -> Option<Key> {
    let number = |name, most| item.get(name).value().map_or(Some(0), |value| value.number(0..=most));
    let source = match (number("parseStrategy", 4)?, item.get("fieldName").value()) {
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
    let matches: Box<dyn Fn(&str) -> bool + Send + Sync> = match number("matchStrategy", 3)? {
        0 => Box::new(move |value| value == text),
        1 => Box::new(move |value| value.starts_with(&text)),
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
