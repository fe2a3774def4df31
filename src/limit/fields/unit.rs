//! `unit`: a limit that counts money. One token is then a millionth of the currency.

use compact_str::CompactString;
use tollgate_config::{Node, Value};
use tollgate_limit::MAX_TOKENS;

use super::{Definition, Field, Written};
use crate::limit::Amount;
use crate::limit::amount::MILLION;
use crate::setting::{Declarations, Form, Setting};

const UNIT: Setting<Form> =
    Setting::new("unit", Form::Text, "A currency's code, which makes the limit's numbers amounts of money")
        .examples(&["USD", "CNY"])
        .unless_set("Whole tokens");

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Unit(Option<CompactString>);

impl From<Option<CompactString>> for Unit {
    fn from(currency: Option<CompactString>) -> Self {
        Self(currency)
    }
}

impl Unit {
    /// The unit of the limit that is written here, for the fields whose numbers depend on it. It reports nothing.
    pub(in crate::limit) fn of(limit: &Node<'_>) -> Self {
        Self(UNIT.value(limit).map(|code| code.text().trim().to_uppercase().into()))
    }

    /// "USD". `None` for whole tokens.
    pub(crate) fn currency(&self) -> Option<&str> {
        self.0.as_deref()
    }

    /// The tokens that are written as `1`.
    pub(crate) fn one(&self) -> u64 {
        if self.0.is_some() { MILLION } else { 1 }
    }

    fn millionths_per_token(&self) -> i128 {
        (MILLION / self.one()).into()
    }

    /// The tokens in an amount, which may be below zero. The error is fit for an operator.
    pub(crate) fn read(&self, amount: &Amount) -> Result<i64, String> {
        let tokens = self.exact_tokens(*amount)?;
        if tokens.unsigned_abs() > MAX_TOKENS.into() {
            return Err(format!("an amount is at most {}", self.show(MAX_TOKENS)));
        }
        Ok(tokens as i64)
    }

    /// The same for a cost. One that is too large to hold is still a cost, and one that no bucket can pay.
    pub(crate) fn read_cost(&self, amount: &Amount) -> Result<u64, String> {
        match self.exact_tokens(*amount)? {
            ..0 => Err("a cost cannot be below zero".into()),
            tokens => Ok(tokens.try_into().unwrap_or(u64::MAX)),
        }
    }

    fn exact_tokens(&self, amount: Amount) -> Result<i128, String> {
        if amount.millionths % self.millionths_per_token() != 0 {
            return Err(format!("{amount} is not a whole number, and this limit has no unit"));
        }
        Ok(amount.millionths / self.millionths_per_token())
    }

    pub(crate) fn show(&self, tokens: u64) -> Amount {
        Amount { millionths: i128::from(tokens) * self.millionths_per_token() }
    }

    pub(crate) fn show_signed(&self, tokens: i64) -> Amount {
        Amount { millionths: i128::from(tokens) * self.millionths_per_token() }
    }

    /// "0.25 USD", or a bare number of tokens.
    pub(crate) fn in_words(&self, tokens: u64) -> String {
        self.0.as_ref().map_or_else(|| tokens.to_string(), |code| format!("{} {code}", self.show(tokens)))
    }

    /// The tokens that cover a cost.
    pub(crate) fn round_up(&self, cost: Amount) -> u64 {
        let tokens =
            cost.millionths.max(0).unsigned_abs().div_ceil(self.millionths_per_token().unsigned_abs());
        tokens.try_into().unwrap_or(u64::MAX)
    }

    /// A cost that a request or a response states. Money is rounded up to a millionth, and tokens must be whole.
    pub(super) fn parse_cost(&self, text: &str) -> Option<u64> {
        let text = text.trim();
        if self.0.is_some() {
            return Amount::parse_cost(text).map(|cost| self.round_up(cost));
        }
        (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()))
            .then(|| text.parse().unwrap_or(u64::MAX))
    }

    /// A sum of money in a file.
    pub(in crate::limit) fn parse_money(&self, text: &str) -> Result<u64, &'static str> {
        let tokens = Amount::parse(&text.replace('_', "")).and_then(|amount| self.read(&amount).ok());
        let help = "write an amount from 0 to 9007199254.740991 with up to six decimals, such as 0.25";
        tokens.and_then(|tokens| tokens.try_into().ok()).ok_or(help)
    }

    /// A number of tokens or a sum of money in a file. `None` if it is wrong, which has been reported.
    pub(super) fn convert(&self, value: &Value<'_>) -> Option<u64> {
        match self.0 {
            Some(_) => value.convert(|text| self.parse_money(text)),
            None => value.number(0..=MAX_TOKENS),
        }
    }
}

impl Field for Unit {
    const SETTINGS: Declarations = &[&UNIT];

    fn read(Written { node, unit, .. }: &Written<'_, '_>) -> Option<Self> {
        let Some(code) = UNIT.value(node) else { return Some(Self(None)) };
        code.convert(|code| {
            let is_code = (3..=5).contains(&code.len()) && code.bytes().all(|it| it.is_ascii_alphabetic());
            is_code.then(|| unit.clone()).ok_or("write a currency's code, such as USD or CNY")
        })
    }

    fn check(&self, limit: &Definition, written: &Written<'_, '_>) {
        if limit.numbers.concurrency.is_some() {
            written.report_idle(&[UNIT.key], "a request in flight holds exactly one slot");
        } else if self.0.is_some() && limit.rls.is_set() {
            let help = "remove unit or rls, or charge money through /api/decide";
            UNIT.node(written.node).error("Envoy counts whole hits, which are not money", help);
        }
    }

    fn describe(&self, limit: &Definition, clauses: &mut Vec<String>) {
        let cost = limit.cost.fixed().filter(|_| self.0.is_some());
        let verb = if limit.settle.states_cost() { "reserves" } else { "costs" };
        clauses.extend(cost.map(|cost| format!("a request {verb} {}", self.in_words(cost))));
    }
}
