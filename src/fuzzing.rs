//! What the fuzzers in `fuzz/` check of the parsers, besides that nothing panics. A tab parts an input in two.

#![allow(clippy::unwrap_used, missing_docs, unreachable_pub, reason = "a panic is a finding")]

use tollgate_config::Sources;

use crate::builder::Gateway;
use crate::compile::{Compiled, Discovered, Purpose};
use crate::key::Template;
use crate::limit::WrittenRate;
use crate::message::{Body, Peer, Request, path};
use crate::predicate::PathPattern;
use crate::replay::Parser;

fn halves(text: &str) -> (&str, &str) {
    text.split_once('\t').unwrap_or((text, "/a/b"))
}

fn compile(settings: &[(&str, &str)]) -> Compiled {
    let gateway = settings.iter().fold(Gateway::new(), |gateway, (name, value)| gateway.set(*name, value));
    gateway.blueprint.compile(&Discovered::default(), Purpose::DryRun)
}

fn arrive(target: &str, header: &str, compiled: &Compiled) -> Option<Request> {
    let request =
        http::Request::get(target).header("host", "a.test").header("cookie", header).header("x", header);
    let peer = Peer::new(([127, 0, 0, 1], 1).into(), false);
    compiled.table.arrive(request.body(Body::default()).ok()?, &peer).ok()
}

pub fn normalisation(text: &str) {
    let Ok(normal) = path::normalise(text) else { return };
    assert_eq!(path::normalise(&normal).as_deref(), Ok(&*normal), "normalising twice changes {text:?}");
    assert!(!path::climbs(&normal) && !normal.contains("//"), "{text:?} becomes {normal:?}");
    assert!(path::as_key(&normal).starts_with('/'));
}

/// The index must find a route exactly when its pattern matches.
pub fn path_patterns(text: &str) {
    let (written, target) = halves(text);
    let Ok(pattern) = PathPattern::parse(written, true) else { return };
    if !written.starts_with('/') || written.trim() != written || written.contains("${") {
        return;
    }
    let compiled = compile(&[
        ("spring.cloud.gateway.routes[0].uri", "no://op"),
        ("spring.cloud.gateway.routes[0].predicates[0].name", "Path"),
        ("spring.cloud.gateway.routes[0].predicates[0].args.pattern", written),
    ]);
    let Some(request) = arrive(target, "", &compiled) else { return };
    let found = compiled.table.routes.find(&request).map(|(_, route)| route.conditions.capture(&request));
    assert_eq!(found.is_some(), pattern.matches(request.path()), "{text:?}");
}

pub fn key_templates(text: &str) {
    thread_local!(static EMPTY: Compiled = compile(&[]));
    let (written, target) = halves(text);
    let Some(request) = EMPTY.with(|compiled| arrive(target, target, compiled)) else { return };
    for template in Template::parse(written).into_iter().chain([Template::parse_leniently(written)]) {
        let _ = template.render(&request, "route");
    }
}

pub fn placeholders(text: &str) {
    let (first, second) = halves(text);
    let properties = Sources::new().set("a", first).set("b", second).load();
    let found = properties.root().get("a").value_or_blank().unwrap();
    assert!(first.contains("${") || found.text() == first, "{text:?}");
}

/// A rate that is accepted must also compile, and be put into words.
pub fn rates(text: &str) {
    let (rate, rest) = halves(text);
    let (burst, algorithm) = halves(rest);
    if WrittenRate::parse(rate).is_ok() {
        let limit = [
            ("tollgate.limits.a.rate", rate),
            ("tollgate.limits.a.burst", burst),
            ("tollgate.limits.a.algorithm", algorithm),
        ];
        compile(&limit).table.limits.iter().for_each(|limit| assert!(!limit.policy.description.is_empty()));
    }
}

pub fn log_lines(bytes: &[u8]) {
    let mut parser = Parser::default();
    for line in bytes.split(|&byte| byte == b'\n') {
        parser.parse(line, 1);
    }
}

#[test]
fn the_seeds_and_past_findings_pass() {
    include_str!("../fuzz/seeds/normalisation").lines().for_each(normalisation);
    include_str!("../fuzz/seeds/path_patterns").lines().for_each(path_patterns);
    include_str!("../fuzz/seeds/key_templates").lines().for_each(key_templates);
    include_str!("../fuzz/seeds/placeholders").lines().for_each(placeholders);
    include_str!("../fuzz/seeds/rates").lines().for_each(rates);
    for line in include_str!("../fuzz/seeds/log_lines").lines() {
        log_lines(line.as_bytes());
    }
    assert!(
        Parser::default()
            .parse(include_bytes!("../fuzz/seeds/log_lines").split(|&byte| byte == b'\n').next().unwrap(), 1)
            .is_some()
    );
}
