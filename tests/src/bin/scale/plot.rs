//! The distribution of delays, as a picture.

use std::path::Path;

use plotters::prelude::*;

use crate::{Fallible, delivery::Delays};

/// Okabe and Ito's palette, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 5] =
    [BLACK, RGBColor(213, 94, 0), RGBColor(0, 114, 178), RGBColor(0, 158, 115), RGBColor(204, 121, 167)];

pub(crate) fn draw(path: &Path, nodes: usize, curves: &[(&str, Delays)]) -> Fallible {
    let slowest = curves.iter().filter_map(|(_, delays)| delays.last()).max().copied().unwrap_or_default();
    let area = SVGBackend::new(path, (720, 400)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption(format!("2 KB to {nodes} nodes"), ("sans-serif", 20))
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(50)
        .build_cartesian_2d(0..slowest.as_millis() as usize, 0..100usize)?;
    chart.configure_mesh().max_light_lines(1).x_desc("delay (ms)").y_desc("nodes reached (%)").draw()?;
    for ((name, delays), colour) in curves.iter().zip(COLOURS) {
        let point =
            |percent: usize| (delays[(delays.len() - 1) * percent / 100].as_millis() as usize, percent);
        let style = colour.stroke_width(2);
        let line = chart.draw_series(LineSeries::new((0..=100).map(point), style))?;
        line.label(*name).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerRight)
        .background_style(WHITE)
        .draw()?;
    Ok(area.present()?)
}
