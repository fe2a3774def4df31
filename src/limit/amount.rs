//! Decimal numbers that are read and written without rounding.

use std::fmt;

use serde::de::Visitor;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

const DECIMALS: u32 = 6;
pub(super) const MILLION: u64 = 10_u64.pow(DECIMALS);
/// From here on, two amounts that differ by a millionth may be the same double.
const LEAST_INEXACT_DOUBLE: f64 = (1_u64 << 33) as f64;

/// A number of tokens or a sum of money as users write it, with up to six decimals.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Amount {
    pub(super) millionths: i128,
}

impl Amount {
    /// `None` if it is no number, or has more than six decimals.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::truncated(text).and_then(|(amount, is_exact)| is_exact.then_some(amount))
    }

    /// What somebody else has worked out as a cost, rounded up to a millionth. `None` if it is below zero.
    pub(super) fn parse_cost(text: &str) -> Option<Self> {
        let (Self { millionths }, is_exact) = Self::truncated(text).filter(|_| !text.starts_with('-'))?;
        Some(Self { millionths: millionths.saturating_add((!is_exact).into()) })
    }

    /// Reads `12`, `-0.5` or `1.5E-4`, and says whether that lost no digit. A number too large to hold saturates.
    fn truncated(text: &str) -> Option<(Self, bool)> {
        let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let (digits, count) = (whole.bytes().chain(fraction.bytes()), whole.len() + fraction.len());
        if count == 0 || !digits.clone().all(|digit| digit.is_ascii_digit()) {
            return None;
        }
        let shift = i64::from(DECIMALS) + i64::from(exponent.parse::<i32>().ok()?) - fraction.len() as i64;
        let kept = count.saturating_add_signed(shift.min(0) as isize);
        let append = |sum: i128, digit: u8| sum.saturating_mul(10).saturating_add((digit - b'0').into());
        let scale = 10_i128.saturating_pow(shift.clamp(0, 40) as u32);
        let millionths = digits.clone().take(kept).fold(0, append).saturating_mul(scale) * sign;
        Some((Self { millionths }, digits.skip(kept).all(|digit| digit == b'0')))
    }

    fn whole(number: impl Into<i128>) -> Self {
        Self { millionths: number.into() * i128::from(MILLION) }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (size, million) = (self.millionths.unsigned_abs(), u128::from(MILLION));
        write!(f, "{}{}", if self.millionths < 0 { "-" } else { "" }, size / million)?;
        match size % million {
            0 => Ok(()),
            fraction => write!(f, ".{}", format!("{fraction:06}").trim_end_matches('0')),
        }
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let million = i128::from(MILLION);
        match i64::try_from(self.millionths / million) {
            Ok(whole) if self.millionths % million == 0 => serializer.serialize_i64(whole),
            _ => RawValue::from_string(self.to_string()).map_err(S::Error::custom)?.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AmountVisitor)
    }
}

struct AmountVisitor;

impl Visitor<'_> for AmountVisitor {
    type Value = Amount;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number with up to six decimals")
    }

    fn visit_i64<E>(self, number: i64) -> Result<Amount, E> {
        Ok(Amount::whole(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Amount, E> {
        Ok(Amount::whole(number))
    }

    /// The shortest text that gives this double is the text that was sent.
    fn visit_f64<E: serde::de::Error>(self, number: f64) -> Result<Amount, E> {
        if number.abs() >= LEAST_INEXACT_DOUBLE {
            return Err(E::custom("so large a number must be written as a whole number"));
        }
        Amount::parse(&number.to_string()).ok_or_else(|| E::custom("an amount has at most six decimals"))
    }
}

impl utoipa::PartialSchema for Amount {
    fn schema() -> RefOr<Schema> {
        let help = "A whole number of tokens. For a limit with a unit, money with up to six decimals.";
        ObjectBuilder::new().schema_type(Type::Number).description(Some(help)).into()
    }
}

impl utoipa::ToSchema for Amount {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_amount_comes_back_from_text_and_json_as_it_was() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let most = 10_i128.pow(random.u32(1..=16)).min(8_589_934_592_000_000);
            let amount = Amount { millionths: random.i128(1 - most..most) };
            let json = serde_json::to_string(&amount).unwrap();
            assert_eq!(json, amount.to_string());
            assert_eq!(serde_json::from_str::<Amount>(&json).unwrap(), amount, "{json}");
            assert_eq!(Amount::parse(&json), Some(amount));
            assert_eq!(Amount::parse(&format!("{}E-6", amount.millionths)), Some(amount));
        }
    }

    #[test]
    fn only_a_cost_is_rounded_and_that_is_upwards() {
        let cost = |text| Amount::parse_cost(text).map(|amount| amount.millionths);
        assert_eq!(["0.07", "1.1e-6", "1e-400", "0.0000010"].map(cost), [70_000, 2, 1, 1].map(Some));
        assert_eq!(cost("1e400"), Some(i128::MAX));
        for text in ["", ".", "e", "1e", "-1", "+1", "1.2.3", "1,5", "NaN", "１"] {
            assert_eq!(cost(text), None, "{text}");
        }
        assert_eq!(Amount::parse("0.0000001"), None);
        assert!(serde_json::from_str::<Amount>("0.30000000000000004").is_err());
    }
}
