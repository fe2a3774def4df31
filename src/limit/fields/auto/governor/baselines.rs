//! What each class of request takes when nothing queues, so that a mix of fast and slow endpoints is no overload.

const MAX_CLASSES: usize = 32;
/// A class's first samples only make its baseline.
const FIRST_SAMPLES: f64 = 8.0;
/// Added to each baseline, in seconds: jitter of this size says nothing of a queue.
const JITTER: f64 = 0.002;
/// How far a baseline moves in one window, at most.
const STEP: f64 = 0.2;
/// How much it may rise in a second. Any faster, and it would follow a growing queue.
const RISE: f64 = 0.001;
/// A class gives way to a new one after this many samples of others.
const STALE: u64 = 10_000;

#[derive(Clone, Copy)]
pub(super) struct Sample {
    position: usize,
    latency: f64,
}

#[derive(Default)]
pub(super) struct Baselines {
    classes: Vec<Class>,
    samples: u64,
}

#[derive(Default)]
struct Class {
    id: u64,
    /// The latency that a tenth of its requests are under.
    low: f64,
    mean: f64,
    samples: f64,
    last_seen: u64,
}

impl Baselines {
    /// `None` if it says nothing of a queue. A failure that comes quickly is no sign of health.
    pub(super) fn sample(&mut self, id: u64, latency: f64, is_success: bool) -> Option<Sample> {
        self.samples += 1;
        let known = self.classes.iter().position(|class| class.id == id);
        let position = known.or_else(|| is_success.then(|| self.add(id)))?;
        let class = &mut self.classes[position];
        class.last_seen = self.samples;
        if class.samples >= FIRST_SAMPLES {
            return (is_success || latency > class.mean).then_some(Sample { position, latency });
        }
        if is_success {
            class.samples += 1.0;
            class.low = class.low.min(latency);
            class.mean += (latency - class.mean) / class.samples;
        }
        None
    }

    /// The classes that find no room share the last place.
    fn add(&mut self, id: u64) -> usize {
        let class = Class { id, low: f64::INFINITY, ..Class::default() };
        if self.classes.len() < MAX_CLASSES {
            self.classes.push(class);
            return self.classes.len() - 1;
        }
        let stale = self.classes.iter().position(|class| class.last_seen + STALE < self.samples);
        stale.inspect(|&position| self.classes[position] = class).unwrap_or(MAX_CLASSES - 1)
    }

    pub(super) fn expected(&self, sample: &Sample) -> f64 {
        self.classes[sample.position].mean + JITTER
    }

    /// A queue slows both the fastest requests and the average. A run of slow requests moves only the average, and a
    /// lack of very fast ones only the fastest, so the lesser of the two counts.
    pub(super) fn slowdown(&self, samples: &[Sample]) -> f64 {
        let expected: f64 = samples.iter().map(|it| self.expected(it)).sum();
        let average = samples.iter().map(|it| it.latency).sum::<f64>() / expected;
        self.low_decile(samples, |latency, class| latency / (class.low + JITTER)).min(average)
    }

    /// Whether even the fastest requests have waited for as long as an average one takes.
    pub(super) fn has_standing_queue(&self, samples: &[Sample]) -> bool {
        self.low_decile(samples, |latency, class| latency - class.low - class.mean) > JITTER
    }

    fn low_decile(&self, samples: &[Sample], measure: impl Fn(f64, &Class) -> f64) -> f64 {
        let mut all: Vec<_> =
            samples.iter().map(|it| measure(it.latency, &self.classes[it.position])).collect();
        all.sort_unstable_by(f64::total_cmp);
        all.get(all.len() / 10).copied().unwrap_or_default()
    }

    /// Takes the samples for free of any queue. `if_slower` is their weight where they are slower than the baseline.
    pub(super) fn measure(&mut self, samples: &mut [Sample], if_slower: f64) {
        self.update(samples, |known, seen| {
            let weight = (seen.samples / FIRST_SAMPLES).min(1.0);
            known.approach(seen, if seen.mean > known.mean { weight * if_slower } else { weight });
        });
    }

    /// Drifts towards the samples of so many seconds: quickly if they are clearly faster, and hardly if slower.
    pub(super) fn follow(&mut self, samples: &mut [Sample], seconds: f64, is_loaded: bool) {
        self.update(samples, |known, seen| {
            let is_many = seen.samples >= FIRST_SAMPLES;
            if is_many && seen.mean < 0.6 * known.mean {
                known.approach(seen, STEP);
            } else if is_many && !is_loaded && seen.low - known.low < 0.1 * seen.mean {
                // The fastest did not wait, so no queue is in this average.
                known.mean += (seen.mean - known.mean) * STEP;
            } else if seen.mean > known.mean {
                known.approach(seen, (RISE * seconds * known.mean / (seen.mean - known.mean)).min(STEP));
            }
        });
    }

    /// Gives each class's known baseline, and the one that the samples show.
    fn update(&mut self, samples: &mut [Sample], change: impl Fn(&mut Class, &Class)) {
        samples.sort_unstable_by(|one, other| {
            one.position.cmp(&other.position).then(one.latency.total_cmp(&other.latency))
        });
        for all in samples.chunk_by(|one, next| one.position == next.position) {
            let samples = all.len() as f64;
            let mean = all.iter().map(|it| it.latency).sum::<f64>() / samples;
            let seen = Class { low: all[all.len() / 10].latency, mean, samples, ..Class::default() };
            change(&mut self.classes[all[0].position], &seen);
        }
    }
}

impl Class {
    fn approach(&mut self, seen: &Self, weight: f64) {
        self.low += (seen.low - self.low) * weight;
        self.mean += (seen.mean - self.mean) * weight;
    }
}
