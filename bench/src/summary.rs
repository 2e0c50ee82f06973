//! Summarises the rounds of a measurement as medians, ratios and verdicts, and formats those as tables.

use std::fmt::Write;

pub fn median(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    Some((sorted.get(sorted.len() / 2)? + sorted[(sorted.len() - 1) / 2]) / 2.0)
}

/// Gives three significant digits, or more if the number has more before its point.
pub fn format_number(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0) };
    format!("{value:.*}", decimals as usize)
}

#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

pub fn format_median(values: &[f64]) -> String {
    median(values).map_or(String::new(), format_number)
}

/// Returns NaN if there are no values.
pub fn percentile(sorted: &[f64], percent: f64) -> f64 {
    sorted.get((sorted.len() as f64 * percent / 100.0) as usize).copied().unwrap_or(f64::NAN)
}

pub fn ratios(numerators: &[f64], denominators: &[f64]) -> Vec<f64> {
    numerators.iter().zip(denominators).map(|(numerator, denominator)| numerator / denominator).collect()
}

/// Returns how many values to leave out at each end, so that the rest span the true median with a confidence of 95%.
/// It assumes nothing of their distribution. With fewer than six values, even all of them give less.
fn outside_interval(count: usize) -> usize {
    // Each value is below the true median as often as a coin shows heads.
    let mut exactly = 0.5f64.powi(count as i32);
    let mut at_most = exactly;
    let mut outside = 0;
    loop {
        exactly *= (count - outside) as f64 / (outside + 1) as f64;
        at_most += exactly;
        if at_most > 0.025 {
            return outside;
        }
        outside += 1;
    }
}

/// Formats the median and its confidence interval.
pub fn format_range(values: &[f64]) -> String {
    let Some(median) = median(values) else { return "not run".into() };
    if values.len() == 1 {
        return format_number(median);
    }
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let outside = outside_interval(sorted.len());
    let [low, high] = [sorted[outside], sorted[sorted.len() - 1 - outside]].map(format_number);
    format!("{} ({low} to {high})", format_number(median))
}

/// Formats the median and its interval, and says so if the median misses the bound.
pub fn format_verdict(values: &[f64], bound: impl Into<Option<Bound>>) -> String {
    let is_met = median(values).zip(bound.into()).is_none_or(|(median, bound)| match bound {
        Bound::AtLeast(min) => median >= min,
        Bound::AtMost(max) => median <= max,
    });
    format_range(values) + if is_met { "" } else { ", **missed**" }
}

/// Returns one field of each round's result.
pub fn column<T>(rounds: &[T], field: impl Fn(&T) -> f64) -> Vec<f64> {
    rounds.iter().map(field).collect()
}

/// Formats a Markdown table.
pub fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut text = format!("| {} |\n|{}\n", header.join(" | "), "---|".repeat(header.len()));
    rows.for_each(|row| _ = writeln!(text, "| {} |", row.join(" | ")));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_goes_by_the_median_and_shows_the_range() {
        assert_eq!(format_verdict(&[1.5, 1.0, 1.25], Bound::AtLeast(1.2)), "1.25 (1.00 to 1.50)");
        assert_eq!(format_verdict(&[9.0, 11.0, 12.0, 130.4], Bound::AtLeast(12.0)), "11.5 (9.00 to 130), **missed**");
        assert_eq!(format_verdict(&[90.5], Bound::AtMost(90.0)), "90.5, **missed**");
        assert_eq!(format_verdict(&[], Bound::AtMost(90.0)), "not run");
    }

    #[test]
    fn an_interval_has_the_ranks_of_the_sign_test() {
        assert_eq!([2, 6, 8, 9, 12, 15, 20].map(outside_interval), [0, 0, 0, 1, 2, 3, 5]);
        assert_eq!(format_range(&[9.0, 1.0, 8.0, 2.0, 7.0, 3.0, 6.0, 4.0, 5.0]), "5.00 (2.00 to 8.00)");
    }
}
