//! The fields of Sentinel's JSON.

use std::ops::RangeInclusive;

use tollgate_config::{Node, Value};

/// What Sentinel's dashboard stores beside each rule, for its own use.
const OF_THE_DASHBOARD: [&str; 6] = ["id", "app", "ip", "port", "gmtCreate", "gmtModified"];
/// Fields of Sentinel's other rules that are often copied in, with the value at which they ask for nothing.
const OF_OTHER_RULES: [(&str, &str); 3] =
    [("limitApp", "default"), ("strategy", "0"), ("clusterMode", "false")];

/// Java writes a `double` as `5.0` or `1.0E7`. Sentinel's limiter drops a count's fraction.
pub(super) fn count(value: &Value<'_>, most: u64) -> Option<u64> {
    value.convert(|text| {
        let number = text.parse::<f64>().ok().filter(|number| (0.0..=most as f64).contains(number));
        number.map(|number| number as u64).ok_or_else(|| format!("write a number from 0 to {most}"))
    })
}

/// A whole number in any spelling. `None` if it is wrong, which has been reported.
pub(super) fn whole(node: &Node<'_>, name: &str, default: u64, range: RangeInclusive<u64>) -> Option<u64> {
    let Some(value) = node.get(name).value() else { return Some(default) };
    value.convert(|text| {
        let number = text.parse::<f64>().ok().filter(|number| *number >= 0.0 && number.fract() == 0.0);
        let number = number.map(|number| number as u64).filter(|number| range.contains(number));
        number.ok_or_else(|| format!("write a whole number from {} to {}", range.start(), range.end()))
    })
}

/// For a rule or an API group that has been read.
pub(super) fn report_unread(node: &Node<'_>) {
    OF_THE_DASHBOARD.iter().for_each(|name| node.get(name).accept());
    for (name, idle) in OF_OTHER_RULES {
        if let Some(value) = node.get(name).value().filter(|value| value.text() != idle) {
            value.warn(format!("{} has no effect", value.name()), "a gateway rule has no such field");
        }
    }
    for (value, spelling) in node.unread() {
        let help = spelling.map_or("remove it".into(), |name| format!("did you mean {name}?"));
        value.warn(format!("{} has no effect", value.name()), help);
    }
}
