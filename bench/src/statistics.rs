//! Medians and percentiles.

/// The mean of the middle two when the count is even; NaN when there are no values.
pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    match sorted(values).as_slice() {
        [] => f64::NAN,
        values => f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2]),
    }
}

/// By nearest rank; NaN when there are no values.
pub(crate) fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let values = sorted(values);
    let rank = (values.len() * percent).div_ceil(100);
    values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_ignores_order_and_outliers() {
        assert_eq!(median([90.0, 1.0, 2.0]), 2.0);
        assert_eq!(median([90.0, 1.0, 2.0, 3.0]), 2.5);
    }

    #[test]
    fn percentiles_span_the_lowest_to_the_highest_value() {
        let at = |percent| percentile((1..=200).map(f64::from), percent);
        assert_eq!([at(0), at(99), at(100)], [1.0, 198.0, 200.0]);
    }
}
