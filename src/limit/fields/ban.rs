//! `ban`: blocking a key that is refused too often.

use std::time::Duration;

use tollgate_config::Node;
use tollgate_limit::{Algorithm, Limit, Rate};

use super::{Definition, Field, Written};
use crate::key::{Key, Part, Source, Template};
use crate::limit::Charge;
use crate::limit::rate::{Period, WrittenRate};
use crate::setting::{Convert, Declarations, Form, Setting, Time};

const BAN: Setting<Form> =
    Setting::new("ban", Form::Group(&[&AFTER, &FOR]), "Blocks a key that is refused too often");
const AFTER: Setting<Form> = Setting::new("after", Form::Text, "So many refusals").examples(&["5/min"]);
const FOR: Setting<Time> = Setting::new("for", Time::Positive, "How long the key is blocked");

const LONGEST_BAN: Duration = Duration::from_secs(3650 * 86_400);

#[derive(Clone, Default)]
pub(crate) struct Ban(pub(crate) Option<BanRule>);

#[derive(Clone, Copy)]
pub(crate) struct BanRule {
    after: Rate,
    pub(crate) lasts: Duration,
}

impl BanRule {
    fn read(node: &Node<'_>) -> Option<Self> {
        let (after, lasts) = (AFTER.value(node), FOR.value(node));
        if node.exists() && (after.is_none() || lasts.is_none()) {
            node.error("a ban needs `after` and `for`", "write `ban: {after: 5/min, for: 1h}`");
        }
        let after = after?.convert(|text| match WrittenRate::parse(text)? {
            rate if rate.tokens == 0 || rate.is_bytes => Err("write a number of refusals, such as 5/min"),
            rate => Ok(Rate { tokens: rate.tokens, period: rate.period() }),
        })?;
        Some(Self { after, lasts: FOR.kind.convert(&lasts?)?.min(LONGEST_BAN) })
    }

    /// A window that has room for one refusal fewer than earn a ban, so that the last one does not fit.
    pub(crate) fn counter(self, limit: &str) -> Option<Limit> {
        let rate = Rate { tokens: self.after.tokens - 1, ..self.after };
        Limit::new(format!("{limit}:ban"), Algorithm::SlidingWindow { rate }).ok()
    }
}

/// Whether a client cannot make it give another client's key.
fn is_own(template: &Template) -> bool {
    template
        .parts()
        .iter()
        .any(|part| matches!(part, Part::Hole(hole) if hole.sources().all(Source::is_verified)))
}

impl Field for Ban {
    const SETTINGS: Declarations = &[&BAN];

    fn read(written: &Written<'_, '_>) -> Option<Self> {
        Some(Self(BanRule::read(&BAN.node(written.node))))
    }

    fn check(&self, limit: &Definition, Written { node, .. }: &Written<'_, '_>) {
        if self.0.is_none() {
            return;
        }
        let (ban, templates) =
            (BAN.node(node), limit.key.template.as_ref().map(Key::templates).unwrap_or_default());
        if templates.is_empty() || templates.iter().any(|template| template.sources().next().is_none()) {
            ban.error(
                "a ban needs a key, or it would block everyone at once",
                "add for example `key: \"{ip}\"`",
            );
        } else if !templates.iter().all(is_own) {
            let help = "that is safe if the key is a secret; otherwise put {ip} or a {jwt.CLAIM} in it";
            ban.warn("a client can set this key to a victim's, and have the victim banned", help);
        }
        if limit.numbers.is_bytes() || limit.over_limit().is_advisory() {
            ban.warn(
                "nobody is banned, since this limit refuses nothing",
                "remove ban, or let the limit refuse",
            );
        }
    }

    fn describe(&self, _: &Definition, clauses: &mut Vec<String>) {
        clauses.extend(self.0.map(|BanRule { after, lasts }| {
            let (within, lasts) = (Period(after.period).counted(), Period(lasts).counted());
            format!("{} refusals within {within} block a key for {lasts}", after.tokens)
        }));
    }

    fn record(&self, charge: &Charge) {
        let (limit, key) = (&charge.policy.definition, charge.ask.key.as_str());
        if let Some(metering) = charge.policy.metering.as_ref().filter(|_| self.0.is_some())
            && charge.outcome.is_over()
            && !charge.is_blocked()
            // One that only marks refuses when the node is overloaded, which is not the client's doing.
            && !limit.over_limit().is_advisory()
            && !limit.overrides.0.contains_key(key)
        {
            metering.add_refusal(key);
        }
    }
}
