//! A limit's `usage`, `notify` and `ban`.

use std::time::Duration;

use http::Uri;
use tollgate_config::Node;
use tollgate_limit::{Algorithm, Limit, Rate};

use super::definition::Definition;
use super::numbers::AlgorithmKind;
use super::rate::{Period, WrittenRate};
use crate::key::{Key, Part, Source, Template};
use crate::limit::{Ban, Notify, Usage};

const MAX_KEPT: u64 = 1000;
const MAX_THRESHOLDS: usize = 16;
const LONGEST_BAN: Duration = Duration::from_secs(3650 * 86_400);

#[derive(Clone, Copy)]
pub(crate) struct WrittenBan {
    after: Rate,
    lasts: Duration,
}

/// Notices need the use, so they keep it too.
pub(super) fn read_usage(node: &Node<'_>) -> Option<Usage> {
    let (usage, notify) = (node.get("usage"), read_notify(&node.get("notify")));
    if let Some(word) = usage.value() {
        word.error("usage does not say how long to keep it", "write `usage: {keep: 3}`");
    }
    let keep = usage.get("keep").value().and_then(|keep| keep.number(1..=MAX_KEPT));
    (keep.is_some() || notify.is_some()).then(|| Usage { keep: keep.unwrap_or(1), notify })
}

fn read_notify(node: &Node<'_>) -> Option<Notify> {
    let (listed, url) = (node.get("at").values(), node.get("url").value());
    if node.exists() && (url.is_none() || !(1..=MAX_THRESHOLDS).contains(&listed.len())) {
        let help = "write `notify: {at: [80%, 100%], url: https://billing.example.com/notices}`";
        node.error(format!("notify needs a url, and from 1 to {MAX_THRESHOLDS} thresholds"), help);
    }
    let percent = |text: &str| {
        let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse().ok());
        number.filter(|number| (1..=1000).contains(number)).ok_or("write a whole percentage, such as 80%")
    };
    let mut at: Vec<u64> = listed.iter().filter_map(|value| value.convert(percent)).collect();
    at.sort_unstable();
    at.dedup();
    let url = url?;
    let parsed = url.resolved()?.trim().parse::<Uri>().ok().filter(|parsed| {
        let is_plain =
            !url.text().contains('{') && parsed.authority().is_some_and(|host| !host.as_str().contains('@'));
        is_plain && matches!(parsed.scheme_str(), Some("http" | "https" | "lb"))
    });
    if parsed.is_none() {
        // The address may hold a secret, so it is not repeated.
        url.error(
            "notify.url is not a plain http, https or lb address",
            "it is no template, and takes no login",
        );
    }
    Some(Notify { at, url: parsed? })
}

impl WrittenBan {
    pub(super) fn read(node: &Node<'_>) -> Option<Self> {
        let (after, lasts) = (node.get("after").value(), node.get("for").value());
        if node.exists() && (after.is_none() || lasts.is_none()) {
            node.error("a ban needs `after` and `for`", "write `ban: {after: 5/min, for: 1h}`");
        }
        let after = after?.convert(|text| match WrittenRate::parse(text)? {
            rate if rate.tokens == 0 || rate.is_bytes => Err("write a number of refusals, such as 5/min"),
            rate => Ok(Rate { tokens: rate.tokens, period: rate.period() }),
        })?;
        Some(Self { after, lasts: lasts?.positive_duration()?.min(LONGEST_BAN) })
    }

    pub(super) fn compile(self, stored_as: &str) -> Option<Ban> {
        let rate = Rate { tokens: self.after.tokens - 1, ..self.after };
        let counter = Limit::new(format!("{stored_as}:ban"), Algorithm::SlidingWindow { rate }).ok()?;
        Some(Ban { counter, lasts: self.lasts })
    }

    pub(super) fn describe(self) -> String {
        let (within, lasts) = (Period(self.after.period).counted(), Period(self.lasts).counted());
        format!("{} refusals within {within} block a key for {lasts}", self.after.tokens)
    }
}

/// Whether a client cannot make it give another client's key.
fn is_own(template: &Template) -> bool {
    template
        .parts()
        .iter()
        .any(|part| matches!(part, Part::Hole(hole) if hole.sources().all(Source::is_verified)))
}

impl Definition {
    pub(super) fn check_metering(&self, node: &Node<'_>) {
        if self.usage.is_some() {
            let field = node.get(if node.get("usage").exists() { "usage" } else { "notify" });
            let others = self.plans.iter().chain(&self.treatment.overrides).filter_map(|other| other.1?.rate);
            let own = self.numbers.rate.map(|rate| rate.window);
            if !matches!(self.algorithm_kind, AlgorithmKind::FixedWindow(_)) || self.numbers.is_bytes() {
                field.error(
                    "use is kept only for a fixed window of requests or tokens",
                    "add `algorithm: fixed-window`",
                );
            } else if own.is_some() && others.into_iter().any(|rate| Some(rate.window) != own) {
                field.error(
                    "use is kept by window, but a plan or an override has another",
                    "give all the same period",
                );
            }
        }
        if self.ban.is_none() {
            return;
        }
        let (ban, templates) = (node.get("ban"), self.key.as_ref().map(Key::templates).unwrap_or_default());
        if templates.is_empty() || templates.iter().any(|template| template.sources().next().is_none()) {
            ban.error(
                "a ban needs a key, or it would block everyone at once",
                "add for example `key: \"{ip}\"`",
            );
        } else if !templates.iter().all(is_own) {
            let help = "that is safe if the key is a secret; otherwise put {ip} or a {jwt.CLAIM} in it";
            ban.warn("a client can set this key to a victim's, and have the victim banned", help);
        }
        if self.numbers.is_bytes() || self.treatment.over_limit.as_ref().is_some_and(|it| it.is_advisory()) {
            ban.warn(
                "nobody is banned, since this limit refuses nothing",
                "remove ban, or let the limit refuse",
            );
        }
    }
}
