//! What a component that was not translated seems to do, and what could stand in for it.

use std::collections::HashSet;
use std::rc::Rc;

use crate::component::Kind;
use crate::find::Candidate;
use crate::java::Class;
use crate::project::Project;

/// Parts of names in a filter's code, in lower case; what they suggest; and the stand-in for that.
const SIGNS: [(&[&str], &str, &str); 10] = [
    (&["jwt", "claims", "jws"], "verifies a token", "tollgate.jwt with public-paths"),
    (&["redis", "stputil"], "reads Redis", "RedisLookup"),
    (&["webclient", "feign", "resttemplate"], "calls a service", "ForwardAuth"),
    (&["unauthorized", "forbidden"], "refuses callers", "tollgate.access"),
    (&["too_many_requests", "ratelimit"], "limits requests", "tollgate.limits"),
    (&["loadbalancer"], "chooses an instance", "tollgate.schemes with upstreams.match-metadata"),
    (&["iscorsrequest", "access_control"], "answers CORS", "globalcors"),
    (&["getbody", "requestdecorator", "bodytomono"], "reads the request's body", ""),
    (&["responsedecorator"], "reads the response", ""),
    (&["accesslog"], "keeps a log", "tollgate.access-log"),
];

const CHECKS: [&str; 6] = ["jwt", "claims", "jws", "token", "unauthorized", "forbidden"];

pub(super) fn of(project: &Project, candidate: &Candidate) -> (String, String) {
    let (what, instead) = match candidate.kind {
        Kind::GlobalFilter | Kind::WebFilter | Kind::HeadersFilter => {
            return filter(project, candidate, "default-filters");
        }
        Kind::GatewayFilter => return filter(project, candidate, "filters"),
        Kind::Predicate => ("a route predicate", "built-in predicates, or one in Rust"),
        Kind::KeyResolver => ("a key resolver", "a template in tollgate.key-resolvers"),
        Kind::RateLimiter => ("a rate limiter", "tollgate.limits"),
        Kind::Route => ("routes that are built in code", "tollgate.routes"),
        Kind::RouteRepository => (
            "routes that are loaded or changed at run time",
            "tollgate.routes, or tollgate.nacos.routes-data-id",
        ),
        Kind::RouterFunction | Kind::Controller => {
            ("an endpoint of the gateway itself", "a route with Respond, or to a service that does its work")
        }
        Kind::Security => ("a part of Spring Security", "tollgate.jwt, tollgate.access or ForwardAuth"),
        Kind::SaToken => {
            ("Sa-Token's checks of logins and permissions", "RedisLookup on its sessions, or a script")
        }
        Kind::Cors => ("CORS rules", "spring.cloud.gateway.globalcors"),
        Kind::ExceptionHandler => ("the format of errors", "tollgate.errors"),
        Kind::Sentinel if candidate.sign.contains("Handler") => {
            ("the answer to requests that Sentinel blocks", "the entry 429 of tollgate.errors")
        }
        Kind::Sentinel => ("Sentinel's rules, from code or its dashboard", "tollgate.limits"),
        Kind::Resilience => {
            ("settings of circuit breakers", "resilience4j.circuitbreaker and resilience4j.timelimiter")
        }
        Kind::LoadBalancer => ("the choice of a service's instance", "tollgate.upstreams.match-metadata"),
        Kind::Documentation => ("pages that describe the API", "a route to a service that serves them"),
        Kind::Library => ("code in a jar, which may affect requests", "whatever stands in for what it does"),
        Kind::Customizer | Kind::Settings | Kind::SourceFolder | Kind::Unread => {
            ("a change to the server or the client", "their settings, if it matters")
        }
    };
    let sign = if candidate.sign.is_empty() { String::new() } else { format!("{}: ", candidate.sign) };
    (format!("{sign}{what}{}", made_of(project, candidate).1), instead.into())
}

/// The words of its code and of the classes that a `@Bean` method makes, and a phrase that names those classes.
fn made_of<'p>(project: &'p Project, candidate: &'p Candidate) -> (HashSet<&'p String>, String) {
    let is_made = |class: &&Rc<Class>| {
        candidate.method.is_some() && !class.supertypes.is_empty() && candidate.words().contains(&class.name)
    };
    let made: Vec<_> = project.own.iter().filter(is_made).collect();
    let names: Vec<_> = made.iter().map(|class| class.name.as_str()).collect();
    let words = candidate.words().iter().chain(made.iter().flat_map(|class| &class.words));
    (words.collect(), if names.is_empty() { String::new() } else { format!(", in {}", names.join(" and ")) })
}

/// Whether it is a filter that, by its names, verifies tokens or refuses callers.
pub(super) fn checks_callers(project: &Project, candidate: &Candidate) -> bool {
    let is_sign = |word: &&String| CHECKS.iter().any(|part| word.to_lowercase().contains(part));
    [Kind::GlobalFilter, Kind::WebFilter, Kind::GatewayFilter].contains(&candidate.kind)
        && made_of(project, candidate).0.iter().any(is_sign)
}

fn filter(project: &Project, candidate: &Candidate, list: &str) -> (String, String) {
    let (words, classes) = made_of(project, candidate);
    let words: Vec<String> = words.into_iter().map(|word| word.to_lowercase()).collect();
    let shown: Vec<_> = SIGNS
        .iter()
        .filter(|(parts, ..)| words.iter().any(|word| parts.iter().any(|part| word.contains(part))))
        .collect();
    let does: Vec<_> = shown.iter().map(|sign| sign.1).collect();
    let does =
        if does.is_empty() { String::new() } else { format!(" that, by its names, {}", does.join(", ")) };
    let stand_ins: String =
        shown.iter().filter(|sign| !sign.2.is_empty()).map(|sign| format!("{}; ", sign.2)).collect();
    (
        format!("a {}{classes}{does}", candidate.kind),
        format!("{stand_ins}built-in filters or a script in tollgate.{list}"),
    )
}
