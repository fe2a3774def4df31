//! `authorizeExchange`, as `tollgate.access`.

use super::Authorities;
use crate::eval::{Eval, Step, Value, unknown};
use crate::translate::part::Setting;
use crate::translate::template;
use crate::yaml::Yaml;

pub(super) fn translate(
    steps: &[Step],
    has_list: bool,
    has_tokens: bool,
    authorities: &Eval<Authorities>,
) -> Eval<Vec<Setting>> {
    let allow = |whom: &str| vec![("allow", Yaml::text(whom))];
    let (pairs, rest) = steps.as_chunks();
    if let [odd] = rest {
        return odd.unknown();
    }
    let (mut rules, mut covers_all) = (Vec::new(), false);
    for [matcher, verdict] in pairs {
        let when = predicates(matcher, verdict.name == "permitAll")?;
        let whom = match verdict.parts() {
            ("permitAll", []) => allow("anyone"),
            ("denyAll", []) => allow("nobody"),
            ("authenticated", []) => authorities.clone().map(|_| allow("authenticated"))?,
            ("hasRole" | "hasAnyRole", _) => holders(verdict, "ROLE_", &authorities.clone()?)?,
            ("hasAuthority" | "hasAnyAuthority", _) => holders(verdict, "", &authorities.clone()?)?,
            _ => return verdict.unknown(),
        };
        covers_all |= when.is_empty();
        let when = (!when.is_empty()).then(|| ("when", Yaml::list(when)));
        rules.push(Yaml::map(when.into_iter().chain(whom)));
    }
    if !covers_all {
        // Spring denies what no rule matches. A chain with no list checks nothing.
        rules.push(Yaml::map(allow(if has_list { "nobody" } else { "anyone" })));
    }
    // With no tokens, a request that no rule holds for passes anyway. A rule that said so would also let it past
    // the check of tokens that stands in for a filter.
    let is_open = |rule: &mut Yaml| rule.entries().any(|entry| entry == ("allow", &Yaml::text("anyone")));
    while rules.pop_if(|rule| !has_tokens && is_open(rule)).is_some() {}
    Ok(rules.into_iter().map(|rule| Setting::item("access", rule)).chain([Setting::none_needed()]).collect())
}

fn predicates(matcher: &Step, is_open: bool) -> Eval<Vec<Yaml>> {
    let items = matcher.items();
    let (method, paths) = match (matcher.name.as_str(), &items[..]) {
        ("anyExchange" | "anyRequest", []) => return Ok(Vec::new()),
        ("pathMatchers" | "requestMatchers", [first, paths @ ..]) if is_method(first) => (Some(first), paths),
        ("pathMatchers" | "requestMatchers", paths @ [_, ..]) => (None, paths),
        _ => return matcher.unknown(),
    };
    let mut predicates = Vec::new();
    if let Some(method) = method {
        predicates.push(template::call("Method", vec![("methods", template::argument(method)?)]));
    }
    if paths.iter().any(|path| {
        !matches!(path, Value::Text(_)) || path.literal().is_ok_and(|path| !path.starts_with('/'))
    }) {
        return unknown(format!("a pattern on line {}", matcher.line));
    }
    if !paths.is_empty() {
        let patterns = Yaml::list(paths.iter().map(template::argument).collect::<Eval<Vec<_>>>()?);
        // To Spring Security `/a/` is not `/a`, and a rule that opens the one must not open the other.
        let is_exact = |path: &Value| !path.literal().is_ok_and(|path| path.ends_with("/**"));
        predicates.push(match is_open && paths.iter().any(is_exact) {
            true => template::long_call(
                "Path",
                vec![("patterns", patterns), ("matchTrailingSlash", Yaml::plain(false))],
            ),
            false => template::call("Path", vec![("patterns", patterns)]),
        });
    }
    Ok(predicates)
}

fn is_method(value: &Value) -> bool {
    value.literal().is_ok_and(|text| !text.is_empty() && text.chars().all(|one| one.is_ascii_uppercase()))
}

fn holders(verdict: &Step, prefix: &str, authorities: &Authorities) -> Eval<Vec<(&'static str, Yaml)>> {
    let wanted = verdict.literals()?.into_iter().map(|name| format!("{prefix}{name}"));
    let items: Vec<String> =
        wanted.filter_map(|name| name.strip_prefix(&authorities.prefix).map(Into::into)).collect();
    if items.is_empty() {
        return unknown(format!(
            "{}() on line {}, which no token's {} can satisfy",
            verdict.name, verdict.line, authorities.claim
        ));
    }
    Ok(vec![("claim", Yaml::text(&authorities.claim)), ("any-of", Yaml::texts(&items))])
}
