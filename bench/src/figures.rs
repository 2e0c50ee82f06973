//! Medians, ratios and their verdicts, and tables of them.

use std::fmt::Write;

/// `None` of no values.
pub fn median(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    Some((sorted.get(sorted.len() / 2)? + sorted[(sorted.len() - 1) / 2]) / 2.0)
}

/// Three significant digits, or a whole number.
pub fn figure(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0) };
    format!("{value:.*}", decimals as usize)
}

#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

pub fn middle(values: &[f64]) -> String {
    median(values).map_or(String::new(), figure)
}

/// Of sorted values. It is not a number if there are none.
pub fn percentile(sorted: &[f64], percent: f64) -> f64 {
    sorted.get((sorted.len() as f64 * percent / 100.0) as usize).copied().unwrap_or(f64::NAN)
}

pub fn ratios(above: &[f64], below: &[f64]) -> Vec<f64> {
    above.iter().zip(below).map(|(above, below)| above / below).collect()
}

/// The median and range.
pub fn spread(values: &[f64]) -> String {
    let Some(middle) = median(values) else { return "not run".into() };
    let (low, high) = values.iter().fold((middle, middle), |(low, high), &value| (low.min(value), high.max(value)));
    let range = if values.len() > 1 { format!(" ({} to {})", figure(low), figure(high)) } else { String::new() };
    figure(middle) + &range
}

/// The [`spread`], and whether the median misses the bound, if there is one.
pub fn verdict(values: &[f64], bound: impl Into<Option<Bound>>) -> String {
    let is_met = median(values).zip(bound.into()).is_none_or(|(middle, bound)| match bound {
        Bound::AtLeast(least) => middle >= least,
        Bound::AtMost(most) => middle <= most,
    });
    spread(values) + if is_met { "" } else { ", **missed**" }
}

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
        assert_eq!(verdict(&[1.5, 1.0, 1.25], Bound::AtLeast(1.2)), "1.25 (1.00 to 1.50)");
        assert_eq!(verdict(&[9.0, 11.0, 12.0, 130.4], Bound::AtLeast(12.0)), "11.5 (9.00 to 130), **missed**");
        assert_eq!(verdict(&[90.5], Bound::AtMost(90.0)), "90.5, **missed**");
        assert_eq!(verdict(&[], Bound::AtMost(90.0)), "not run");
    }
}
