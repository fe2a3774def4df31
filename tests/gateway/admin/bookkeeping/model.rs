//! What one sequential, faultless bookkeeper would hold for a customer, within one window.

use std::collections::BTreeMap;

pub(super) const GOLD_QUOTA: u64 = 25;

#[derive(Clone, Copy, Debug)]
pub(super) enum Change {
    Grant(i64),
    Credits {
        amount: i64,
        expires: bool,
    },
    Block,
    Gold,
    /// Lifts the block if there is one, and else the plan.
    Undo,
    Reset,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Account {
    /// The limit's own, which a reload changes.
    pub(super) quota: u64,
    pub(super) is_gold: bool,
    pub(super) is_blocked: bool,
    pub(super) granted: u64,
    pub(super) credits: u64,
    /// The bill, by route.
    pub(super) used: BTreeMap<&'static str, u64>,
    pub(super) from_credits: u64,
    /// What counts against the allowance, and the part of that which nothing has paid for.
    pub(super) count: u64,
    pub(super) debt: u64,
}

/// Takes as much of `wanted` as there is.
fn draw(from: &mut u64, wanted: u64) -> u64 {
    let part = wanted.min(*from);
    *from -= part;
    part
}

impl Account {
    pub(super) fn allowance(&self) -> u64 {
        self.granted + if self.is_gold { GOLD_QUOTA } else { self.quota }
    }

    pub(super) fn remaining(&self) -> u64 {
        self.allowance().saturating_sub(self.count)
    }

    pub(super) fn admits(&self, cost: u64) -> bool {
        !self.is_blocked && cost <= self.remaining() + self.credits
    }

    pub(super) fn charge(&mut self, route: &'static str, cost: u64) {
        *self.used.entry(route).or_default() += cost;
        self.debt += cost.saturating_sub(self.remaining());
        self.count += cost;
        self.pay_debt();
    }

    /// A refund clears debt, then returns credits, and then the allowance.
    pub(super) fn settle(&mut self, route: &'static str, estimate: u64, cost: u64) {
        let refund = estimate.saturating_sub(cost);
        *self.used.entry(route).or_default() -= refund;
        let cleared = draw(&mut self.debt, refund);
        let returned = draw(&mut self.from_credits, refund - cleared);
        self.credits += returned;
        draw(&mut self.count, refund - returned);
        self.charge(route, cost.saturating_sub(estimate));
    }

    pub(super) fn change(&mut self, change: Change) {
        match change {
            Change::Grant(tokens) => self.granted = self.granted.saturating_add_signed(tokens),
            Change::Credits { amount, .. } => self.credits = self.credits.saturating_add_signed(amount),
            Change::Block => self.is_blocked = true,
            Change::Gold => self.is_gold = true,
            Change::Undo if self.is_blocked => self.is_blocked = false,
            Change::Undo => self.is_gold = false,
            Change::Reset => self.count = 0,
        }
        self.pay_debt();
    }

    /// A greater allowance pays first, and then credits do.
    pub(super) fn pay_debt(&mut self) {
        self.debt = self.debt.min(self.count.saturating_sub(self.allowance()));
        let paid = draw(&mut self.credits, self.debt);
        (self.debt, self.count, self.from_credits) =
            (self.debt - paid, self.count - paid, self.from_credits + paid);
    }
}
