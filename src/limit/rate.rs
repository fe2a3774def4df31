//! Rates as they are written: `10/s`, `1/30s`, `1000/month`, `1MB/s`.

use std::fmt;
use std::time::Duration;

use tollgate_config::{parse_duration, parse_size};
use tollgate_limit::{MAX_TOKENS, Window};

use super::Unit;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct WrittenRate {
    pub(crate) tokens: u64,
    pub(crate) window: Window,
    pub(crate) is_bytes: bool,
}

impl WrittenRate {
    pub(crate) fn every(tokens: u64, period: Duration) -> Self {
        Self { tokens, window: Window::Every(period), is_bytes: false }
    }

    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        Self::parse_in(&Unit::default(), text)
    }

    pub(crate) fn parse_in(unit: &Unit, text: &str) -> Result<Self, &'static str> {
        const SHAPE: &str =
            "write a whole number and a period, such as 10/s, 6/min, 1/30s, 1000/day or 1MB/s";
        let (amount, period) = text.split_once('/').ok_or(SHAPE)?;
        let (amount, period) = (amount.trim(), period.trim().to_lowercase());
        let tokens = match unit.currency() {
            Some(_) => unit.parse_money(amount)?,
            None => parse_size(amount).ok_or(SHAPE)?,
        };
        if amount.ends_with('b') && amount.contains(char::is_uppercase) {
            return Err("rates are in bytes, not bits; write for example 1MB/s");
        }
        if tokens > MAX_TOKENS {
            return Err("a count is at most 9007199254740991");
        }
        let window = if ["month", "1month"].contains(&period.replace(' ', "").as_str()) {
            Window::Month
        } else if ["year", "1year"].contains(&period.replace(' ', "").as_str()) {
            Window::Year
        } else {
            let counted = if period.starts_with(char::is_alphabetic) { format!("1{period}") } else { period };
            let period =
                parse_duration(&counted).filter(|_| counted.ends_with(char::is_alphabetic)).ok_or(SHAPE)?;
            if period < Duration::from_millis(1) {
                return Err("the period is zero or under a millisecond; write for example 10/s");
            }
            Window::Every(period)
        };
        Ok(Self { tokens, window, is_bytes: amount.ends_with(char::is_alphabetic) })
    }

    /// A month counts as 30 days here and a year as 365, for headers and for pacing only.
    pub(crate) fn period(self) -> Duration {
        match self.window {
            Window::Every(period) => period,
            Window::Year => Duration::from_secs(365 * 86_400),
            _ => Duration::from_secs(30 * 86_400),
        }
    }
}

/// "5 s", "minute" or "250 ms": what follows "per".
pub(crate) struct Period(pub(crate) Duration);

impl Period {
    /// "1 minute", where the period stands alone.
    pub(crate) fn counted(&self) -> String {
        let text = self.to_string();
        if text.starts_with(char::is_alphabetic) { format!("1 {text}") } else { text }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [
            (86_400_000, "day", "days"),
            (3_600_000, "hour", "h"),
            (60_000, "minute", "min"),
            (1000, "second", "s"),
        ];
        let millis = self.0.as_millis();
        match units.into_iter().find(|&(size, ..)| millis >= size && millis.is_multiple_of(size)) {
            Some((size, one, _)) if size == millis => f.write_str(one),
            Some((size, _, many)) => write!(f, "{} {many}", millis / size),
            None => write!(f, "{millis} ms"),
        }
    }
}

/// "1 MB"
pub(crate) fn size_in_words(bytes: u64) -> String {
    let unit = [(30, "GB"), (20, "MB"), (10, "KB")]
        .into_iter()
        .find(|&(bits, _)| bytes > 0 && bytes.trailing_zeros() >= bits);
    unit.map_or_else(|| format!("{bytes} bytes"), |(bits, unit)| format!("{} {unit}", bytes >> bits))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_counts_sizes_and_periods() {
        let every = |tokens, seconds| Ok(WrittenRate::every(tokens, Duration::from_secs(seconds)));
        assert_eq!(WrittenRate::parse("6/min"), every(6, 60));
        assert_eq!(WrittenRate::parse("1 / 30S"), every(1, 30));
        assert_eq!(WrittenRate::parse("10_000/Day"), every(10_000, 86_400));
        assert_eq!(WrittenRate::parse("5/month").unwrap().window, Window::Month);
        assert_eq!(WrittenRate::parse("5 / Year").unwrap().window, Window::Year);
        assert_eq!(WrittenRate::parse("2MB/s").map(|rate| (rate.tokens, rate.is_bytes)), Ok((2 << 20, true)));
    }

    #[test]
    fn refuses_what_is_unclear() {
        for text in [
            "10",
            "10/",
            "10Mb/s",
            "10/5",
            "1.5/s",
            "-1/s",
            "1/0s",
            "1/us",
            "1/2month",
            "9007199254740992/s",
            "1/11111d",
        ] {
            assert!(WrittenRate::parse(text).is_err(), "{text}");
        }
    }
}
