//! Spring's keys for tracing, under their names in Spring Boot 3 and in 4.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use tollgate_config::{Node, Value};

use super::propagation::Format;
use super::span::SpanQueue;
use crate::setting::{Context, duration, flag};

const SWITCHES: [&str; 5] = [
    "tracing.enabled",
    "tracing.export.enabled",
    "tracing.export.otlp.enabled",
    "otlp.tracing.export.enabled",
    "opentelemetry.enabled",
];
const GRPC_METHOD: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";

pub(crate) struct Tracer {
    pub(super) consumes: Vec<Format>,
    pub(super) produces: Vec<Format>,
    /// Whether a caller's decision to sample is followed.
    pub(super) follows_caller: bool,
    pub(super) probability: f64,
    pub(super) room: usize,
    pub(crate) batch: usize,
    pub(crate) delay: Duration,
    pub(crate) queue: Arc<SpanQueue>,
    pub(crate) collector: Collector,
    pub(crate) resource: BTreeMap<String, String>,
}

pub(crate) struct Collector {
    pub(crate) url: Uri,
    pub(crate) is_grpc: bool,
    pub(crate) takes_gzip: bool,
    pub(crate) headers: HeaderMap,
    pub(crate) timeout: Duration,
}

impl Tracer {
    /// `None` if no collector is named: spans that nobody gets would leave a hole in each trace.
    pub(crate) fn read(context: &Context<'_>) -> Option<Self> {
        let management = context.root.get("management");
        let (tracing, telemetry) = (management.get("tracing"), management.get("opentelemetry"));
        let otlp = management.get("otlp.tracing").or(&telemetry.get("tracing.export.otlp"));
        let switches = SWITCHES
            .map(|name| management.get(name))
            .into_iter()
            .chain([context.gateway.get("observability.enabled")]);
        if Vec::from_iter(switches.map(|switch| flag(&switch))).contains(&Some(false)) {
            [tracing, otlp, telemetry.get("tracing"), management.get("zipkin")].iter().for_each(Node::accept);
            return None;
        }
        let collector = Collector::read(&otlp, &telemetry.get("otlp"))?;
        let export = tracing.get("opentelemetry.export").or(&telemetry.get("tracing.export"));
        let count = |name, default| {
            export.get(name).value().and_then(|it| it.number(1..=1_000_000)).unwrap_or(default)
        };
        let room: usize = count("max-queue-size", 2048);
        let both = read_formats(&tracing.get("propagation.type"));
        let formats = |name, default: &[Format]| {
            both.clone().or(read_formats(&tracing.get(name))).unwrap_or(default.into())
        };
        let (follows_caller, probability) = read_sampler(&tracing, &telemetry);
        // Such headers go on as they came.
        tracing.get("baggage.remote-fields").accept();
        Some(Self {
            consumes: formats("propagation.consume", &Format::ALL),
            produces: formats("propagation.produce", &[Format::W3c]),
            follows_caller,
            probability,
            room,
            batch: count("max-batch-size", 512).min(room.div_ceil(2)),
            delay: duration(&export.get("schedule-delay")).unwrap_or(Duration::from_secs(5)),
            queue: context.state.get("", SpanQueue::default),
            collector,
            resource: read_resource(&context.root, &telemetry.get("resource-attributes")),
        })
    }
}

fn read_formats(node: &Node<'_>) -> Option<Vec<Format>> {
    let names = [("W3C", Format::W3c), ("B3", Format::B3), ("B3_MULTI", Format::B3Multi)];
    node.exists().then(|| node.values().iter().filter_map(|name| name.choice(&names)).collect())
}

fn read_sampler(tracing: &Node<'_>, telemetry: &Node<'_>) -> (bool, f64) {
    let parse = |text: &str| {
        text.parse().ok().filter(|it| (0.0..=1.0).contains(it)).ok_or("write a number from 0 to 1")
    };
    let ratio = tracing.get("sampling.probability").value().and_then(|it| it.convert(parse)).unwrap_or(0.1);
    let samplers = [
        ("parent-based-trace-id-ratio", (true, ratio)),
        ("parent-based-always-on", (true, 1.0)),
        ("parent-based-always-off", (true, 0.0)),
        ("trace-id-ratio", (false, ratio)),
        ("always-on", (false, 1.0)),
        ("always-off", (false, 0.0)),
    ];
    telemetry.get("tracing.sampler").value().and_then(|name| name.choice(&samplers)).unwrap_or((true, ratio))
}

fn read_resource(root: &Node<'_>, attributes: &Node<'_>) -> BTreeMap<String, String> {
    let text = |node: Node<'_>| Some(node.value()?.text().to_owned());
    let service =
        ("service.name".into(), text(root.get("spring.application.name")).unwrap_or("tollgate".into()));
    let written =
        attributes.dotted_entries(&[]).into_iter().filter_map(|(name, node)| Some((name, text(node)?)));
    [service].into_iter().chain(written).collect()
}

impl Collector {
    /// `shared` is for all kinds of telemetry.
    fn read(own: &Node<'_>, shared: &Node<'_>) -> Option<Self> {
        let (endpoint, path) = match (own.get("endpoint").value(), shared.get("endpoint").value()) {
            (Some(endpoint), _) => (endpoint, ""),
            (None, endpoint) => (endpoint?, "/v1/traces"),
        };
        let either = shared.or(own);
        let choose = |name, choices: [&str; 2]| {
            either.get(name).value().and_then(|it| it.choice(&[(choices[0], false), (choices[1], true)]))
                == Some(true)
        };
        let is_grpc = choose("transport", ["http", "grpc"]);
        let header = |(name, node): (String, Node<'_>)| {
            let value = node.value()?;
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::from_str(value.resolved()?).ok());
            header.or_else(|| {
                value.error(format!("{} cannot be sent as a header", value.name()), "use ASCII on one line");
                None
            })
        };
        let waits = ["connect-timeout", "timeout"].map(|name| duration(&own.get(name)));
        Some(Self {
            url: read_url(&endpoint, path, is_grpc)?,
            is_grpc,
            takes_gzip: choose("compression", ["none", "gzip"]),
            headers: either.get("headers").dotted_entries(&[]).into_iter().filter_map(header).collect(),
            timeout: waits[0].unwrap_or_default() + waits[1].unwrap_or(Duration::from_secs(10)),
        })
    }
}

fn read_url(endpoint: &Value<'_>, path: &str, is_grpc: bool) -> Option<Uri> {
    let text = endpoint.resolved()?.trim();
    let url =
        format!("{}{path}", if path.is_empty() { text } else { text.trim_end_matches('/') }).parse().ok();
    let has_no_login = |url: &Uri| url.authority().is_some_and(|authority| !authority.as_str().contains('@'));
    let url = url.filter(has_no_login).filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    let method = |url: Uri| format!("{}://{}{GRPC_METHOD}", url.scheme()?, url.authority()?).parse().ok();
    let url = if is_grpc { url.and_then(method) } else { url };
    if url.is_none() {
        // The text is not shown, since it may hold a password.
        let help = "write one such as http://collector:4318/v1/traces, and put any login under headers";
        endpoint.error(format!("{} is not a collector's URL", endpoint.name()), help);
    }
    url
}
