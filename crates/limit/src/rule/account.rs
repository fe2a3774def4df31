//! A fixed window that a customer is billed by. It remembers its own window, and spends credits once that window's
//! allowance is gone.

mod credits;
mod reading;

use std::sync::OnceLock;

pub use self::credits::Credit;
use self::credits::Credits;
pub use self::reading::AccountWindow;
use super::calendar::Edges;
use super::fixed::Count;
use super::{Charge, NEVER, Rule, Ruling, SECOND, State, Verb};

/// How long an account that nobody uses keeps its own first day.
const STARTS_KEPT: f64 = 400.0 * 86_400.0 * SECOND;
/// How the script and Redis write that there is no such time.
const NO_TIME: f64 = -1.0;

/// Where an account's windows are counted from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Starts {
    /// The calendar's own edges.
    Calendar,
    /// This time, in microseconds since the Unix epoch. The account keeps it.
    At(u64),
    /// The time that the account has kept, or else the calendar's edges.
    AsKept,
}

/// What one operation says of an account.
#[derive(Debug)]
pub(crate) struct AccountTerms {
    pub(crate) starts: Starts,
    /// For `AsKept`: what this process has found that the account keeps, which may be out of date.
    pub(crate) recalled: Option<f64>,
    /// What [`Verb::Restore`] brings back.
    pub(crate) known: Option<Account>,
    /// Takes the state as the store has it, which a node's own view of it may not be.
    pub(crate) answer: OnceLock<Option<State>>,
}

/// One key's standing under a limit that was made [`with_accounts`](crate::Limit::with_accounts).
#[derive(Debug, Clone, PartialEq)]
pub struct Account {
    /// What the window's allowance has paid, and its debt.
    pub(super) count: Count,
    /// When the store last found no such account. A later time for the same window shows that it had lost it.
    made_at: f64,
    starts: Option<f64>,
    window: Period,
    previous: Period,
    credits: Credits,
}

/// One of an account's windows. All is 0 until it has had one.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Period {
    start: f64,
    /// Where it was to end when it began.
    first_end: f64,
    end: f64,
    has_own_edges: bool,
    /// Credits. Both only grow, so the highest that any node has seen is right.
    spent: f64,
    refunded: f64,
    /// Below zero, what nothing has paid for. Once it has ended, its count.
    balance: f64,
}

impl AccountTerms {
    pub(crate) fn new(starts: Starts) -> Self {
        Self { starts, recalled: None, known: None, answer: OnceLock::new() }
    }

    pub(crate) fn edge(&self) -> Option<f64> {
        if let Starts::At(time) = self.starts { Some(time as f64) } else { self.recalled }
    }

    /// For the script: the edge, whether the account is to keep it, and the known account.
    pub(crate) fn encode(&self) -> Vec<f64> {
        let own = [self.edge().unwrap_or(NO_TIME), f64::from(matches!(self.starts, Starts::At(_)))];
        own.into_iter().chain(self.known.iter().flat_map(Account::encode)).collect()
    }
}

impl Period {
    fn encode(&self) -> [f64; 7] {
        [
            self.start,
            self.first_end,
            self.end,
            self.has_own_edges.into(),
            self.spent,
            self.refunded,
            self.balance,
        ]
    }

    fn decode([start, first_end, end, own, spent, refunded, balance]: [f64; 7]) -> Self {
        Self { start, first_end, end, has_own_edges: own == 1.0, spent, refunded, balance }
    }

    fn merge(&mut self, known: &Self) {
        if known.start == self.start {
            (self.spent, self.refunded) = (self.spent.max(known.spent), self.refunded.max(known.refunded));
        }
    }

    /// Gives back as much of a refund as this window took from credits, and returns the rest.
    fn refund(&mut self, credits: &mut Credits, tokens: f64) -> f64 {
        let part = tokens.min(self.spent - self.refunded).max(0.0);
        credits.refund(part);
        self.refunded += part;
        tokens - part
    }

    /// Pays what credits can, and returns the rest.
    fn spend(&mut self, credits: &mut Credits, tokens: f64) -> f64 {
        let part = credits.spend(tokens);
        self.spent += part;
        tokens - part
    }
}

impl Account {
    pub(crate) fn new(count: Count, now: f64) -> Self {
        let (window, previous, credits) = Default::default();
        Self { count, made_at: now, starts: None, window, previous, credits }
    }

    fn encode(&self) -> impl Iterator<Item = f64> {
        let own = [self.count.count, self.count.at, self.made_at, self.starts.unwrap_or(NO_TIME)];
        own.into_iter().chain(self.window.encode()).chain(self.previous.encode()).chain(self.credits.encode())
    }

    pub(super) fn decode(numbers: &[f64]) -> Option<Self> {
        let (&[count, at, made_at, starts], rest) = numbers.split_first_chunk()?;
        let (window, rest) = rest.split_first_chunk()?;
        let (previous, rest) = rest.split_first_chunk()?;
        Some(Self {
            count: Count { count, at },
            made_at,
            starts: Some(starts).filter(|starts| *starts != NO_TIME),
            window: Period::decode(*window),
            previous: Period::decode(*previous),
            credits: Credits::decode(rest)?,
        })
    }

    /// Whether there is nothing in it for a store to begin keeping.
    pub fn is_unused(&self) -> bool {
        self.count.count == 0.0 && self.credits.is_empty()
    }

    /// How long it must be kept. It outlasts its window, so that it can tell what became of that.
    pub(crate) fn life(&self, rule: &Rule, now: f64) -> f64 {
        let after_window = if self.starts.is_some() { STARTS_KEPT } else { rule.period };
        (self.window.end.max(self.count.at) + after_window).max(self.credits.last_expiry()) - now
    }

    pub(crate) fn kept_start(&self) -> Option<f64> {
        self.starts
    }

    /// Brings the window up to date, and gives its edges.
    ///
    /// A window ends at the first edge from where it was to end. So other edges extend it and never cut it short, and
    /// nodes that disagree on the edges cannot push it further and further.
    pub(crate) fn roll(&mut self, rule: &Rule, now: f64) -> Edges {
        let (edges, terms) = (rule.edges(now), rule.account.as_deref());
        let edge = terms.and_then(AccountTerms::edge);
        if terms.is_some_and(|terms| matches!(terms.starts, Starts::At(_))) {
            self.starts = edge;
        }
        let Self { window, count, .. } = self;
        if window.end > 0.0 && (self.starts == edge || now >= window.end) {
            window.end = edges.window(window.first_end - 1.0).end;
        }
        if now >= window.end {
            // A count that is for a later window has queued behind a full one.
            let (next, used) =
                (edges.window(now), if count.at < window.end { count.count } else { rule.burst });
            self.previous = Period { balance: used, ..*window };
            let (start, end) = (next.start.max(window.end), next.end);
            *window =
                Period { start, first_end: end, end, has_own_edges: edge.is_some(), ..Period::default() };
        }
        let own = Edges([window.start - 1.0, window.start, window.end, edges.window(window.end).end]);
        count.enter(&own, now);
        self.credits.expire(now);
        own
    }

    pub(super) fn apply(&mut self, rule: &Rule, verb: Verb, now: f64) -> Ruling {
        let known = rule.account.as_ref().and_then(|terms| terms.known.as_ref());
        if let (Verb::Restore { .. }, Some(known)) = (verb, known) {
            self.merge(known);
        }
        let edges = self.roll(rule, now);
        match verb {
            Verb::Restore { .. } => self.credits.cover_overdrafts(),
            Verb::Peek => {}
            // Only the other verbs are sure to come with the key's own allowance.
            _ => self.pay_debt(rule.burst),
        }
        let is_queued = self.count.is_queued(&edges.window(self.count.at), now);
        let left = if is_queued { 0.0 } else { (rule.burst - self.count.count).max(0.0) };
        let mut outcome = None;
        let rest = match verb {
            Verb::Take { cost, .. } if cost > left && cost - left <= self.credits.left() => {
                self.window.spend(&mut self.credits, cost - left);
                self.count.count += left;
                outcome = Some(Ruling { mark: now.max(self.window.start), ..Ruling::default() });
                Verb::Peek
            }
            // A question of 0 passes a drained allowance while there are credits.
            Verb::Take { cost: 0.0, .. } if self.credits.left() > 0.0 => {
                outcome = Some(Ruling { mark: now.max(self.window.start), ..Ruling::default() });
                Verb::Peek
            }
            Verb::Take { cost, .. } if cost > rule.burst || rule.burst == 0.0 => {
                outcome = Some(Ruling::refusal(NEVER));
                Verb::Peek
            }
            Verb::Adjust { tokens, mark } if tokens < 0.0 && mark > 0.0 && mark < self.window.start => {
                self.charge_previous(rule, -tokens, mark)
            }
            Verb::Adjust { tokens, .. } if tokens < 0.0 => {
                self.charge(rule, Charge { tokens: -tokens, mark: now, weight: 1.0, capped: false }, left)
            }
            Verb::Charge(charge) if charge.mark < self.window.start => {
                self.charge_previous(rule, charge.tokens, charge.mark)
            }
            Verb::Charge(charge) if charge.mark < self.window.end => self.charge(rule, charge, left),
            Verb::Adjust { tokens, mark } | Verb::Cancel { cost: tokens, mark } => self.refund(tokens, mark),
            Verb::Reset => {
                (self.count, self.window.balance) = (Count { count: 0.0, at: now }, 0.0);
                Verb::Peek
            }
            Verb::Restore { used, start } if start == self.window.start && !is_queued => {
                self.count.count = self.count.count.max(used - (self.window.spent - self.window.refunded));
                Verb::Peek
            }
            other => other,
        };
        let ruling = self.count.apply_within(rule, &edges, rest, now);
        let Ruling { refused, wait, mark, .. } = outcome.unwrap_or(ruling);
        Ruling { refused, wait, mark, remaining: ruling.remaining + self.credits.left(), ..ruling }
    }

    /// An allowance that has grown pays what the window owes, and then new credits do.
    fn pay_debt(&mut self, allowance: f64) {
        if self.window.balance < 0.0 {
            let debt = (-self.window.balance).min(self.count.count - allowance).max(0.0);
            let unpaid = self.window.spend(&mut self.credits, debt);
            self.count.count -= debt - unpaid;
            self.window.balance = 0.0 - unpaid;
        }
    }

    /// Spending that cannot be refused takes the allowance that is `left`, then credits, and then leaves a debt.
    fn charge(&mut self, rule: &Rule, charge: Charge, left: f64) -> Verb {
        let paid = charge.tokens.min(left);
        let unpaid = self.window.spend(&mut self.credits, charge.tokens - paid);
        self.count.count += paid;
        let debt = rule.within_cap(&Charge { tokens: unpaid, ..charge }, self.count.count);
        self.count.count += debt;
        self.window.balance -= debt;
        Verb::Peek
    }

    /// Work is paid for by the window that let it pass, under the numbers of its own claim.
    fn charge_previous(&mut self, rule: &Rule, tokens: f64, mark: f64) -> Verb {
        if mark >= self.previous.start {
            let paid = tokens.min(rule.burst - self.previous.balance).max(0.0);
            let unpaid = self.previous.spend(&mut self.credits, tokens - paid);
            self.previous.balance += paid + unpaid;
        }
        Verb::Peek
    }

    /// It undoes spending from the last: debt, then credits, then the allowance. Returns what is left to do.
    fn refund(&mut self, tokens: f64, mark: f64) -> Verb {
        if mark >= self.window.end {
            return Verb::Adjust { tokens, mark };
        } else if mark == 0.0 || mark >= self.window.start {
            let owed = tokens.min(-self.window.balance);
            self.window.balance += owed;
            return Verb::Adjust {
                tokens: owed + self.window.refund(&mut self.credits, tokens - owed),
                mark,
            };
        } else if mark >= self.previous.start {
            let rest = self.previous.refund(&mut self.credits, tokens);
            self.previous.balance = (self.previous.balance - rest).max(0.0);
        }
        Verb::Peek
    }

    /// Takes from another copy of this account whatever shows that this one is behind.
    pub fn merge(&mut self, known: &Self) {
        if known.window.start > self.window.start || self.window.end == 0.0 {
            (self.window, self.previous) = (known.window, known.previous);
        }
        if known.window.start == self.window.start && known.window.spent > self.window.spent {
            // The other copy is the later one, so a debt that it has paid must not be paid again.
            self.count.count =
                (self.count.count - (known.window.balance - self.window.balance).max(0.0)).max(0.0);
            self.window.balance = known.window.balance;
        }
        self.starts = self.starts.or(known.starts);
        for window in [&mut self.window, &mut self.previous] {
            window.merge(&known.window);
            window.merge(&known.previous);
        }
        self.credits.merge(&known.credits);
    }
}
