//! Robust statistics for short, noisy series.

/// Scales a median absolute deviation to the standard deviation of normal noise.
const DEVIATION_SCALE: f64 = 1.4826;
/// A level needs this many runs before it is believed.
const SHORTEST_LEVEL: usize = 3;
/// How many standard errors must separate two levels. High, since every split is tried.
const CHANGE_SCORE: f64 = 5.0;
/// Smaller steps, as a difference of logarithms, are not worth a mark.
const SMALLEST_CHANGE: f64 = 0.03;

/// The median of values, of which there must be at least one.
pub(crate) fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// The least and the greatest of some values.
pub(crate) fn extremes(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let start = (f64::INFINITY, f64::NEG_INFINITY);
    values.into_iter().fold(start, |(low, high), value| {
        (low.min(value), high.max(value))
    })
}

pub(crate) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The standard error of the mean of two values or more.
pub(crate) fn standard_error(values: &[f64]) -> f64 {
    let centre = mean(values);
    let squares: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
    (squares / (values.len() * (values.len() - 1)) as f64).sqrt()
}

/// The standard deviation of one level's noise.
///
/// A median deviation alone is often far too small on a few runs, so it only serves to cap
/// outliers before the ordinary deviation is taken.
pub(crate) fn noise(values: &[f64]) -> f64 {
    let centre = median(values);
    let distances: Vec<f64> = values.iter().map(|value| (value - centre).abs()).collect();
    let cap = 4.0 * DEVIATION_SCALE * median(&distances);
    let squares: f64 = distances
        .iter()
        .map(|distance| distance.min(cap).powi(2))
        .sum();
    (squares / (values.len() - 1).max(1) as f64).sqrt()
}

/// The indexes at which a series of logarithms starts a new level, by binary segmentation.
pub(crate) fn change_points(values: &[f64]) -> Vec<usize> {
    let steps: Vec<f64> = values
        .windows(2)
        .map(|pair| (pair[1] - pair[0]).abs())
        .collect();
    if steps.is_empty() {
        return Vec::new();
    }
    // Differences of neighbours measure the noise without being misled by the changes.
    let deviation = DEVIATION_SCALE * median(&steps) / 2f64.sqrt();
    let mut found = Vec::new();
    let mut unsplit = vec![(0, values.len())];
    while let Some((start, end)) = unsplit.pop() {
        if let Some(split) = best_split(&values[start..end], deviation) {
            found.push(start + split);
            unsplit.extend([(start, start + split), (start + split, end)]);
        }
    }
    found.sort_unstable();
    found
}

fn best_split(values: &[f64], deviation: f64) -> Option<usize> {
    let length = values.len();
    let weight = |split: usize| ((split * (length - split)) as f64 / length as f64).sqrt();
    let centre = mean(values);
    let mut excess = 0.0;
    let (split, _) = (1..length)
        .map(|split| {
            excess += values[split - 1] - centre;
            (split, excess.abs() / weight(split))
        })
        .max_by(|left, right| left.1.total_cmp(&right.1))?;
    if split < SHORTEST_LEVEL || length - split < SHORTEST_LEVEL {
        return None;
    }
    // Medians confirm the step, so that one wild run is not taken for a level.
    let (before, after) = values.split_at(split);
    let step = (median(before) - median(after)).abs();
    let deviation = deviation.max(noise(before).min(noise(after)));
    (step > SMALLEST_CHANGE && step * weight(split) > CHANGE_SCORE * deviation).then_some(split)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noisy(seed: u64, levels: &[(usize, f64)]) -> Vec<f64> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut normal = move || (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
        let flat = levels
            .iter()
            .flat_map(|&(runs, level)| std::iter::repeat_n(level, runs));
        flat.map(|level| level + 0.02 * normal()).collect()
    }

    #[test]
    fn medians_of_odd_and_even_counts() {
        assert_eq!(median(&[9.0, 1.0, 2.0]), 2.0);
        assert_eq!(median(&[9.0, 1.0, 2.0, 4.0]), 3.0);
    }

    #[test]
    fn steps_are_found_where_they_were_planted() {
        for seed in 0..50 {
            let values = noisy(seed, &[(15, 0.0), (10, -0.2), (15, 0.1)]);
            assert_eq!(change_points(&values), [15, 25], "seed {seed}");
        }
    }

    #[test]
    fn noise_and_single_outliers_are_no_change() {
        for seed in 0..50 {
            let mut values = noisy(seed, &[(40, 0.0)]);
            values[seed as usize % 40] = -1.0;
            assert_eq!(change_points(&values), [0; 0], "seed {seed}");
            assert!((0.01..0.04).contains(&noise(&values)), "seed {seed}");
        }
    }
}
