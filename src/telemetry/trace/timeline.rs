//! One request's waits and attempts. A request has none unless it is logged or traced.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use compact_str::CompactString;
use http::{HeaderMap, HeaderName};

use super::propagation::{Caller, Format};
use super::{Attribute, Kind, Span, Tracer};

/// Retries and forwards past this many get no span.
const MAX_SPANS: usize = 64;

type Attributes = Vec<(&'static str, Attribute)>;

/// Its spans are queued when it is dropped, which ends the request's own.
pub(crate) struct Timeline {
    /// Ours, or else the caller's.
    pub(crate) trace_id: Option<u128>,
    pub(crate) queued: Cell<Duration>,
    /// The wait for the upstream's headers, summed over all attempts.
    pub(crate) upstream: Cell<Duration>,
    /// The instance that the last attempt went to.
    pub(crate) instance: RefCell<Option<CompactString>>,
    trace: Option<Trace>,
}

struct Trace {
    tracer: Arc<Tracer>,
    id: u128,
    is_new: bool,
    began: (Instant, SystemTime),
    /// The request's own comes first. There are none unless it is sampled.
    spans: RefCell<Vec<Span>>,
    /// The span that the upstream is told of.
    attempt: Cell<u64>,
}

/// One exchange with an upstream, until it is dropped.
pub(crate) struct Attempt<'t> {
    timeline: &'t Timeline,
    method: &'t str,
    began: Instant,
    /// A status, or what went wrong. `None` if the client has left.
    pub(crate) outcome: Option<Result<u16, CompactString>>,
}

fn new_span_id() -> u64 {
    fastrand::u64(1..)
}

impl Timeline {
    pub(crate) fn begin(tracer: Option<&Arc<Tracer>>, headers: &HeaderMap) -> Rc<Self> {
        let formats = tracer.map_or(&Format::ALL[..], |tracer| &tracer.consumes);
        let caller = formats.iter().find_map(|format| format.read(headers)).unwrap_or_default();
        let trace = tracer.map(|tracer| Trace::begin(tracer.clone(), caller));
        Rc::new(Self {
            trace_id: trace.as_ref().map(|trace| trace.id).or(caller.ids.map(|ids| ids.0)),
            queued: Cell::default(),
            upstream: Cell::default(),
            instance: RefCell::default(),
            trace,
        })
    }

    fn sampled(&self) -> Option<&Trace> {
        self.trace.as_ref().filter(|trace| !trace.spans.borrow().is_empty())
    }

    /// Names the request's own span, if there is one.
    pub(crate) fn describe(&self, describe: impl FnOnce(&mut Span)) {
        self.sampled().and_then(|trace| trace.spans.borrow_mut().first_mut().map(describe));
    }

    /// For limits that have decided just now, after `queued` in a queue.
    pub(crate) fn record_limits(
        &self,
        began: Instant,
        queued: Duration,
        attributes: impl FnOnce() -> Attributes,
    ) {
        let now = Instant::now();
        let queued = queued.min(now - began);
        self.queued.update(|before| before + queued);
        let Some(trace) = self.sampled() else { return };
        let limits =
            Span { attributes: attributes(), ..trace.span("rate limit", Kind::Internal, began..now) };
        let queue =
            || Span { parent: Some(limits.id), ..trace.span("queue", Kind::Internal, now - queued..now) };
        (!queued.is_zero()).then(queue).into_iter().chain([limits]).for_each(|span| trace.add(span));
    }

    pub(crate) fn begin_attempt<'t>(&'t self, method: &'t str, instance: CompactString) -> Attempt<'t> {
        self.instance.replace(Some(instance));
        self.trace.iter().for_each(|trace| trace.attempt.set(new_span_id()));
        Attempt { timeline: self, method, began: Instant::now(), outcome: None }
    }

    /// Whether the caller's header of this name must not go on.
    pub(crate) fn replaces(&self, name: &HeaderName) -> bool {
        self.trace.as_ref().is_some_and(|trace| {
            trace.tracer.produces.iter().any(|format| format.has(name))
                || trace.is_new && name == "tracestate"
        })
    }

    pub(crate) fn add_headers(&self, mut add: impl FnMut(&HeaderName, &[u8])) {
        let Some(trace) = &self.trace else { return };
        for format in &trace.tracer.produces {
            format.write((trace.id, trace.attempt.get()), self.sampled().is_some(), &mut add);
        }
    }
}

impl Trace {
    fn begin(tracer: Arc<Tracer>, caller: Caller) -> Self {
        let id = caller.ids.map_or_else(|| fastrand::u128(1..), |ids| ids.0);
        // By the id, so that all nodes agree.
        let is_drawn = ((id as u64 >> 11) as f64) < tracer.probability * (1_u64 << 53) as f64;
        let is_sampled = caller.is_sampled.filter(|_| tracer.follows_caller).unwrap_or(is_drawn);
        let (began, is_new) = ((Instant::now(), SystemTime::now()), caller.ids.is_none());
        let trace = Self { tracer, id, is_new, began, spans: RefCell::default(), attempt: Cell::new(0) };
        if is_sampled {
            trace.add(Span {
                parent: caller.ids.map(|ids| ids.1),
                ..trace.span("", Kind::Server, began.0..began.0)
            });
        }
        trace
    }

    fn time(&self, instant: Instant) -> SystemTime {
        self.began.1 + (instant - self.began.0)
    }

    fn span(&self, name: &str, kind: Kind, time: Range<Instant>) -> Span {
        Span {
            trace: self.id,
            id: new_span_id(),
            parent: self.spans.borrow().first().map(|own| own.id),
            name: name.into(),
            kind,
            time: self.time(time.start)..self.time(time.end),
            attributes: Vec::new(),
            has_failed: false,
        }
    }

    fn add(&self, span: Span) {
        let mut spans = self.spans.borrow_mut();
        if spans.len() < MAX_SPANS {
            spans.push(span);
        }
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        let mut spans = self.spans.take();
        let Some(own) = spans.first_mut() else { return };
        own.time.end = self.time(Instant::now());
        self.tracer.queue.add(spans, self.tracer.batch, self.tracer.room);
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let (timeline, now) = (self.timeline, Instant::now());
        timeline.upstream.update(|before| before + (now - self.began));
        let Some(trace) = timeline.sampled() else { return };
        let attributes = vec![
            ("http.request.method()", self.method.into()),
            ("tollgate.instance", timeline.instance.borrow().as_deref().unwrap_or_default().into()),
            match &self.outcome {
                Some(Ok(status)) => ("http.response.status_code", (*status).into()),
                Some(Err(why)) => ("error.type", why.as_str().into()),
                None => ("error.type", "cancelled".into()),
            },
        ];
        let has_failed = !matches!(self.outcome, Some(Ok(..500)));
        trace.add(Span {
            id: trace.attempt.get(),
            attributes,
            has_failed,
            ..trace.span("upstream", Kind::Client, self.began..now)
        });
    }
}
