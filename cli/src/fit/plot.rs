//! Draws one fit: the observations and the fitted curve, and below them the residuals.

use std::iter::zip;

use pointfuse::fit::Fits;
use pointfuse::{Arg, Backend, Call, Cpu, DType, Evaluate, Expr, Function, Limits, Operand, Program, Range};

use super::Roles;
use super::canvas::{Canvas, Colour, LINE_HEIGHT, Point, width_of};
use super::data::Data;
use super::report::{estimates, rounded};
use crate::args;
use crate::engine::Engine;
use crate::failure::Result;
use crate::output::Output;

const INK: Colour = [30, 30, 30];
const GRID: Colour = [228, 228, 228];
const DATA: Colour = [31, 104, 172];
const ERROR_BAR: Colour = [150, 186, 220];
const CURVE: Colour = [214, 69, 35];

// These are in pixels.
const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 24.0;
const PANEL_HEIGHTS: [f64; 2] = [540.0, 190.0];
const TICK: f64 = 6.0;
/// The points that a smooth curve is drawn through.
const CURVE_POINTS: usize = 2000;
/// More observations than this are drawn small, and without error bars.
const MOST_LARGE_DOTS: usize = 2000;

/// One observation that the fit used.
struct Observation {
    x: f64,
    y: f64,
    fitted: f64,
    sigma: Option<f64>,
}

impl Observation {
    fn residual(&self) -> f64 {
        (self.y - self.fitted) / self.sigma.unwrap_or(1.0)
    }
}

pub(super) fn draw(
    fits: &Fits,
    args: &args::Fit,
    roles: &Roles,
    data: &Data,
    engine: &Engine,
    output: &mut Output,
) -> Result<()> {
    let (constants, arrays): (Vec<&str>, Vec<&str>) = roles.variables.iter().partition(|name| data.is_number(name));
    let mut call = data.bind(engine.call(), &constants)?;
    for name in fits.names() {
        call = call.bind(name, fits.values(name)?[0]);
    }
    let fitted = engine.program.run(&data.bind(call.clone(), &arrays)?)?;
    let spread = |value: Arg| broadcast_like(value, data.arg(roles.observed)?);
    let (y, fitted) = (spread(data.arg(roles.observed)?)?, spread((&fitted[0]).into())?);
    let sigma = args.sigma.as_ref().map(|name| spread(data.arg(name)?)).transpose()?;
    let kept = data.kept()?.map(spread).transpose()?;
    // Without one variable that has a value for each observation, the observations are numbered.
    let variable = if let [name] = arrays[..] { spread(data.arg(name)?).ok().map(|x| (name, x)) } else { None };
    let observation = |at: usize| Observation {
        x: variable.as_ref().map_or(at as f64 + 1.0, |(_, x)| x[at]),
        y: y[at],
        fitted: fitted[at],
        sigma: sigma.as_ref().map(|sigma| sigma[at]),
    };
    let used = (0..y.len()).filter(|&at| kept.as_ref().is_none_or(|kept| kept[at] != 0.0)).map(observation);
    let mut observations =
        Vec::from_iter(used.filter(|own| (own.x + own.residual() + own.sigma.unwrap_or(0.0)).is_finite()));

    let [first, last] = extremes(observations.iter().map(|own| own.x));
    let curve = match variable.as_ref().filter(|_| engine.program.function().is_element_wise()) {
        Some(&(name, _)) => {
            let x = Range::linspace(first, last, CURVE_POINTS);
            let y = engine.program.run(&call.bind(name, x))?;
            zip(broadcast_like(x.into(), x.into())?, broadcast_like((&y[0]).into(), x.into())?)
                .map(Point::from)
                .collect()
        }
        None => {
            observations.sort_by(|a, b| a.x.total_cmp(&b.x));
            observations.iter().map(|own| [own.x, own.fitted]).collect()
        }
    };
    let residual = if sigma.is_some() { "residual / sigma" } else { "residual" };
    let labels = [variable.as_ref().map_or("observation", |&(name, _)| name), roles.observed, residual];
    Figure { observations, curve, labels, caption: estimates(fits, 3, 2)? }.draw().write(output)
}

/// The elements of `value` as `f64`, with the shape of `like`.
fn broadcast_like(value: Arg, like: Arg) -> Result<Vec<f64>> {
    let function = Function::build_with(Limits::default(), || {
        let (value, shape) = (Expr::input("value").cast(DType::F64), Operand::ShapeOf(Expr::input("like")));
        Expr::call_with("broadcast_to", &[value.into(), shape], &[])
    })?;
    let Ok(program) = Cpu.create_program(&function);
    Ok(program.map(Call::new().arg(value).arg(like))?)
}

/// The least and the greatest of the values that are finite.
fn extremes(values: impl Iterator<Item = f64>) -> [f64; 2] {
    let ends = values.filter(|value| value.is_finite()).map(|value| [value; 2]);
    ends.reduce(|[least, most], [value, _]| [least.min(value), most.max(value)]).unwrap_or_default()
}

/// The values that a side of a panel shows.
struct Axis {
    ends: [f64; 2],
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// An axis that has room around these extremes, and up to about so many `ticks` at round numbers.
    fn around([least, most]: [f64; 2], ticks: f64) -> Axis {
        let size = least.abs().max(most.abs());
        let room = (most * 0.04 - least * 0.04).max(size * 1e-13).max(1e-290);
        let room = if least == most { if size > 0.0 { size * 0.1 } else { 1.0 } } else { room };
        let ends = [least - room, most + room];
        let rough = ends[1] / ticks - ends[0] / ticks;
        let decade = 10_f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * decade >= rough).unwrap_or(10.0) * decade;
        let digits = (((size + room) / decade).log10() as usize + 1).min(17);
        let values = (0..=ticks as usize).map(|at| ((ends[0] / step).ceil() + at as f64) * step);
        Axis {
            ends,
            ticks: values.filter(|&value| value <= ends[1]).map(|value| (value, rounded(value, digits))).collect(),
        }
    }

    fn widest_label(&self) -> f64 {
        self.ticks.iter().map(|(_, label)| width_of(label)).fold(0.0, f64::max)
    }

    /// Where a value lies between the pixels of its two ends. One that is beyond them is at the edge.
    fn place(&self, value: f64, [from, to]: [f64; 2]) -> f64 {
        from + (to - from) * ((value - self.ends[0]) / (self.ends[1] - self.ends[0])).clamp(0.0, 1.0)
    }
}

/// A box of the picture with its two axes.
struct Panel<'a> {
    axes: [&'a Axis; 2],
    /// The pixels at the ends of each.
    sides: [[f64; 2]; 2],
}

impl Panel<'_> {
    fn place(&self, point: Point) -> Point {
        [0, 1].map(|axis| self.axes[axis].place(point[axis], self.sides[axis]))
    }

    /// Draws its grid, its frame and its ticks, and labels its upright axis.
    fn draw(&self, canvas: &mut Canvas, label: &str) {
        // A thin line is sharp if it runs through the middles of pixels.
        let mut thin = |from: Point, to: Point, colour| {
            let [from, to] = [from, to].map(|point| point.map(|at| at.floor() + 0.5));
            canvas.line(from, to, 1.0, colour);
        };
        let [[left, right], [bottom, top]] = self.sides;
        for x in self.axes[0].ticks.iter().map(|&(value, _)| self.place([value, 0.0])[0]) {
            thin([x, top], [x, bottom], GRID);
            thin([x, bottom], [x, bottom + TICK], INK);
        }
        for y in self.axes[1].ticks.iter().map(|&(value, _)| self.place([0.0, value])[1]) {
            thin([left, y], [right, y], GRID);
            thin([left - TICK, y], [left, y], INK);
        }
        let corners = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]];
        corners.windows(2).for_each(|side| thin(side[0], side[1], INK));
        for (value, text) in &self.axes[1].ticks {
            canvas.text(text, [left - 2.0 * TICK - width_of(text) / 2.0, self.place([0.0, *value])[1]], false, INK);
        }
        canvas.text(label, [MARGIN, (top + bottom) / 2.0], true, INK);
    }
}

struct Figure<'a> {
    observations: Vec<Observation>,
    curve: Vec<Point>,
    /// The labels of the variable, the observations and the residuals.
    labels: [&'a str; 3],
    caption: Vec<String>,
}

impl Figure<'_> {
    fn draw(&self) -> Canvas {
        let observations = || self.observations.iter();
        let is_crowded = self.observations.len() > MOST_LARGE_DOTS;
        let bar = |own: &Observation| own.sigma.filter(|_| !is_crowded).map(|sigma| [own.y - sigma, own.y + sigma]);
        let [least, most] = extremes(
            observations().flat_map(|own| [own.y, own.fitted].into_iter().chain(bar(own).into_iter().flatten())),
        );
        // The curve may have a peak between two observations, or a pole.
        let near =
            self.curve.iter().map(|point| point[1]).filter(|y| (2.0 * least - most..=2.0 * most - least).contains(y));
        let values = Axis::around(extremes(near.chain([least, most])), 9.0);
        let largest = extremes(observations().map(|own| own.residual().abs()))[1];
        let residuals = Axis::around([-largest, largest], 6.0);
        let left = 2.0 * MARGIN + 2.0 * TICK + values.widest_label().max(residuals.widest_label());
        let across = |ticks| Axis::around(extremes(observations().map(|own| own.x)), ticks);
        let variable = across(((WIDTH - left) / (across(12.0).widest_label() + 2.0 * MARGIN)).clamp(3.0, 12.0).floor());
        let columns = [left, WIDTH - MARGIN - variable.widest_label() / 2.0];

        let lines = wrapped(&self.caption, WIDTH - 2.0 * MARGIN);
        let top = MARGIN + lines.len() as f64 * (LINE_HEIGHT + TICK);
        let upper = Panel { axes: [&variable, &values], sides: [columns, [top + PANEL_HEIGHTS[0], top]] };
        let top = upper.sides[1][0] + MARGIN;
        let lower = Panel { axes: [&variable, &residuals], sides: [columns, [top + PANEL_HEIGHTS[1], top]] };
        let below = lower.sides[1][0] + TICK + LINE_HEIGHT * 0.75;

        let mut canvas = Canvas::new([WIDTH as usize, (below + LINE_HEIGHT + MARGIN) as usize]);
        for (at, line) in lines.iter().enumerate() {
            canvas.text(line, [WIDTH / 2.0, MARGIN + at as f64 * (LINE_HEIGHT + TICK)], false, INK);
        }
        upper.draw(&mut canvas, self.labels[1]);
        lower.draw(&mut canvas, self.labels[2]);
        for (value, text) in &variable.ticks {
            canvas.text(text, [variable.place(*value, columns), below], false, INK);
        }
        canvas.text(self.labels[0], [(columns[0] + columns[1]) / 2.0, below + LINE_HEIGHT + TICK], false, INK);

        for (own, [low, high]) in observations().filter_map(|own| Some((own, bar(own)?))) {
            canvas.line(upper.place([own.x, low]), upper.place([own.x, high]), 1.5, ERROR_BAR);
        }
        for dot in observations().flat_map(|own| [upper.place([own.x, own.y]), lower.place([own.x, own.residual()])]) {
            canvas.line(dot, dot, if is_crowded { 1.5 } else { 7.0 }, DATA);
        }
        let is_shown = |point: &Point| (values.ends[0]..=values.ends[1]).contains(&point[1]);
        for pair in self.curve.windows(2).filter(|pair| pair.iter().all(is_shown)) {
            canvas.line(upper.place(pair[0]), upper.place(pair[1]), 2.0, CURVE);
        }
        canvas.line(lower.place([variable.ends[0], 0.0]), lower.place([variable.ends[1], 0.0]), 2.0, CURVE);
        canvas
    }
}

/// The items side by side, in lines of at most this width.
fn wrapped(items: &[String], width: f64) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut().map(|line| (format!("{line}    {item}"), line)) {
            Some((longer, line)) if width_of(&longer) <= width => *line = longer,
            _ => lines.push(item.clone()),
        }
    }
    lines
}
