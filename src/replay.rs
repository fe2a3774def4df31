//! Running an access log through the limits, on the log's own clock and by the code that serves.

mod entry;
mod findings;
mod html;
mod log_time;
mod reader;
mod suggest;
mod summary;
mod timeline;

use std::collections::BTreeMap;
use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use http::header::HOST;
use http::{HeaderMap, HeaderValue, StatusCode};
use jiff::Timestamp;
use tollgate_limit::{ManualClock, Receipt, Store};

pub(crate) use self::entry::Parser;
use self::entry::{Head, LogLine};
use self::findings::Findings;
pub(crate) use self::html::render_html;
use self::reader::Reader;
pub(crate) use self::summary::{LimitSummary, Summary};
use crate::compile::Compiled;
use crate::limit::Ledger;
use crate::message::{Peer, Request, Survey};
use crate::routing::dry_run;
use crate::routing::dry_run::{LogFormat, LogGaps, LoggedRequest};
use crate::routing::table::Table;

/// With more requests in flight than this, the one that ends next ends at once.
const MAX_IN_FLIGHT: usize = 200_000;

pub(crate) struct Options {
    /// The host for log lines that name none.
    pub(crate) host: Option<HeaderValue>,
    pub(crate) suggests: bool,
}

/// What is left to do for a request that has been decided.
enum Remainder {
    Settle { ledger: Box<Ledger>, status: StatusCode, ends: u64 },
    Release { _slots: Vec<Receipt> },
}

struct Replay<'a> {
    store: &'a Store,
    table: &'a Table,
    host: Option<HeaderValue>,
    clock: ManualClock,
    combined: Arc<LogGaps>,
    own: Arc<LogGaps>,
    routes: HashMap<&'a str, usize>,
    /// Lends its forwarding headers to every client, since nothing is forwarded.
    stand_in: Rc<Peer>,
    /// By time, and then by line.
    remainders: BTreeMap<(u64, u64), Remainder>,
    findings: Findings,
}

pub(crate) fn replay(log: &Path, compiled: Compiled, options: Options) -> io::Result<Summary> {
    // Weighted routes then share out the same log in the same way each time.
    fastrand::seed(0);
    let clock = ManualClock::at(Duration::ZERO);
    let (table, store) = (compiled.table, compiled.settings.store.builder().clock(clock.clone()).memory());
    let format = LogFormat::Combined { has_host: options.host.is_some() };
    let mut replay = Replay {
        store: &store,
        table: &table,
        host: options.host,
        combined: Arc::new(LogGaps::new(&table.limits, format, clock.clone())),
        own: Arc::new(LogGaps::new(&table.limits, LogFormat::Own, clock.clone())),
        clock,
        routes: table
            .routes
            .all
            .iter()
            .enumerate()
            .rev()
            .map(|(at, route)| (route.id.as_str(), at))
            .collect(),
        stand_in: Peer::new((Ipv4Addr::LOCALHOST, 0).into(), false),
        remainders: BTreeMap::new(),
        findings: Findings::new(&table.limits, options.suggests),
    };
    let reader = Reader::open(log, Parser::new(&table))?;
    tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(async {
        for entry in reader.entries() {
            replay.run(entry).await;
        }
    });
    let reading = reader.finish()?;
    Ok(Summary::new(replay.findings, reading, &table, format, [&replay.combined, &replay.own]))
}

impl Replay<'_> {
    async fn run(&mut self, entry: LogLine) {
        let LogLine { number, time, arrived, ip, status, head, record } = entry;
        self.finish_until(time);
        self.clock.set(Duration::from_micros(time));
        self.findings.note_request(time);
        let Some(mut request) = head.and_then(|head| self.arrive(head, Peer::new((ip, 0).into(), false)))
        else {
            return self.findings.unrouted += 1;
        };
        let later = record.as_ref().map_or([time; 2], |record| {
            [record.headers_us, record.duration_us].map(|after| arrived.saturating_add(after))
        });
        let past = LoggedRequest {
            log_gaps: if record.is_some() { &self.own } else { &self.combined }.clone(),
            route: record.as_ref().and_then(|record| self.routes.get(record.route.as_deref()?).copied()),
            record,
        };
        request.fix_time(Timestamp::from_microsecond(time as i64).unwrap_or_default());
        let (status, mut ledger) = dry_run::replay(&mut request, &past, status, self.table, self.store).await;
        past.restore_costs(&mut ledger);
        self.findings.add(&request, &ledger, &past, time);
        if ledger.charges.iter().any(|charge| charge.policy.outlasts_response()) {
            let settles = later[usize::from(ledger.reads_body())];
            let remainder = Remainder::Settle { ledger: Box::new(ledger), status, ends: later[1] };
            self.remainders.insert((settles, number), remainder);
        }
    }

    fn arrive(&self, head: Head, peer: Rc<Peer>) -> Option<Request> {
        let mut head = head.into_request();
        if let Some(host) = &self.host {
            head.headers_mut().entry(HOST).or_insert_with(|| host.clone());
        }
        let survey = Survey::of(head.headers());
        Request::arrive(head, survey, &peer, &self.stand_in, &self.table.trust, self.table.bounds.budget).ok()
    }

    fn finish_until(&mut self, now: u64) {
        loop {
            let is_crowded = self.remainders.len() > MAX_IN_FLIGHT;
            let Some(due) = self.remainders.first_entry().filter(|due| due.key().0 <= now || is_crowded)
            else {
                return;
            };
            let ((time, number), remainder) = due.remove_entry();
            self.clock.set(Duration::from_micros(time.min(now)));
            if let Remainder::Settle { mut ledger, status, ends } = remainder {
                let slots = ledger.close(status, &HeaderMap::new());
                self.remainders.extend(
                    (!slots.is_empty()).then_some(((ends, number), Remainder::Release { _slots: slots })),
                );
            }
        }
    }
}
