//! The log on standard error.

mod outlet;

use std::fmt;
use std::io::Write;

use parking_lot::RwLock;
use tollgate_config::Node;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, format};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use self::outlet::Outlet;
pub(crate) use self::outlet::dropped_lines;
use crate::setting::{Choice, Declarations, Defaulted, Form, Setting};

const LOG: Setting<Form> = Setting::new("log", Form::Group(&[&LEVEL, &FORMAT]), "The log on standard error");
const LEVEL: Defaulted<Choice<LevelFilter>> = Setting::new(
    "level",
    Choice(&[
        ("error", LevelFilter::ERROR),
        ("warn", LevelFilter::WARN),
        ("info", LevelFilter::INFO),
        ("debug", LevelFilter::DEBUG),
    ]),
    "The least that is logged. `debug` adds a line for each error that the gateway itself answers",
)
.or(LevelFilter::INFO);
const FORMAT: Defaulted<Choice<bool>> = Setting::new(
    "format",
    Choice(&[("text", false), ("json", true)]),
    "`json` is one object a line, with `timestamp`, `level`, `message` and, on some debug lines, `route`",
)
.or(false);

/// The log begins before the configuration is read, and follows its reloads.
static CURRENT: RwLock<LogSettings> =
    RwLock::new(LogSettings { level: LEVEL.default, is_json: FORMAT.default });

/// `tollgate.log`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct LogSettings {
    level: LevelFilter,
    is_json: bool,
}

impl LogSettings {
    pub(crate) const SETTINGS: Declarations = &[&LOG];

    pub(crate) fn read(own: &Node<'_>) -> Self {
        let node = &LOG.node(own);
        Self { level: LEVEL.read(node), is_json: FORMAT.read(node) }
    }

    pub(crate) fn apply(self) {
        let before = std::mem::replace(&mut *CURRENT.write(), self);
        if before != self {
            tracing::callsite::rebuild_interest_cache();
        }
    }
}

/// A program that embeds the gateway may have its own subscriber, which then stays.
pub(crate) fn start_logging() {
    let lines = tracing_subscriber::fmt().with_writer(|| Outlet).with_max_level(LevelFilter::DEBUG);
    let _ = lines.event_format(CurrentFormat).finish().with(filter_fn(is_wanted)).try_init();
}

/// Waits a moment for the lines so far to be written, before an exit.
pub(crate) fn flush() {
    let _ = Outlet.flush();
}

/// Writes behind the log's lines, with no time or level.
pub(crate) fn write_last_words(text: impl fmt::Display) {
    let _ = Outlet.write_all(format!("{text}\n").as_bytes());
    flush();
}

/// Libraries write requests' headers into their debug lines, so they never get that level.
fn is_wanted(metadata: &Metadata<'_>) -> bool {
    let most = if metadata.target().starts_with("tollgate") { LevelFilter::DEBUG } else { LevelFilter::INFO };
    *metadata.level() <= CURRENT.read().level.min(most)
}

struct CurrentFormat;

impl<S, N> FormatEvent<S, N> for CurrentFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let (text, is_json) = (format().with_target(false), CURRENT.read().is_json);
        if !is_json {
            return text.format_event(context, writer, event);
        }
        let json = text.json().flatten_event(true).with_current_span(false).with_span_list(false);
        json.format_event(context, writer, event)
    }
}
