//! Draws the results as SVG.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::peer::Peer;
use crate::run::Results;
use crate::summary::{format_number, median};
use crate::workload::Workload;

const WIDTH: u32 = 760;
const BAR_HEIGHT: u32 = 24;
const TITLE_HEIGHT: u32 = 48;
const LINE_COLOURS: [RGBColor; 4] =
    [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115), RGBColor(90, 90, 90)];

/// A name, and a value for each number of links.
pub type Line<'a> = (&'a str, Vec<(f64, f64)>);

/// Draws bars, in a panel for each load that the peers ran.
pub fn draw(results: &Results, path: &Path) -> Result<()> {
    let bars_of = |workload| -> Vec<_> {
        let bars =
            results.peers.iter().map(|peer| Some((peer, median(&peer.values(workload, |sample| sample.cpu_us))?)));
        bars.flatten().collect()
    };
    let workloads = Workload::ALL.into_iter().filter(|workload| workload.is_for_peers());
    let panels: Vec<_> =
        workloads.map(|workload| (workload, bars_of(workload))).filter(|(_, bars)| !bars.is_empty()).collect();
    let height = (TITLE_HEIGHT + BAR_HEIGHT * results.peers.len() as u32) * panels.len().max(1) as u32;
    let sheet = SVGBackend::new(path, (WIDTH, height)).into_drawing_area();
    sheet.fill(&WHITE)?;

    for (area, (workload, bars)) in sheet.split_evenly((panels.len().max(1), 1)).iter().zip(&panels) {
        let longest = bars.iter().fold(0.0, |longest, &(_, cost)| cost.max(longest));
        let mut chart = ChartBuilder::on(area)
            .caption(format!("{}: CPU µs for a redirect, less is better", workload.title()), ("sans-serif", 20))
            .margin(8)
            .build_cartesian_2d(-0.25 * longest..1.1 * longest, bars.len() as f64..0.0)?;
        let label = |side| TextStyle::from(("sans-serif", 16)).pos(Pos::new(side, VPos::Center));
        for (top, &(peer, cost)) in (0..).map(f64::from).zip(bars) {
            let colour = match peer.peer {
                Peer::Shunt(_) => RGBColor(0, 114, 178),
                Peer::Floor(_) => RGBColor(170, 205, 230),
                Peer::Nginx(_) | Peer::Haproxy | Peer::H2o | Peer::RedisService => RGBColor(150, 150, 150),
            };
            chart.draw_series([Rectangle::new([(0.0, top + 0.12), (cost, top + 0.88)], colour.filled())])?;
            chart.draw_series([
                Text::new(peer.name.clone(), (-0.015 * longest, top + 0.5), label(HPos::Right)),
                Text::new(format_number(cost), (cost + 0.015 * longest, top + 0.5), label(HPos::Left)),
            ])?;
        }
    }
    Ok(sheet.present()?)
}

/// Draws lines on logarithmic axes, in a panel for each unit.
pub fn draw_growth(panels: &[(&str, Vec<Line<'_>>)], path: &Path) -> Result<()> {
    let sheet = SVGBackend::new(path, (380 * panels.len() as u32, 380)).into_drawing_area();
    sheet.fill(&WHITE)?;
    for (area, (unit, lines)) in sheet.split_evenly((1, panels.len())).iter().zip(panels) {
        let span = |coordinate: fn(&(f64, f64)) -> f64| {
            let values = lines.iter().flat_map(|(_, points)| points).map(coordinate).filter(|&value| value > 0.0);
            values.fold((f64::MAX, f64::MIN_POSITIVE), |(low, high), value| (low.min(value), high.max(value)))
        };
        let (min_links, max_links) = span(|point| point.0);
        let (low, high) = span(|point| point.1);
        let mut chart = ChartBuilder::on(area)
            .caption(unit, ("sans-serif", 20))
            .margin(12)
            .x_label_area_size(40)
            .y_label_area_size(56)
            // The space above is for the legend.
            .build_cartesian_2d((min_links * 0.7..max_links * 1.4).log_scale(), (low * 0.7..high * 30.0).log_scale())?;
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0).x_labels(3).x_desc("millions of links").label_style(("sans-serif", 14));
        mesh.x_label_formatter(&|links| format!("{}", links / 1e6))
            .y_label_formatter(&|value| format!("{value}"))
            .draw()?;
        for ((name, points), colour) in lines.iter().zip(LINE_COLOURS) {
            let series =
                chart.draw_series(LineSeries::new(points.clone(), colour.filled().stroke_width(2)).point_size(3))?;
            series.label(*name).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour.stroke_width(2)));
        }
        let mut legend = chart.configure_series_labels();
        legend
            .position(SeriesLabelPosition::UpperLeft)
            .label_font(("sans-serif", 14))
            .background_style(WHITE)
            .draw()?;
    }
    Ok(sheet.present()?)
}
