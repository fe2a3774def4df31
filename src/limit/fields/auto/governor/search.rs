//! Finding an upstream's capacity from its latency, as a pure function of samples and time. Times are in seconds.
//!
//! Each kind of request has a baseline: its latency with no queue. The limit follows `in flight × TARGET / slowdown`,
//! which leaves a short queue at the upstream, so that it never idles.

use super::baselines::{Baselines, Sample};

/// The slowdown that is aimed for while the limit is reached.
const TARGET: f64 = 1.3;
/// A limit that is not reached is cut only after two windows in a row beyond this, so that a pause costs nothing.
const ALARM: f64 = 2.0;
const DEEPEST_CUT: f64 = 0.25;
const FASTEST_GROWTH: f64 = 1.2;
/// For each window in which the limit is not reached.
const IDLE_GROWTH: f64 = 1.05;
/// Long enough for other nodes' cuts to show.
const WINDOWS_IN_VAIN: u8 = 3;
const SHORTEST_WINDOW: f64 = 0.1;
const FEWEST_SAMPLES: usize = 20;
const MOST_SAMPLES: usize = 1024;
/// A probe halves the limit for one window in at least this many, to measure the baselines again.
const WINDOWS_PER_PROBE: f64 = 16.0;

pub(super) struct Search {
    pub(super) bounds: (f64, f64),
    /// False where the excess passes all the same, so that no cut can show in the latency.
    pub(super) binds: bool,
    limit: f64,
    baselines: Baselines,
    window: Window,
    /// Requests that were sent before then met another queue.
    last_cut: f64,
    was_alarming: bool,
    /// Where the present run of cuts began.
    descent: Option<Descent>,
    next_probe: f64,
    is_probing: bool,
}

#[derive(Default)]
struct Window {
    began: f64,
    samples: Vec<Sample>,
    /// The sum of the samples' baselines.
    expected: f64,
    in_flight: f64,
    is_reached: bool,
}

#[derive(Clone, Copy)]
struct Descent {
    in_flight: f64,
    slowdown: f64,
    limit: f64,
    /// Windows with half as many in flight, and no faster.
    in_vain: u8,
}

impl Search {
    pub(super) fn new(bounds: (f64, f64)) -> Self {
        Self {
            bounds,
            binds: true,
            limit: bounds.1,
            baselines: Baselines::default(),
            window: Window::default(),
            last_cut: 0.0,
            was_alarming: false,
            descent: None,
            next_probe: f64::INFINITY,
            is_probing: false,
        }
    }

    pub(super) fn slots(&self) -> u64 {
        let limit = if self.is_probing { self.limit / 2.0 } else { self.limit };
        limit.min(self.bounds.1).max(self.bounds.0).round() as u64
    }

    /// `in_flight` is from when the request was sent, and counts it too.
    pub(super) fn record(&mut self, class: u64, latency: f64, is_success: bool, in_flight: u64, now: f64) {
        let sample = self.baselines.sample(class, latency, is_success);
        let Some(sample) = sample.filter(|_| now - latency >= self.last_cut) else { return };
        if self.window.began == 0.0 {
            self.window.began = now - latency;
        }
        let (is_reached, window) = (in_flight >= self.slots(), &mut self.window);
        window.is_reached |= is_reached;
        if window.samples.len() < MOST_SAMPLES {
            window.samples.push(sample);
            window.expected += self.baselines.expected(&sample);
            window.in_flight += in_flight as f64;
        }
        let (count, length) = (window.samples.len(), now - window.began);
        if now >= self.next_probe && window.is_reached {
            (self.is_probing, self.next_probe, self.last_cut) = (true, f64::INFINITY, now);
            self.window = Window { began: now, ..Window::default() };
        } else if count >= FEWEST_SAMPLES
            && length >= SHORTEST_WINDOW.max(3.0 * window.expected / count as f64)
        {
            let window = std::mem::replace(window, Window { began: now, ..Window::default() });
            self.close(window, now);
        }
    }

    fn close(&mut self, mut window: Window, now: f64) {
        let (length, in_flight) = (now - window.began, window.in_flight / window.samples.len() as f64);
        if std::mem::take(&mut self.is_probing) {
            // Some node may not have joined in, so a slower result counts for little.
            return self.baselines.measure(&mut window.samples, 0.1);
        }
        let slowdown = self.baselines.slowdown(&window.samples);
        let is_alarming = slowdown > ALARM && self.baselines.has_standing_queue(&window.samples);
        let was_alarming = std::mem::replace(&mut self.was_alarming, is_alarming);
        if is_alarming || slowdown > 1.1 * TARGET && window.is_reached {
            self.last_cut = now;
        }
        self.baselines.follow(&mut window.samples, length, window.is_reached);
        if slowdown > TARGET && (window.is_reached || was_alarming && is_alarming) {
            self.cut(&mut window, in_flight, slowdown);
        } else if window.is_reached {
            self.descent = None;
            self.limit = self.limit * (TARGET / slowdown).sqrt().min(FASTEST_GROWTH) + 0.3;
        } else {
            self.descent = self.descent.filter(|_| slowdown > TARGET);
            self.limit *= IDLE_GROWTH;
        }
        self.limit = self.limit.min(self.bounds.1).max(self.bounds.0);

        // Probes fall on the same moments on all nodes, or each would measure the others' queue.
        let interval = (WINDOWS_PER_PROBE * length).clamp(2.0, 1024.0).log2().ceil().exp2();
        self.next_probe = match window.is_reached && self.binds && !is_alarming {
            true => self.next_probe.min(((now / interval).floor() + 1.0) * interval),
            false => f64::INFINITY,
        };
    }

    fn cut(&mut self, window: &mut Window, in_flight: f64, slowdown: f64) {
        let here = Descent { in_flight, slowdown, limit: self.limit, in_vain: 0 };
        let start = self.descent.get_or_insert(here);
        let is_tested = in_flight <= start.in_flight / 2.0 || in_flight.round() <= self.bounds.0;
        let is_unchanged = (slowdown / start.slowdown).ln().abs() < 0.2;
        if is_tested && is_unchanged {
            start.in_vain += 1;
            if start.in_vain >= WINDOWS_IN_VAIN {
                // Less work made it no faster, so this is what its requests take now.
                self.baselines.measure(&mut window.samples, 1.0);
                self.limit = start.limit.min(2.0 * start.in_flight);
                (self.descent, self.was_alarming) = (None, false);
            }
            return;
        }
        if is_tested || slowdown > 1.25 * start.slowdown {
            *start = here;
        }
        let base = if window.is_reached { in_flight.max(self.limit) } else { in_flight };
        self.limit = base * (TARGET / slowdown).max(if self.binds { DEEPEST_CUT } else { 0.0 });
    }
}
