//! The functions of whole arrays, such as `reshape` and `interp`. Each is a row, and a definition in terms of moves.

use super::histogram::Histogram;
use super::template::template;
use super::{Cumulative, Edge, Graph, Id, Move, Node, Notation, Word};
use crate::error::{FormulaError, Result};
use crate::message::counted;
use crate::operation::{Op, given_twice, no_option};

/// A built-in function that sees whole arrays, and is neither element-wise nor a reduction.
pub struct ArrayFunction {
    name: &'static str,
    /// Those that have a default are written with it, as in `axis=0`.
    parameters: &'static [&'static str],
    define: fn(&mut Graph, Arguments) -> Result<Id>,
    help: &'static str,
}

/// The node for each parameter. One that is not given is `None` in the sense of [`Notation::Nothing`].
type Arguments = [Id; MOST_PARAMETERS];
const MOST_PARAMETERS: usize = 5;

macro_rules! rows {
    ($($name:ident($($parameter:literal),*) $help:literal;)*) => {
        &[$(ArrayFunction { name: stringify!($name), parameters: &[$($parameter),*], define: $name, help: $help }),*]
    };
}

static TABLE: &[ArrayFunction] = rows! {
    transpose("x", "axes=None") "`x` with its axes in this order, or reversed; also `x.T`";
    reshape("x", "shape") "The elements of `x` in another shape, one of whose extents may be -1";
    ravel("x") "The elements of `x` along one axis";
    broadcast_to("x", "shape") "`x` repeated to fill a shape";
    stack("arrays", "axis=0") "The arrays side by side along a new axis; also `[a, b, c]`";
    arange("start", "stop=None", "step=1") "The integers from `start` up to `stop`, or from 0 up to its only argument";
    shape("x") "The extents of `x`; also `x.shape`";
    size("x") "The number of elements; also `x.size`";
    ndim("x") "The number of axes; also `x.ndim`";
    len("x") "The extent of the first axis";
    take("x", "indices", "axis=None", "mode=\"raise\"") "The elements at these indices, which `mode` may `\"clip\"` or `\"wrap\"`";
    take_along_axis("x", "indices", "axis=-1") "From each row along the axis, the elements at that row's indices";
    searchsorted("a", "v", "side=\"left\"") "Where each of `v` would go in the sorted array `a`";
    interp("x", "xp", "fp", "left=None", "right=None") "The line through the points `(xp, fp)`, at `x`";
    isin("x", "values") "Whether each element is among the values; also `x in values`";
    shift("x", "offset", "axis=None", "edge=None") "At position `i`, the element of `x` at `i - offset`";
    roll("x", "shift", "axis=None") "`x` shifted, with what leaves one end coming back at the other";
    cumsum("x", "axis=None") "At each position, the sum of the elements up to it";
    cumprod("x", "axis=None") "At each position, the product of the elements up to it";
    cummin("x", "axis=None") "At each position, the smallest element up to it; NaN if any is";
    cummax("x", "axis=None") "At each position, the largest element up to it; NaN if any is";
    nancumsum("x", "axis=None") "`cumsum`, with 0 for each NaN or missing element";
    nancumprod("x", "axis=None") "`cumprod`, with 1 for each NaN or missing element";
    bincount("keys", "weights=None", "minlength=0") "How many times each key occurs, or the sum of its weights as `f64`";
    group_count("keys") "The number of groups that the keys have: one more than the largest";
    histogram("x", "bins=10", "range=None", "density=false", "weights=None") "A pair: how many elements each bin has, and the edges of the bins";
    bin_count("bins") "How many bins a histogram has: `bins` itself, or one less than its edges";
};

fn name_of(parameter: &'static str) -> &'static str {
    parameter.split_once('=').map_or(parameter, |(name, _)| name)
}

impl ArrayFunction {
    /// All of them.
    pub fn all() -> &'static [ArrayFunction] {
        TABLE
    }

    /// The one with this name.
    pub fn by_name(name: &str) -> Option<&'static ArrayFunction> {
        TABLE.iter().find(|row| row.name == name)
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its parameters, in order. One that may be left out is given with its default, as in `axis=0`.
    pub fn parameters(&self) -> &'static [&'static str] {
        self.parameters
    }

    /// What it gives, in one line.
    pub fn help(&self) -> &'static str {
        self.help
    }

    /// The position of the parameter that each option names, given how many arguments come by position.
    pub(crate) fn positions<'a>(&self, count: usize, options: impl Iterator<Item = &'a str>) -> Result<Vec<usize>> {
        let with_form =
            |error: FormulaError| error.with_hint(format!("write `{}({})`", self.name, self.parameters.join(", ")));
        let wrong = |problem: String| with_form(FormulaError::new(problem));
        if count > self.parameters.len() {
            let most = counted(self.parameters.len(), "argument");
            return Err(wrong(format!("`{}` takes at most {most}, not {count}", self.name)));
        }
        let mut positions = Vec::new();
        for option in options {
            match self.parameters.iter().position(|&parameter| name_of(parameter) == option) {
                None => return Err(with_form(no_option(self.name, option))),
                Some(at) if at < count || positions.contains(&at) => return Err(with_form(given_twice(option))),
                Some(at) => positions.push(at),
            }
        }
        let is_lacking = |&(at, parameter): &(usize, &&str)| !parameter.contains('=') && !positions.contains(&at);
        match self.parameters.iter().enumerate().skip(count).find(is_lacking) {
            Some((_, parameter)) => Err(wrong(format!("`{}` needs a value for `{parameter}`", self.name))),
            None => Ok(positions),
        }
    }

    pub(crate) fn call(&self, graph: &mut Graph, operands: &[Id], options: &[(&str, Id)]) -> Result<Id> {
        let positions = self.positions(operands.len(), options.iter().map(|&(name, _)| name))?;
        let mut arguments = [graph.nothing()?; MOST_PARAMETERS];
        arguments[..operands.len()].copy_from_slice(operands);
        positions.into_iter().zip(options).for_each(|(position, &(_, value))| arguments[position] = value);
        if self.name != "stack" {
            graph.value(arguments[0])?;
        }
        (self.define)(graph, arguments)
    }
}

impl std::fmt::Debug for ArrayFunction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

impl Graph {
    fn integer(&mut self, value: i128) -> Id {
        self.literal(Node::int(value))
    }

    /// The axis that a node names, unless it is `None`.
    fn axis(&self, id: Id) -> Result<Option<i8>> {
        let axis = self[id].as_int().and_then(|axis| i8::try_from(axis).ok());
        match axis {
            None if !self.is_nothing(id) => Err(FormulaError::new("an axis must be a small integer literal")),
            axis => Ok(axis),
        }
    }

    /// The items of a tuple or a list, or else the node alone. All must be values.
    fn one_or_more(&mut self, id: Id) -> Result<Vec<Id>> {
        self.listed_items(id)?.unwrap_or_else(|| vec![id]).into_iter().map(|item| self.value(item)).collect()
    }

    /// A move of `x` to a shape, however that is written.
    fn with_shape(&mut self, kind: Move, x: Id, mut shape: Id) -> Result<Id> {
        if !matches!(self[shape], Node::Notation(Notation::ShapeOf, _)) {
            let extents = self.one_or_more(shape)?;
            shape = self.tuple(&extents)?;
        }
        self.moved(kind, &[x, shape])
    }

    /// The elements of `x` along one axis.
    pub(super) fn ravel(&mut self, x: Id) -> Result<Id> {
        let all = self.integer(-1);
        self.with_shape(Move::Reshape, x, all)
    }

    fn cumulate(&mut self, function: Cumulative, [x, axis, ..]: Arguments) -> Result<Id> {
        self.moved(Move::Cumulate { function, axis: self.axis(axis)? }, &[x])
    }

    /// Which of the `allowed` words an option is. The first is the default.
    fn word(&self, option: &str, id: Id, allowed: &[Word]) -> Result<Word> {
        match self[id] {
            Node::Notation(Notation::Nothing, _) => Ok(allowed[0]),
            Node::Notation(Notation::Word(word), _) if allowed.contains(&word) => Ok(word),
            _ => {
                let words: Vec<_> = allowed.iter().map(|word| format!("\"{}\"", word.text())).collect();
                Err(FormulaError::new(format!("`{option}` must be one of {}", words.join(", "))))
            }
        }
    }

    /// `x`, shifted by each offset along its axis. Without axes, the offsets are for the last ones.
    fn shifted(&mut self, x: Id, offsets: Id, axes: Id, edge: Edge, fill: Id) -> Result<Id> {
        let mut offsets = self.one_or_more(offsets)?;
        let axes = match self.is_nothing(axes) {
            true => (-(offsets.len() as i128)..0).map(|axis| self.integer(axis)).collect(),
            false => self.one_or_more(axes)?,
        };
        match offsets[..] {
            [only] => offsets = vec![only; axes.len()],
            _ if offsets.len() == axes.len() => {}
            _ => return Err(FormulaError::new("a shift needs one offset for each of its axes")),
        }
        offsets.into_iter().zip(axes).try_fold(x, |x, (offset, axis)| {
            let axis = self.axis(axis)?.unwrap_or(-1);
            self.moved(Move::Shift { axis, edge }, &[x, offset, fill])
        })
    }
}

fn bincount(graph: &mut Graph, [keys, weights, least_count, ..]: Arguments) -> Result<Id> {
    graph.bincount(keys, weights, least_count)
}

fn group_count(graph: &mut Graph, [keys, ..]: Arguments) -> Result<Id> {
    graph.group_count(keys)
}

fn histogram(graph: &mut Graph, [x, bins, range, density, weights]: Arguments) -> Result<Id> {
    graph.histogram(Histogram { x, bins, range, density, weights })
}

fn bin_count(graph: &mut Graph, [bins, ..]: Arguments) -> Result<Id> {
    graph.moved(Move::BinCount, &[bins])
}

fn transpose(graph: &mut Graph, [x, axes, ..]: Arguments) -> Result<Id> {
    if graph.is_nothing(axes) {
        graph.moved(Move::Transpose, &[x, axes])
    } else {
        graph.with_shape(Move::Transpose, x, axes)
    }
}

fn reshape(graph: &mut Graph, [x, shape, ..]: Arguments) -> Result<Id> {
    graph.with_shape(Move::Reshape, x, shape)
}

fn ravel(graph: &mut Graph, [x, ..]: Arguments) -> Result<Id> {
    graph.ravel(x)
}

fn broadcast_to(graph: &mut Graph, [x, shape, ..]: Arguments) -> Result<Id> {
    graph.with_shape(Move::Broadcast, x, shape)
}

fn stack(graph: &mut Graph, [arrays, axis, ..]: Arguments) -> Result<Id> {
    let not_listed = || FormulaError::new("`stack` takes a list of arrays").with_hint("write `stack([a, b, c])`");
    let items = graph.listed_items(arrays)?.ok_or_else(not_listed)?;
    graph.stack(&items, graph.axis(axis)?.unwrap_or(0))
}

fn arange(graph: &mut Graph, [start, stop, step, ..]: Arguments) -> Result<Id> {
    if graph.is_nothing(stop) && graph.is_nothing(step) {
        return graph.moved(Move::Arange, &[start]);
    }
    let step = if graph.is_nothing(step) { graph.integer(1) } else { step };
    if graph[step].as_int() == Some(0) {
        return Err(FormulaError::new("the step of `arange` cannot be 0"));
    }
    let (start, stop) = if graph.is_nothing(stop) { (graph.integer(0), start) } else { (start, stop) };
    let from_start = template!("input start, stop, step; start + step * arange(-((start - stop) // step))");
    graph.fill(from_start, &[start, graph.value(stop)?, graph.value(step)?])
}

fn shape(graph: &mut Graph, [x, ..]: Arguments) -> Result<Id> {
    graph.notation(Notation::ShapeOf, &[x])
}

fn size(graph: &mut Graph, [x, ..]: Arguments) -> Result<Id> {
    graph.moved(Move::Size, &[x])
}

fn ndim(graph: &mut Graph, [x, ..]: Arguments) -> Result<Id> {
    graph.moved(Move::Rank, &[x])
}

fn len(graph: &mut Graph, [x, ..]: Arguments) -> Result<Id> {
    let first = graph.integer(0);
    graph.moved(Move::Extent, &[x, first])
}

fn take(graph: &mut Graph, arguments @ [x, indices, axis, mode, ..]: Arguments) -> Result<Id> {
    let (x, axis) = match graph.axis(axis)? {
        Some(axis) => (x, axis),
        None => (ravel(graph, arguments)?, 0),
    };
    let axis_number = graph.integer(axis.into());
    let given = [graph.value(indices)?, graph.moved(Move::Extent, &[x, axis_number])?];
    let indices = match graph.word("mode", mode, &[Word::Raise, Word::Clip, Word::Wrap])? {
        Word::Clip => graph.fill(template!("input i, n; min(max(i, 0), max(n - 1, 0))"), &given)?,
        Word::Wrap => graph.apply(Op::Mod, &given)?,
        _ => indices,
    };
    graph.moved(Move::Take { axis }, &[x, indices])
}

fn take_along_axis(graph: &mut Graph, [x, indices, axis, ..]: Arguments) -> Result<Id> {
    graph.moved(Move::TakeAlong { axis: graph.axis(axis)?.unwrap_or(-1) }, &[x, graph.value(indices)?])
}

fn searchsorted(graph: &mut Graph, [a, v, side, ..]: Arguments) -> Result<Id> {
    let after_equal = graph.word("side", side, &[Word::Left, Word::Right])? == Word::Right;
    graph.moved(Move::Search { after_equal }, &[a, graph.value(v)?])
}

/// It rounds as `numpy.interp` does. A slope of an interval depends on the knots alone, so the planner tabulates it.
fn interp(graph: &mut Graph, [x, xp, fp, left, right]: Arguments) -> Result<Id> {
    let [x, xp, fp] = [graph.value(x)?, graph.value(xp)?, graph.value(fp)?];
    let mut end = |given: Id, index: i128| match graph.is_nothing(given) {
        true => {
            let index = graph.integer(index);
            graph.index(fp, &[index])
        }
        false => graph.value(given),
    };
    let (left, right) = (end(left, 0)?, end(right, -1)?);
    let line = template!(
        "input x, xp, fp, left, right
        x = f64(x); xp = f64(xp); fp = fp * f64(1)
        next_fp = shift(fp, -1, edge=\"edge\")
        slopes = (next_fp - fp) / (shift(xp, -1, edge=\"edge\") - xp)
        # From an infinite end the line is NaN, unless it is level.
        slopes = where(next_fp == fp and (isinf(fp) or isnan(slopes)), 0, slopes)
        knot = searchsorted(xp[1:], x, side=\"right\")
        run = x - xp[knot]
        between = where(run == 0, fp[knot], slopes[knot] * run + fp[knot])
        where(x < xp[0], left, where(x > xp[-1], right, between))"
    );
    graph.fill(line, &[x, xp, fp, left, right])
}

fn isin(graph: &mut Graph, [x, values, ..]: Arguments) -> Result<Id> {
    let is_number = |graph: &Graph, items: &[Id]| items.iter().all(|&item| graph[item].is_literal());
    let values = match graph.listed_items(values)? {
        Some(items) if !items.is_empty() && is_number(graph, &items) => {
            let first = graph.apply(Op::Equal, &[x, items[0]])?;
            return items[1..].iter().try_fold(first, |found, &item| {
                let is_this = graph.apply(Op::Equal, &[x, item])?;
                graph.apply(Op::Or, &[found, is_this])
            });
        }
        Some(items) => graph.stack(&items, 0)?,
        None => graph.value(values)?,
    };
    let search = template!(
        "input x, values
        values = ravel(values); found = x != x and false
        for i in 0..values.size { found = found or x == values[i] }
        found"
    );
    graph.fill(search, &[x, values])
}

fn shift(graph: &mut Graph, [x, offsets, axes, edge, ..]: Arguments) -> Result<Id> {
    if graph.is_nothing(edge) || graph.value(edge).is_ok() {
        return graph.shifted(x, offsets, axes, Edge::Filled, edge);
    }
    let word = graph.word("edge", edge, &Edge::NAMED.map(|(word, _)| word))?;
    let (_, edge) = Edge::NAMED.into_iter().find(|&(named, _)| named == word).expect("the word is one of these");
    let no_fill = graph.nothing()?;
    graph.shifted(x, offsets, axes, edge, no_fill)
}

fn roll(graph: &mut Graph, arguments @ [x, offsets, axes, no_fill, ..]: Arguments) -> Result<Id> {
    if !graph.is_nothing(axes) {
        return graph.shifted(x, offsets, axes, Edge::Wrap, no_fill);
    }
    let (flat, only_axis) = (ravel(graph, arguments)?, graph.integer(0));
    let rolled = graph
        .one_or_more(offsets)?
        .into_iter()
        .try_fold(flat, |flat, offset| graph.shifted(flat, offset, only_axis, Edge::Wrap, no_fill))?;
    let own_shape = shape(graph, arguments)?;
    graph.with_shape(Move::Reshape, rolled, own_shape)
}

fn cumsum(graph: &mut Graph, arguments: Arguments) -> Result<Id> {
    graph.cumulate(Cumulative::Sum, arguments)
}

fn cumprod(graph: &mut Graph, arguments: Arguments) -> Result<Id> {
    graph.cumulate(Cumulative::Prod, arguments)
}

fn cummin(graph: &mut Graph, arguments: Arguments) -> Result<Id> {
    graph.cumulate(Cumulative::Min, arguments)
}

fn cummax(graph: &mut Graph, arguments: Arguments) -> Result<Id> {
    graph.cumulate(Cumulative::Max, arguments)
}

fn nancumsum(graph: &mut Graph, mut arguments: Arguments) -> Result<Id> {
    arguments[0] = graph.fill(template!("where(isnan(x), false, x)"), &arguments[..1])?;
    cumsum(graph, arguments)
}

fn nancumprod(graph: &mut Graph, mut arguments: Arguments) -> Result<Id> {
    arguments[0] = graph.fill(template!("where(isnan(x), true, x)"), &arguments[..1])?;
    cumprod(graph, arguments)
}
