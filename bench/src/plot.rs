//! The results as bars: a panel for each load that the peers ran.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::load::Work;
use crate::peer::Peer;
use crate::report::{figure, median};
use crate::run::Results;

const WIDTH: u32 = 760;
const BAR: u32 = 24;
const TITLE: u32 = 48;

pub fn draw(results: &Results, path: &Path) -> Result<()> {
    let bars_of = |work| -> Vec<_> {
        let bars = results.peers.iter().map(|peer| Some((peer, median(&peer.values(work, |sample| sample.cpu_us))?)));
        bars.flatten().collect()
    };
    let works = Work::ALL.into_iter().filter(|work| work.is_for_peers());
    let panels: Vec<_> = works.map(|work| (work, bars_of(work))).filter(|(_, bars)| !bars.is_empty()).collect();
    let height = (TITLE + BAR * results.peers.len() as u32) * panels.len().max(1) as u32;
    let sheet = SVGBackend::new(path, (WIDTH, height)).into_drawing_area();
    sheet.fill(&WHITE)?;

    for (area, (work, bars)) in sheet.split_evenly((panels.len().max(1), 1)).iter().zip(&panels) {
        let longest = bars.iter().fold(0.0, |longest, &(_, cost)| cost.max(longest));
        let mut chart = ChartBuilder::on(area)
            .caption(format!("{}: CPU µs for a redirect, less is better", work.title()), ("sans-serif", 20))
            .margin(8)
            .build_cartesian_2d(-0.25 * longest..1.1 * longest, bars.len() as f64..0.0)?;
        let label = |side| TextStyle::from(("sans-serif", 16)).pos(Pos::new(side, VPos::Center));
        for (top, &(peer, cost)) in (0..).map(f64::from).zip(bars) {
            let colour = match peer.peer {
                Peer::Shunt(_) => RGBColor(0, 114, 178),
                Peer::Floor(_) => RGBColor(170, 205, 230),
                Peer::Nginx(_) | Peer::Haproxy => RGBColor(150, 150, 150),
            };
            chart.draw_series([Rectangle::new([(0.0, top + 0.12), (cost, top + 0.88)], colour.filled())])?;
            chart.draw_series([
                Text::new(peer.name.clone(), (-0.015 * longest, top + 0.5), label(HPos::Right)),
                Text::new(figure(cost), (cost + 0.015 * longest, top + 0.5), label(HPos::Left)),
            ])?;
        }
    }
    Ok(sheet.present()?)
}
