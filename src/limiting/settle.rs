//! A limit's `settle`.

use std::ops::RangeInclusive;

use tollgate_config::Node;

use crate::limit::{LONGEST_PATH, Settlement};
use crate::setting::parse_status;

pub(super) fn read_settlement(node: &Node<'_>) -> Option<Settlement> {
    if let Some(value) = node.value() {
        let help = "write `settle: {header: NAME}`, `settle: {json: usage.total_tokens}` or `settle: {statuses: [401]}`";
        value.error("settle does not say how", help);
    }
    let header = node.get("header").value().and_then(|name| name.convert(str::parse));
    let json = node.get("json").values().iter().filter_map(|term| term.convert(parse_term)).collect();
    let statuses = node.get("statuses").values().iter().filter_map(|it| it.convert(parse_statuses)).collect();
    Some(Settlement { header, json, statuses }).filter(|it| it.states_cost() || !it.statuses.is_empty())
}

fn parse_term(text: &str) -> Result<Vec<String>, &'static str> {
    let paths: Vec<String> = text.split('|').map(|path| path.trim().into()).collect();
    let is_letter = |character: char| character.is_alphanumeric() || "_-@#:".contains(character);
    let is_name = |name: &str| name.chars().all(is_letter) && name.split('-').all(|word| !word.is_empty());
    let is_path = |path: &String| {
        let first = path.split('.').next().unwrap_or_default();
        // A name may have a dash, but `usage.total-usage.cached` is a subtraction.
        let is_sum =
            first.starts_with(|it: char| it.is_ascii_digit()) || path.contains(&format!("-{first}."));
        path.len() < LONGEST_PATH && path.split('.').all(is_name) && !is_sum
    };
    paths
        .iter()
        .all(is_path)
        .then_some(paths)
        .ok_or("write names and indexes joined by dots, such as usage.total_tokens; a path does no arithmetic, and a list of paths is summed")
}

fn parse_statuses(text: &str) -> Result<RangeInclusive<u16>, String> {
    match *text.trim().to_ascii_lowercase().as_bytes() {
        [class @ b'1'..=b'5', b'x', b'x'] => {
            Ok(u16::from(class - b'0') * 100..=u16::from(class - b'0') * 100 + 99)
        }
        _ => {
            parse_status(text).map(|status| status.as_u16()..=status.as_u16()).map_err(|why| why.to_string())
        }
    }
}

pub(super) fn describe(Settlement { header, json, statuses }: &Settlement) -> impl Iterator<Item = String> {
    let name = |range: &RangeInclusive<u16>| match range.start() {
        only if only == range.end() => only.to_string(),
        first => format!("{}xx", first / 100),
    };
    let statuses = statuses.iter().map(name).reduce(|all, one| format!("{all}, {one}"));
    let sum = json.iter().map(|paths| paths.join(" or ")).reduce(|all, one| format!("{all} + {one}"));
    [
        statuses.map(|statuses| format!("only answers {statuses} count")),
        header.as_ref().map(|header| format!("the true cost is read from {header}")),
        sum.map(|sum| format!("the true cost is {sum} in the response's JSON or events")),
    ]
    .into_iter()
    .flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_does_no_arithmetic() {
        for path in ["usage.total_tokens", "meta.billed-units.0|用量.总数"] {
            assert!(parse_term(path).is_ok(), "{path}");
        }
        for path in
            ["3*usage.a", "-usage.a", "usage.a/2", "usage.a-usage.b", "usage.a-", "(usage.a)", "0.5", "a,b"]
        {
            assert!(parse_term(path).is_err(), "{path}");
        }
    }
}
