//! Small SVG charts, styled by the page's own CSS.

use super::escape;
use crate::tracking::statistics::extremes;

const WIDTH: f64 = 420.0;
const HEIGHT: f64 = 170.0;
const LEFT: f64 = 58.0;
const RIGHT: f64 = WIDTH - 18.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 24.0;

/// The range of values along one side of a chart.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    low: f64,
    high: f64,
    logarithmic: bool,
}

impl Axis {
    /// Spans the values, with `margin` of their range added at each end.
    pub(super) fn linear(values: impl IntoIterator<Item = f64>, margin: f64) -> Self {
        let (low, high) = extremes(values);
        let padding = if high > low {
            (high - low) * margin
        } else {
            high.max(1.0) * 0.05
        };
        Self {
            low: low - padding,
            high: high + padding,
            logarithmic: false,
        }
    }

    /// Spans the values, and at least one decade.
    pub(super) fn logarithmic(values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = extremes(values.into_iter().map(decades));
        let padding = ((1.0 - (high - low)) / 2.0).max(0.1);
        Self {
            low: low - padding,
            high: high + padding,
            logarithmic: true,
        }
    }

    fn share(&self, value: f64) -> f64 {
        let value = if self.logarithmic {
            decades(value)
        } else {
            value
        };
        ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }

    /// A few round values inside the range.
    pub(super) fn ticks(&self) -> Vec<f64> {
        let span = self.high - self.low;
        if self.logarithmic {
            let multiples: &[f64] = if span > 2.5 { &[1.0] } else { &[1.0, 3.0] };
            let powers =
                (self.low.floor() as i32..=self.high as i32).map(|power| 10f64.powi(power));
            let ticks = powers.flat_map(|power| multiples.iter().map(move |times| power * times));
            return ticks
                .filter(|&tick| (self.low..=self.high).contains(&decades(tick)))
                .collect();
        }
        let power = 10f64.powf((span / 5.0).log10().floor());
        let mut steps = [1.0, 2.0, 5.0].into_iter().map(|times| times * power);
        let step = steps
            .find(|step| span / step <= 5.0)
            .unwrap_or(10.0 * power);
        let first = (self.low.max(0.0) / step).ceil();
        let ticks = (0..6).map(|index| (first + f64::from(index)) * step);
        ticks.filter(|&tick| tick <= self.high).collect()
    }
}

fn decades(value: f64) -> f64 {
    value.max(1e-3).log10()
}

/// A chart under construction. Coordinates are values on its axes.
pub(super) struct Chart {
    x: Axis,
    y: Axis,
    body: String,
}

impl Chart {
    /// Starts a chart with labelled horizontal grid lines.
    pub(super) fn new(x: Axis, y: Axis, y_label: impl Fn(f64) -> String) -> Self {
        let mut chart = Self {
            x,
            y,
            body: String::new(),
        };
        for tick in y.ticks() {
            let height = chart.down(tick);
            chart.body += &format!(
                r#"<path class="grid" d="M{LEFT} {height:.1}H{RIGHT}"/><text x="{}" y="{:.1}" text-anchor="end">{}</text>"#,
                LEFT - 6.0,
                height + 3.5,
                escape(&y_label(tick))
            );
        }
        chart
    }

    fn across(&self, x: f64) -> f64 {
        LEFT + self.x.share(x) * (RIGHT - LEFT)
    }

    fn down(&self, y: f64) -> f64 {
        BOTTOM - self.y.share(y) * (BOTTOM - TOP)
    }

    /// Text under the chart; `anchor` is start, middle or end.
    pub(super) fn x_label(&mut self, x: f64, anchor: &str, text: &str) {
        let (across, down, text) = (self.across(x), HEIGHT - 7.0, escape(text));
        self.body +=
            &format!(r#"<text x="{across:.1}" y="{down}" text-anchor="{anchor}">{text}</text>"#);
    }

    pub(super) fn band(&mut self, (left, right): (f64, f64), (low, high): (f64, f64)) {
        let (left, right) = (self.across(left), self.across(right));
        let (low, high) = (self.down(low), self.down(high));
        self.body += &format!(
            r#"<path class="band" d="M{left:.1} {low:.1}H{right:.1}V{high:.1}H{left:.1}Z"/>"#
        );
    }

    pub(super) fn line(&mut self, class: &str, points: impl IntoIterator<Item = (f64, f64)>) {
        let points = points.into_iter();
        let points: String = points
            .map(|(x, y)| format!("{:.1},{:.1} ", self.across(x), self.down(y)))
            .collect();
        self.body += &format!(r#"<polyline class="{class}" points="{points}"/>"#);
    }

    /// A point that shows `hint` under the pointer.
    pub(super) fn dot(&mut self, class: &str, (x, y): (f64, f64), hint: &str) {
        let (x, y, hint) = (self.across(x), self.down(y), escape(hint));
        self.body += &format!(
            r#"<circle class="{class}" cx="{x:.1}" cy="{y:.1}" r="2.8"><title>{hint}</title></circle>"#
        );
    }

    /// A vertical line with a caption.
    pub(super) fn marker(&mut self, class: &str, x: f64, caption: &str) {
        let (x, caption) = (self.across(x), escape(caption));
        self.body += &format!(
            r#"<g class="change {class}"><path d="M{x:.1} {TOP}V{BOTTOM}"/><text x="{:.1}" y="{}" text-anchor="end">{caption}</text></g>"#,
            x - 4.0,
            TOP + 4.0
        );
    }

    pub(super) fn finish(self, description: &str) -> String {
        let (description, body) = (escape(description), self.body);
        format!(
            r#"<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{description}">{body}</svg>"#
        )
    }
}
