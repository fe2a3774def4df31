//! The fixed window: a count that starts again at each edge of the calendar.

use std::ops::Range;

use super::calendar::Edges;
use super::{Charge, Rule, Ruling, Verb};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Count {
    pub(crate) count: f64,
    /// A moment in the window that `count` belongs to: a later window while work is queued for it.
    ///
    /// Otherwise it is that window's last microsecond. Under another zone or period the count then lasts to the first
    /// edge after it, so no change cuts a window short.
    pub(crate) at: f64,
}

impl Count {
    pub(super) fn apply(&mut self, rule: &Rule, verb: Verb, now: f64) -> Ruling {
        let edges = rule.edges(now);
        let present = self.enter(&edges, now);
        if self.at == now || self.count == 0.0 && !self.is_queued(&edges.window(self.at), now) {
            self.at = present.end - 1.0;
        }
        self.apply_within(rule, &edges, verb, now)
    }

    /// Forgets a count from a window that has ended, and gives the present one.
    pub(super) fn enter(&mut self, edges: &Edges, now: f64) -> Range<f64> {
        let present = edges.window(now);
        if self.at < present.start {
            self.count = 0.0;
        }
        self.at = self.at.max(now);
        present
    }

    /// The earliest time whose spending is in the count.
    pub(super) fn counts_from(&self, edges: &Edges, now: f64) -> f64 {
        let window = edges.window(self.at);
        if self.is_queued(&window, now) { window.start } else { window.start.min(edges.window(now).start) }
    }

    pub(super) fn apply_within(&mut self, rule: &Rule, edges: &Edges, verb: Verb, now: f64) -> Ruling {
        let mut ruling = Ruling::default();
        match verb {
            Verb::Take { cost, max_wait, .. } => ruling = self.take(rule, edges, cost, max_wait, now),
            Verb::Adjust { tokens, mark } | Verb::Cancel { cost: tokens, mark } => {
                let charged_here = mark == 0.0 || mark >= self.counts_from(edges, now);
                if tokens < 0.0 || charged_here {
                    self.count = (self.count - tokens).max(0.0);
                }
            }
            Verb::Charge(charge) => self.charge(rule, edges, &charge, now),
            _ => {}
        }
        let window = edges.window(self.at);
        let queued = self.is_queued(&window, now);
        ruling.remaining = if queued { 0.0 } else { (rule.burst - self.count).max(0.0) };
        ruling.reset = if queued || self.count > 0.0 { window.end - now } else { 0.0 };
        ruling
    }

    /// A queue puts `at` on the very edge. Anywhere else in a later window, the clock has stepped back.
    pub(super) fn is_queued(&self, window: &Range<f64>, now: f64) -> bool {
        self.at == window.start && self.at > now
    }

    /// Spending from a window that has ended is not charged to the next.
    fn charge(&mut self, rule: &Rule, edges: &Edges, charge: &Charge, now: f64) {
        let (window, mark) = (edges.window(self.at), charge.mark);
        if mark >= window.end && mark == edges.window(mark).start {
            *self = Self { count: rule.within_cap(charge, 0.0), at: mark };
        } else if mark >= self.counts_from(edges, now) {
            self.count += rule.within_cap(charge, self.count);
        }
    }

    fn take(&mut self, rule: &Rule, edges: &Edges, cost: f64, max_wait: f64, now: f64) -> Ruling {
        let window = edges.window(self.at);
        let fits = cost <= rule.burst - self.count;
        let wait = match fits {
            false => window.end - now,
            true if self.is_queued(&window, now) => window.start - now,
            true => 0.0,
        };
        if wait > max_wait {
            return Ruling::refusal(wait - max_wait);
        }
        *self = if fits {
            Self { count: self.count + cost, ..*self }
        } else {
            Self { count: cost, at: window.end }
        };
        Ruling { wait, mark: self.at, ..Ruling::default() }
    }
}
