//! A piece of an application that can affect a request.

use std::fmt;

/// A class, a bean or a call that can affect a request.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Component {
    /// The simple name of the class that holds it.
    pub class: String,
    /// What it is.
    pub kind: Kind,
    /// Its file, from the module's folder.
    pub file: String,
    /// Its line, from 1.
    pub line: usize,
    /// What became of it.
    pub status: Status,
    /// Why, unless it is translated and there is no more to say.
    pub reason: String,
}

/// What became of a component, from the least trouble to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// It cannot affect a request.
    Ignored,
    /// The configuration does all that it does.
    Translated,
    /// Someone has to look at it.
    Unported,
}

/// What a component is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "they are Spring's own words")]
pub enum Kind {
    GlobalFilter,
    WebFilter,
    GatewayFilter,
    HeadersFilter,
    Predicate,
    KeyResolver,
    RateLimiter,
    Route,
    RouteRepository,
    RouterFunction,
    Controller,
    Security,
    SaToken,
    Cors,
    ExceptionHandler,
    Sentinel,
    Resilience,
    LoadBalancer,
    /// Anything else that has a hand in the server or the client.
    Customizer,
    /// Swagger's or OpenAPI's pages.
    Documentation,
    /// An annotation, a type or a starter from a jar.
    Library,
    /// Settings that a server holds, or that code chooses.
    Settings,
    /// A folder of the build in which no code was found.
    SourceFolder,
    /// A file that could not be read, and so may hold anything.
    Unread,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ignored => "ignored",
            Self::Translated => "translated",
            Self::Unported => "unported",
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::GlobalFilter => "global filter",
            Self::WebFilter => "web filter",
            Self::GatewayFilter => "gateway filter",
            Self::HeadersFilter => "headers filter",
            Self::Predicate => "predicate",
            Self::KeyResolver => "key resolver",
            Self::RateLimiter => "rate limiter",
            Self::Route => "route",
            Self::RouteRepository => "route repository",
            Self::RouterFunction => "router function",
            Self::Controller => "controller",
            Self::Security => "security",
            Self::SaToken => "Sa-Token",
            Self::Cors => "CORS",
            Self::ExceptionHandler => "exception handler",
            Self::Sentinel => "Sentinel",
            Self::Resilience => "resilience customizer",
            Self::LoadBalancer => "load balancer",
            Self::Customizer => "customizer",
            Self::Documentation => "API documentation",
            Self::Library => "library",
            Self::Settings => "settings",
            Self::SourceFolder => "source folder",
            Self::Unread => "unread",
        })
    }
}
