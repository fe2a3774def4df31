//! A moment's figures, as Prometheus text.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::histogram::{Histogram, Scale};

pub(crate) const METRICS_TYPE: &str = prometheus_text::CONTENT_TYPE;

pub(crate) type Labels = Vec<(String, String)>;

pub(crate) fn labels<const N: usize>(pairs: [(&str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

#[derive(Debug)]
pub(crate) enum Sample {
    Counter(u64),
    Gauge(f64),
    Histogram { sum: f64, count: u64, buckets: Vec<(f64, u64)> },
}

impl Sample {
    pub(crate) fn flag(is_set: bool) -> Self {
        Self::Gauge(u8::from(is_set).into())
    }

    pub(crate) fn histogram(histogram: &Histogram, scale: &Scale) -> Self {
        Self::Histogram {
            sum: histogram.sum(scale),
            count: histogram.count(),
            buckets: histogram.buckets(scale),
        }
    }

    fn kind(&self) -> MetricType {
        match self {
            Self::Counter(_) => MetricType::Counter,
            Self::Gauge(_) => MetricType::Gauge,
            Self::Histogram { .. } => MetricType::Histogram,
        }
    }

    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        match self {
            Self::Counter(count) => encoder.encode_counter::<NoLabelSet, _, u64>(count, None),
            Self::Gauge(value) if value.fract() == 0.0 => encoder.encode_gauge(&(*value as i64)),
            Self::Gauge(value) => encoder.encode_gauge(value),
            Self::Histogram { sum, count, buckets } => {
                encoder.encode_histogram::<NoLabelSet>(*sum, *count, buckets, None)
            }
        }
    }
}

#[derive(Debug)]
struct Family {
    name: String,
    help: &'static str,
    samples: Vec<(Labels, Sample)>,
}

#[derive(Debug, Default)]
pub(crate) struct Exposition(Vec<Family>);

impl Exposition {
    /// A counter's name gets `_total` added.
    pub(crate) fn family(
        &mut self,
        name: &str,
        help: &'static str,
        samples: impl IntoIterator<Item = (Labels, Sample)>,
    ) {
        self.0.push(Family { name: name.into(), help, samples: samples.into_iter().collect() });
    }

    pub(crate) fn single(&mut self, name: &str, help: &'static str, sample: Sample) {
        self.family(name, help, [(Labels::new(), sample)]);
    }

    /// `common` labels go on every sample that does not have their name already.
    pub(crate) fn into_text(mut self, common: &[(String, String)]) -> String {
        for (labels, _) in self.0.iter_mut().flat_map(|family| &mut family.samples) {
            for label in common {
                if labels.iter().all(|(name, _)| *name != label.0) {
                    labels.push(label.clone());
                }
            }
        }
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        // Writing to a string cannot fail.
        let _ = prometheus_text::encode(&mut text, &registry);
        text
    }
}

impl Collector for Exposition {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for Family { name, help, samples } in &self.0 {
            let Some((_, first)) = samples.first() else { continue };
            let mut family = encoder.encode_descriptor(name, help, None, first.kind())?;
            samples.iter().try_for_each(|(labels, sample)| sample.encode(family.encode_family(labels)?))?;
        }
        Ok(())
    }
}
