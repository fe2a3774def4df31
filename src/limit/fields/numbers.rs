//! `rate`, `burst` and `concurrency`: a limit's own numbers, and those of a plan or an override.

use std::time::Duration;

use tollgate_config::Node;
use tollgate_limit::Window;

use super::algorithm::AlgorithmKind;
use super::auto::Auto;
use super::unit::Unit;
use super::{Definition, Field, Written};
use crate::limit::rate::{Period, WrittenRate, size_in_words};
use crate::setting::{Convert, Declarations, Form, Number, Setting};

pub(super) const MAX_SLOTS: u64 = 1_000_000;
const RATE: Setting<Form> = Setting::new("rate", Form::Text, "N/period, or a size per period").examples(&[
    "10/s",
    "1/30s",
    "1000/month",
    "1MB/s",
]);
const BURST: Setting<Form> = Setting::new("burst", Form::Amount, "The bucket's capacity")
    .also(Form::Size(None))
    .unless_set("The rate's N");
pub(super) const CONCURRENCY: Setting<Number<u64>> = Setting::new(
    "concurrency",
    Number(0, MAX_SLOTS),
    "Requests in flight across all nodes, in place of a rate",
);
pub(super) const KEYS: [&str; 3] = [RATE.key, BURST.key, CONCURRENCY.key];
const UNLIMITED: &str = "unlimited";
/// How a plan or an override is written.
pub(super) const OTHER_NUMBERS: Form = Form::OneOf(&[Form::Word(UNLIMITED), Form::Group(Numbers::SETTINGS)]);

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Numbers {
    pub(crate) rate: Option<WrittenRate>,
    pub(crate) burst: Option<u64>,
    pub(crate) concurrency: Option<u64>,
    /// Whether `concurrency` is `auto`, so that its number means nothing.
    pub(crate) is_auto: bool,
}

impl Field for Numbers {
    const SETTINGS: Declarations = &[&RATE, &BURST, &CONCURRENCY];

    fn read(Written { node, unit, .. }: &Written<'_, '_>) -> Option<Self> {
        if !Auto::is_written(node) {
            return Self::read_at(node, unit);
        }
        Some(Self {
            concurrency: Some(MAX_SLOTS),
            is_auto: true,
            ..Self::read_at(&node.without(CONCURRENCY.key), unit)?
        })
    }

    fn describe(&self, limit: &Definition, clauses: &mut Vec<String>) {
        if !self.is_auto {
            clauses.push(format!("{}, {}", limit.describe_numbers(*self), limit.key.or_shared().describe()));
        }
    }
}

impl Definition {
    /// The numbers of a plan or an override, which take what they lack from the limit's own.
    pub(in crate::limit) fn describe_numbers(&self, numbers: Numbers) -> String {
        numbers.over(self.numbers).in_words(self)
    }

    /// The rates of all its plans and overrides.
    pub(crate) fn other_rates(&self) -> impl Iterator<Item = WrittenRate> {
        self.plans
            .numbers
            .values()
            .chain(self.overrides.0.values())
            .filter_map(|numbers| numbers.as_ref()?.rate)
    }
}

impl Numbers {
    /// `None` if one is wrong, which has been reported.
    pub(crate) fn read_at(node: &Node<'_>, unit: &Unit) -> Option<Self> {
        let [rate, burst, concurrency] = KEYS.map(|field| node.get(field).value());
        let rate = rate.map(|rate| rate.convert(|text| WrittenRate::parse_in(unit, text)));
        let burst = burst.map(|burst| {
            let is_size = burst.text().trim().ends_with(['B', 'b']) && unit.currency().is_none();
            if is_size { burst.size() } else { unit.convert(&burst) }
        });
        let concurrency = concurrency.map(|slots| CONCURRENCY.kind.convert(&slots));
        let is_wrong = rate == Some(None) || burst == Some(None) || concurrency == Some(None);
        (!is_wrong).then(|| Self {
            rate: rate.flatten(),
            burst: burst.flatten(),
            concurrency: concurrency.flatten(),
            is_auto: false,
        })
    }

    /// A plan's or an override's numbers. `None` means unlimited.
    pub(crate) fn read_other(node: &Node<'_>, unit: &Unit) -> Option<Self> {
        if let Some(word) = node.value() {
            let help = "write `unlimited`, or the numbers: {rate: 100/s, burst: 200}";
            word.convert(|text| text.eq_ignore_ascii_case(UNLIMITED).then_some(()).ok_or(help));
            return None;
        }
        Self::read_at(node, unit)
    }

    /// A rate without a burst brings its own default burst.
    pub(crate) fn over(self, base: Self) -> Self {
        let burst = self.burst.or(base.burst.filter(|_| self.rate.is_none()));
        Self {
            rate: self.rate.or(base.rate),
            burst,
            concurrency: self.concurrency.or(base.concurrency),
            is_auto: if self.concurrency.is_some() { self.is_auto } else { base.is_auto },
        }
    }

    /// From empty to full; for a window, its length.
    pub(crate) fn time_to_fill(self) -> Duration {
        const TEN_YEARS: f64 = 3650.0 * 86_400.0;
        let Some(rate) = self.rate else { return Duration::ZERO };
        let periods = self.burst.map_or(1.0, |burst| burst as f64 / rate.tokens.max(1) as f64);
        let longest = match rate.window {
            Window::Month => 31.0 / 30.0,
            Window::Year => 366.0 / 365.0,
            _ => 1.0,
        };
        Duration::from_secs_f64((rate.period().as_secs_f64() * periods * longest).min(TEN_YEARS))
    }

    pub(crate) fn is_bytes(self) -> bool {
        self.rate.is_some_and(|rate| rate.is_bytes)
    }

    /// "1 request per 5 s, bursts of 2"
    fn in_words(self, limit: &Definition) -> String {
        let (algorithm_kind, queues, unit) = (&limit.algorithm, limit.excess.queues(), &limit.unit);
        // Money is told as money, however many requests it buys.
        let cost = limit.constant_cost().filter(|_| unit.currency().is_none());
        let Some(rate) = self.rate else {
            return format!("{} in flight", counted(self.concurrency.unwrap_or(0), "request"));
        };
        let (each, burst) = (cost.unwrap_or(1).max(1), self.burst.unwrap_or(rate.tokens));
        let is_smooth = matches!(
            algorithm_kind,
            AlgorithmKind::TokenBucket | AlgorithmKind::LeakyBucket | AlgorithmKind::SpringLayout
        );
        let (count, period) = if is_smooth {
            let common = (1..=each.min(10_000))
                .rfind(|factor| rate.tokens % factor == 0 && each % factor == 0)
                .unwrap_or(1);
            (
                rate.tokens / common,
                rate.period().saturating_mul(u32::try_from(each / common).unwrap_or(u32::MAX)),
            )
        } else {
            (rate.tokens / each, rate.period())
        };
        let (amount, most) = match (rate.is_bytes, cost) {
            (true, _) => (size_in_words(count), size_in_words(burst)),
            (false, Some(_)) => (counted(count, "request"), (burst / each).to_string()),
            (false, None) if unit.currency().is_some() => (unit.in_words(count), unit.in_words(burst)),
            (false, None) => (counted(count, "token"), burst.to_string()),
        };
        let period = match rate.window {
            Window::Month => "month".into(),
            Window::Year => "year".into(),
            _ => Period(period).to_string(),
        };
        match algorithm_kind {
            _ if burst == 0 && limit.usage.is_kept() => "only what a key's credits pay for".into(),
            _ if burst < each && !(queues && burst > 0) => "no request at all".into(),
            AlgorithmKind::SlidingWindow => format!("{amount} in any {period}"),
            AlgorithmKind::FixedWindow(zone) => {
                format!("{amount} per {period} by the clock in {}", zone.iana_name().unwrap_or("its zone"))
            }
            AlgorithmKind::LeakyBucket if queues => {
                format!("{amount} per {period} evenly spaced, with room for {most} to wait")
            }
            _ => format!("{amount} per {period}, bursts of {most}"),
        }
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
