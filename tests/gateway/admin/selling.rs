//! Runs docs/selling.md: its file, and its commands in a shell.

use std::io::Write;
use std::process::{Command, Stdio};

use jiff::{Timestamp, ToSpan, tz::TimeZone};

use super::*;

const PAGE: &str = include_str!("../../../docs/selling.md");

/// The page with the customer's present month in place of the one that it shows.
fn page_for_today() -> String {
    let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
    let start = (today - 14.days()).with().day(15).build().unwrap();
    let end = start + 1.month();
    let days = [("2026-03-15", start), ("2026-04-15", end), ("2026-04-14", end - 1.day())];
    let moved = |found: &regex::Captures<'_>| {
        days.iter().find(|(shown, _)| **shown == found[0]).map_or(found[0].into(), |(_, day)| day.to_string())
    };
    regex::Regex::new(r"\d{4}-\d\d-\d\d").unwrap().replace_all(PAGE, moved).into()
}

fn blocks<'p>(page: &'p str, language: &str) -> Vec<&'p str> {
    page.split(&format!("```{language}\n")).skip(1).filter_map(|rest| rest.split("```").next()).collect()
}

/// The commands of a console block as one script, and what the block shows them printing.
fn script_and_output(console: &str) -> (String, String) {
    let (mut script, mut output) = (String::new(), String::new());
    for line in console.split_inclusive('\n') {
        match line.strip_prefix("$ ") {
            Some(command) => script += command,
            None if script.ends_with("\\\n") => script += line,
            None => output += line,
        }
    }
    (script, output)
}

#[test]
fn the_manual_sells_an_api_from_the_first_key_to_the_invoice() {
    let (redis, upstream, receiver) = (Redis::start(), Upstream::start(), Upstream::start());
    let page = page_for_today();
    let yaml = snippets(&page)[0]
        .replace("admin.port: 9090", "admin.port: 0\n  redis.timeout: 10s")
        .replace("port: 6379", &format!("port: {}", redis.port()))
        .replace("http://127.0.0.1:9001", &upstream.url())
        .replace("http://127.0.0.1:9002", &receiver.url());
    let node = Node::of(Tollgate::start(&yaml));

    let (script, shown) = script_and_output(&blocks(&page, "console").concat());
    let script = script
        .replace("redis-cli", &format!("redis-cli -p {}", redis.port()))
        .replace("localhost:8080", &format!("127.0.0.1:{}", node.port))
        .replace("localhost:9090", &format!("127.0.0.1:{}", node.admin_port));
    // A reader stops at the notice, which is about the use at that moment.
    let commands_before_notice = script_and_output(blocks(&page, "console")[0]).0.lines().count();
    let mut lines: Vec<_> = script.lines().collect();
    lines.insert(commands_before_notice, "read -r _");
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &lines.join("\n")]).env("no_proxy", "*");
    let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    receiver.await_requests(1);
    shell.stdin.take().unwrap().write_all(b"\n").unwrap();
    let output = shell.wait_with_output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap().replace("\r\n", "\n");
    assert!(output.status.success() && printed == shown, "{}, and it printed:\n{printed}", output.status);

    let notice = |text: &str| {
        let mut notice: Value = serde_json::from_str(text).unwrap();
        assert!(notice["id"].take().is_string());
        notice
    };
    assert_eq!(notice(receiver.seen()[0]["body"].as_str().unwrap()), notice(blocks(&page, "json")[0]));
}
