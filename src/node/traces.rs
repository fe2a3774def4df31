//! Sends spans to a collector over OTLP, from the control thread. A batch that it does not take is dropped.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use flate2::write::GzEncoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderValue, Method};
use http_body_util::{BodyExt, Limited};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{self as otlp, ResourceSpans, ScopeSpans};
use prost::Message;
use tokio::time::{Instant, sleep, timeout};
use tollgate_outbound::{Backoff, Throttle};

use crate::node::process::Process;
use crate::telemetry::trace::{Attribute, Collector, Kind, Span, Tracer};
use crate::upstream::{self, Client, Destination};

const MAX_ANSWER: usize = 64 << 10;
/// Also how often it looks for a reload.
const PAUSE: Duration = Duration::from_secs(1);

pub(crate) async fn keep_sending_spans(process: Arc<Process>) {
    let mut last = Instant::now();
    loop {
        let Some(tracer) = process.table.load().tracer.clone() else {
            sleep(PAUSE).await;
            continue;
        };
        let has_batch = timeout(tracer.delay.min(PAUSE), tracer.queue.has_batch.notified()).await.is_ok();
        if has_batch || last.elapsed() >= tracer.delay {
            last = Instant::now();
            if !send_queued(&process).await {
                sleep(Backoff::steady(PAUSE).pause(0)).await;
            }
        }
    }
}

pub(crate) async fn send_last_spans(process: &Process) {
    let _ = timeout(PAUSE, send_queued(process)).await;
}

/// Whether the collector took them.
async fn send_queued(process: &Process) -> bool {
    static COMPLAINTS: Throttle = Throttle::new();
    loop {
        let table = process.table.load_full();
        let Some(tracer) = &table.tracer else { return true };
        let spans = tracer.queue.take(tracer.batch);
        let (count, collector) = (spans.len(), &tracer.collector);
        if count == 0 {
            return true;
        }
        let sent = timeout(collector.timeout, send(collector, encode(tracer, spans), &table.client)).await;
        if let Err(why) = sent.unwrap_or_else(|_| Err("it did not answer in time".into())) {
            tracer.queue.dropped.fetch_add(count as u64, Relaxed);
            if COMPLAINTS.is_due() {
                tracing::warn!("spans are dropped, since the collector does not take them: {why}");
            }
            return false;
        }
        if count < tracer.batch {
            return true;
        }
    }
}

async fn send(
    collector: &Collector,
    mut message: Vec<u8>,
    client: &Client,
) -> Result<(), Box<dyn std::error::Error>> {
    let (Collector { url, is_grpc, takes_gzip, .. }, mut headers) = (collector, collector.headers.clone());
    if *takes_gzip {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&message)?;
        message = encoder.finish()?;
        headers.insert(
            if *is_grpc { "grpc-encoding".try_into()? } else { CONTENT_ENCODING },
            HeaderValue::from_static("gzip"),
        );
    }
    if *is_grpc {
        message =
            [&[u8::from(*takes_gzip)][..], &u32::try_from(message.len())?.to_be_bytes(), &message].concat();
    }
    let kind = if *is_grpc { "application/grpc" } else { "application/x-protobuf" };
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    let (destination, body) = (Destination::of_url(url, client)?, Bytes::from(message).into());
    let (head, body) = match is_grpc {
        true => upstream::call_grpc(&destination, url, &headers, body, client).await?,
        false => upstream::call(&destination, &Method::POST, url, headers, body, client).await?,
    }
    .into_parts();
    let body = Limited::new(body, MAX_ANSWER).collect().await.map_err(|why| why.to_string())?;
    match body.trailers().unwrap_or(&head.headers).get("grpc-status").filter(|code| *code != "0") {
        Some(code) => Err(format!("it answered with the gRPC status {code:?}").into()),
        None if head.status.is_success() => Ok(()),
        None => Err(format!("it answered {}", head.status.as_u16()).into()),
    }
}

fn encode(tracer: &Tracer, spans: Vec<Span>) -> Vec<u8> {
    let attributes =
        tracer.resource.iter().map(|(name, text)| attribute(name, text.as_str().into())).collect();
    let scope = InstrumentationScope {
        name: "tollgate".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        ..Default::default()
    };
    let spans = ScopeSpans {
        scope: Some(scope),
        spans: spans.into_iter().map(convert).collect(),
        ..Default::default()
    };
    let resource = Some(Resource { attributes, ..Default::default() });
    let resource_spans = vec![ResourceSpans { resource, scope_spans: vec![spans], ..Default::default() }];
    ExportTraceServiceRequest { resource_spans }.encode_to_vec()
}

fn convert(span: Span) -> otlp::Span {
    let nanoseconds =
        |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    let kind = match span.kind {
        Kind::Server => SpanKind::Server,
        Kind::Client => SpanKind::Client,
        Kind::Internal => SpanKind::Internal,
    };
    otlp::Span {
        trace_id: span.trace.to_be_bytes().into(),
        span_id: span.id.to_be_bytes().into(),
        parent_span_id: span.parent.map(|id| id.to_be_bytes().into()).unwrap_or_default(),
        name: span.name.into(),
        kind: kind.into(),
        start_time_unix_nano: nanoseconds(span.time.start),
        end_time_unix_nano: nanoseconds(span.time.end),
        attributes: span.attributes.into_iter().map(|(name, value)| attribute(name, value)).collect(),
        status: span
            .has_failed
            .then(|| otlp::Status { code: StatusCode::Error.into(), message: String::new() }),
        ..Default::default()
    }
}

fn attribute(name: &str, value: Attribute) -> KeyValue {
    let value = match value {
        Attribute::Text(text) => any_value::Value::StringValue(text.into()),
        Attribute::Number(number) => any_value::Value::IntValue(number),
    };
    KeyValue { key: name.into(), value: Some(AnyValue { value: Some(value) }), ..Default::default() }
}
