//! Renders a [`Function`] on any back end, by putting the language's loop around it.

use super::{Params, Render, as_picture, fraction};
use crate::{Call, DType, Error, Evaluate, Evaluator, Expr, Function, Limits, Range, Result, ViewMut};

// The inputs that the loop adds. Only backticks could give a map's inputs names like these.
const COLUMNS: [&str; 4] = ["pixel column", "middle column", "column step", "real centre"];
const ROWS: [&str; 4] = ["pixel row", "middle row", "row step", "imaginary centre"];
const BOUND: &str = "squared radius";
const LIMIT: &str = "most steps";

/// All that the loop depends on besides the map. The view and the limits are arguments.
#[derive(Clone, Copy, Debug)]
struct Kind {
    precision: DType,
    count: DType,
    c_is_bound: bool,
}

impl<P: Evaluate + ?Sized> Render for P {
    fn render_into(&self, params: &Params, call: &Call, out: ViewMut) -> Result<()> {
        render(self.evaluator(), params, call, out)
    }
}

fn render(map: &Evaluator, params: &Params, call: &Call, out: ViewMut) -> Result<()> {
    let is_bound = |name: Option<&str>| call.names().any(|given| given == name);
    if is_bound(None) || is_bound(Some("z")) {
        return Err(Error::Argument("`z` starts at each pixel; only other inputs take values, by name".into()));
    }
    let kind = Kind { precision: params.precision(), count: out.dtype(), c_is_bound: is_bound(Some("c")) };
    let scene = params.check(kind.precision, kind.count)?;
    let looping = map.derived(&format!("render {kind:?}"), |map| wrap(map, kind))?;
    let origin = [&scene.rows, &scene.columns].map(|axis| axis.pixels.start as usize);
    let whole = [scene.rows.whole, scene.columns.whole];
    let mut call = call.clone().shard(&origin, &whole).bind(BOUND, scene.bound).bind(LIMIT, scene.limit);
    for (along, [pixel, middle, step, center], axis) in [(0, COLUMNS, &scene.columns), (1, ROWS, &scene.rows)] {
        call = call.bind(pixel, Range::from(axis.pixels.clone()).along(along));
        call = call.bind(middle, axis.middle).bind(step, axis.step).bind(center, axis.center);
    }
    looping.run_into(&call, &mut [as_picture(out, params)?])
}

fn wrap(map: &Function, Kind { precision, count, c_is_bound }: Kind) -> Result<Function> {
    if map.outputs().len() != 1 || !map.is_element_wise() {
        return Err(Error::Argument("a map to render has one result, the next `z`, and no reduction".into()));
    }
    let complex = if precision == DType::F32 { DType::C64 } else { DType::C128 };
    // The map is applied twice, within a loop that has inputs and operations of its own.
    let given @ Limits { operations, nesting, inputs, .. } = map.limits();
    let [operations, nesting, inputs] = [operations.saturating_mul(2), nesting, inputs].map(|n| n.saturating_add(200));
    Function::build_with(Limits { operations, nesting, inputs, ..given }, || {
        let [re, im] = [COLUMNS, ROWS].map(|names| {
            let [pixel, middle, step, center] = names.map(Expr::input);
            ((pixel.cast(DType::F64) - middle) * step + center).cast(precision)
        });
        let (start, bound, limit) = (re.complex(im), Expr::input(BOUND).cast(precision), Expr::input(LIMIT));
        let step = |z: Expr| {
            let argument = |name: &String| match name.as_str() {
                "z" => z,
                "c" if !c_is_bound => start,
                other => Expr::input(other),
            };
            Ok::<_, Error>(map.apply(&map.inputs().iter().map(argument).collect::<Vec<_>>())?[0].cast(complex))
        };
        // With the first step taken before the loop, its test shares the squares of the step that follows.
        let mut failure = None;
        let (steps, [after, before]) = Expr::for_loop(
            0,
            limit,
            [step(start)?, start.abs2()],
            |_, [z, _]| z.abs2().le(bound),
            |_, [z, _]| [step(z).map_err(|error| failure = Some(error)).unwrap_or(z), z.abs2()],
        );
        let counted = match count {
            DType::F32 => {
                steps.cast(count) + steps.lt(limit).select(fraction(before, bound, after.abs2()), 0).cast(count)
            }
            _ => steps.cast(count),
        };
        failure.map_or(Ok(("count", counted)), Err)
    })
}
