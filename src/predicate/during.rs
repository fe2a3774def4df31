//! `During`: a span of the clock on the wall, on some days of each week.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tollgate_config::Call;

use super::{Predicate, PredicateReader};
use crate::message::Request;
use crate::setting::parse_zone;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const DAY: i32 = 86_400;
const EXAMPLE: &str = "write for example During=MON-FRI, 09:00-18:00, Asia/Shanghai";

struct Schedule {
    /// Whether spans begin on each day of the week, from Monday.
    days: [bool; 7],
    /// In seconds after midnight. An end before the start is on the next day.
    spans: Vec<(i32, i32)>,
    zone: TimeZone,
}

fn parse_days(text: &str) -> Option<impl Iterator<Item = usize> + use<>> {
    let day = |name: &str| {
        let name = name.trim().to_lowercase();
        DAYS.iter().position(|day| name.len() >= 3 && day.starts_with(&name))
    };
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (first, last) = (day(first)?, day(last)?);
    Some((first..=first + (last + 7 - first) % 7).map(|day| day % 7))
}

fn parse_span(text: &str) -> Option<(i32, i32)> {
    let second = |time: &str| {
        let parts = time.trim().split(':').map(|part| part.parse::<u8>().ok().filter(|part| *part < 60));
        let parts = parts.collect::<Option<Vec<_>>>().filter(|parts| (2..=3).contains(&parts.len()))?;
        Some(parts.iter().zip([3600, 60, 1]).map(|(&part, unit)| i32::from(part) * unit).sum())
            .filter(|sum| *sum <= DAY)
    };
    let (start, end) = text.split_once('-')?;
    Some((second(start)?, second(end)?)).filter(|(start, end)| start != end && *start < DAY)
}

impl Schedule {
    fn add(&mut self, part: &str) -> Result<(), &'static str> {
        if part.starts_with(|first: char| first.is_ascii_digit()) {
            self.spans.push(
                parse_span(part).ok_or("write two different times, such as 09:00-18:00 or 22:00-06:00")?,
            );
        } else if let Some(days) = parse_days(part) {
            days.for_each(|day| self.days[day] = true);
        } else {
            self.zone = parse_zone(part)
                .map_err(|_| "write days such as MON-FRI, or a zone such as Asia/Shanghai")?;
        }
        Ok(())
    }

    fn holds_at(&self, moment: Timestamp) -> bool {
        let local = self.zone.to_datetime(moment);
        let second =
            i32::from(local.hour()) * 3600 + i32::from(local.minute()) * 60 + i32::from(local.second());
        let begins = |days_ago: i8| {
            let day = local.weekday().wrapping_sub(days_ago).to_monday_zero_offset();
            self.days[day as usize] || self.days == [false; 7]
        };
        self.spans.iter().any(|&(start, end)| match start < end {
            true => (start..end).contains(&second) && begins(0),
            false => second >= start && begins(0) || second < end && begins(1),
        })
    }
}

pub(super) fn during(call: &Call<'_>, _: &PredicateReader<'_>) -> Option<Arc<dyn Predicate>> {
    let mut schedule = Schedule { days: [false; 7], spans: Vec::new(), zone: TimeZone::UTC };
    for part in call.gather().iter().flat_map(|value| value.split(',')) {
        part.convert(|text| schedule.add(text.trim()))?;
    }
    if schedule.spans.is_empty() {
        call.name().error("During has no times", EXAMPLE);
    }
    Some(Arc::new(move |request: &Request| schedule.holds_at(request.time())))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The minutes in which it holds, in the 48 hours from a moment.
    fn minutes(parts: &[&str], from: &str) -> Vec<i64> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let mut schedule = Schedule { days: [false; 7], spans: Vec::new(), zone };
        parts.iter().for_each(|part| schedule.add(part).unwrap());
        let from = from.parse::<Timestamp>().unwrap().as_second();
        (0..48 * 60)
            .filter(|minute| schedule.holds_at(Timestamp::from_second(from + 60 * minute).unwrap()))
            .collect()
    }

    #[test]
    fn it_follows_the_wall_clock_through_both_changes() {
        let (spring, autumn) = ("2027-03-27T00:00Z", "2027-10-30T00:00Z");
        assert_eq!(minutes(&["9:00-09:01"], spring), [8 * 60, (24 + 7) * 60]);
        assert_eq!(minutes(&["09:00-09:01"], autumn), [7 * 60, (24 + 8) * 60]);
        assert_eq!(minutes(&["SUN", "02:00-03:00"], spring).len(), 0);
        assert_eq!(minutes(&["SUN", "02:00-03:00"], autumn).len(), 120);
        assert_eq!(minutes(&["sat", "22:00-06:00"], spring), Vec::from_iter(21 * 60..28 * 60));
    }

    #[test]
    fn days_may_pass_the_end_of_the_week() {
        assert_eq!(
            minutes(&["Friday-MON", "00:00-24:00", "UTC"], "2027-01-04T00:00Z"),
            Vec::from_iter(0..24 * 60)
        );
        assert_eq!(
            ["9-10", "09:00-09:00", "09:60-10:00", "24:00-01:00", "09:00-24:01"].map(parse_span),
            [None; 5]
        );
    }
}
