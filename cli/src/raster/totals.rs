//! Streams the reductions of whole rasters, and puts their values in their place in the formula.
//!
//! The terms of a reduction are computed in row-major pieces, like any result. Each *run* of a power of two of them is
//! reduced to a *share*, and shares are merged in pairs. That is the order of the engine's own tree, so the bits are
//! those of a reduction in memory.

use std::sync::Arc;

use pointfuse::plan::Fold;
use pointfuse::{
    Array, DType, Evaluate, Evaluator, Expr, Function, Missing, Operand, Operation, Scalar, Step, StepKind, View,
};

use crate::binding::{self, Binding, Value};
use crate::engine::Engine;
use crate::failure::{Result, fail};
use crate::format::{Column, Format};
use crate::masks::Masks;
use crate::results::Results;
use crate::slicer::LEAST_BYTES;

/// Each reduction that waits for another decodes the rasters again. Past so many, it is quicker to unpack them.
const MOST_ROUNDS: usize = 4;
/// A run has the first number of terms, or so many for each group, up to the last number.
const SHORTEST_RUN: usize = 1 << 18;
const TERMS_PER_GROUP: usize = 16;
const LONGEST_RUN: usize = 1 << 21;

/// How a total is put together from the shares of runs.
#[derive(Clone, Copy)]
struct Method {
    /// What makes a share of the terms.
    fold: Fold,
    /// What merges two shares.
    combiner: &'static Operation,
    answer: Answer,
}

/// What a total is, given the merged shares.
#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Itself,
    /// Their quotient by the number of terms.
    Mean,
    /// One more than they are.
    GroupCount,
}

impl Method {
    /// That of a total, if it can be streamed.
    fn of(step: &Step) -> Option<Method> {
        let (fold, answer) = match step.name {
            "group_count" => (Fold::Max, Answer::GroupCount),
            "mean" => (Fold::Sum, Answer::Mean),
            name => (Operation::by_name(name)?.fold()?, Answer::Itself),
        };
        step.within.is_none().then_some(Method { fold, combiner: fold.combiner()?, answer })
    }

    /// The formula that merges the shares `a` and `b`, which have `m` and `n` terms.
    fn merge(self) -> String {
        let both = format!("{}(a, b)", self.combiner.name());
        let value = if self.fold.needs_terms() { format!("where(m == 0, b, where(n == 0, a, {both}))") } else { both };
        format!("input a, m, b, n; ({value}, m + n)")
    }
}

/// The engine of a function that gives the same results and reduces no whole raster. Its new inputs are added to
/// `bindings`. If the rasters are small, or a reduction cannot be streamed, the engine stays as it is.
pub fn take_out(engine: Engine, bindings: &mut Vec<Binding>) -> Engine {
    let bytes =
        super::among(bindings).map(|(_, raster)| raster.shape().iter().product::<usize>() * raster.image.dtype.size());
    if bytes.sum::<usize>() < LEAST_BYTES || !can_be_streamed(engine.program.function(), bindings) {
        return engine;
    }
    let given = bindings.len();
    // The whole run gives the right answer where a share overflows, and the right message for any other failure.
    without_totals(&engine, bindings).unwrap_or_else(|_| {
        bindings.truncate(given);
        engine
    })
}

fn without_totals(engine: &Engine, bindings: &mut Vec<Binding>) -> Result<Engine> {
    let mut function = engine.program.function().clone();
    let output_types =
        |function: &Function, bindings: &[Binding]| function.output_types(&binding::types(function, bindings));
    let expected = output_types(&function, bindings)?;
    loop {
        let (steps, outputs) = function.outline();
        let rounds = rounds(&function, &steps, bindings);
        let ready = (0..steps.len()).filter(|&at| {
            is_total(&steps[at]) && steps[at].operands.iter().filter_map(|&read| rounds[read]).max() == Some(0)
        });
        let round = Round { engine, function: &function, steps: &steps, bindings };
        let mut totals = ready.map(|at| round.total(at)).collect::<Result<Vec<_>>>()?;
        if totals.is_empty() {
            break;
        }
        round.stream(&mut totals)?;
        let finished = totals.into_iter().map(|total| total.finish(engine, bindings)).collect::<Result<Vec<_>>>()?;
        let replace = |at: usize, values: &[Expr]| {
            finished.iter().find(|total| total.step == at).map(|total| total.value(&steps, values))
        };
        function = rebuilt(&function, &outputs, bindings, replace)?;
    }
    let named = stored_as(&function, bindings, &expected, engine.program.function().outputs())?;
    if output_types(&named, bindings)? != expected {
        fail!(Job, "a reduction has a weak type");
    }
    engine.with_function(&named, engine.masks.clone())
}

/// The function with these `names` for its outputs. One that is computed in `f32` is stored in its type among `dtypes`,
/// if that is `f32` or a half.
fn stored_as(function: &Function, bindings: &[Binding], dtypes: &[DType], names: &[String]) -> Result<Function> {
    let own = function.output_types(&binding::types(function, bindings))?;
    let stored = |(at, result): (usize, Expr)| {
        let needs_cast = own[at] != dtypes[at] && is_single(own[at]) && is_single(dtypes[at]);
        (names[at].as_str(), if needs_cast { result.cast(dtypes[at]) } else { result })
    };
    Function::build_with(function.limits(), || {
        let results = function.apply(&Vec::from_iter(function.inputs().iter().map(|name| Expr::input(name))))?;
        Ok(Vec::from_iter(results.into_iter().enumerate().map(stored)))
    })
}

/// Whether values of this type are computed in `f32`.
fn is_single(dtype: DType) -> bool {
    dtype == DType::F32 || dtype.is_half()
}

/// Whether a step combines all the elements of its operand.
fn is_total(step: &Step) -> bool {
    step.kind == StepKind::Reduction && step.axes.is_none() || step.name == "group_count"
}

/// For each step that reads a raster, how many totals of rasters it waits for, one after another.
fn rounds(function: &Function, steps: &[Step], bindings: &[Binding]) -> Vec<Option<usize>> {
    let mut rounds: Vec<Option<usize>> = vec![None; steps.len()];
    // A loop's variable reads its next value, which comes after it.
    for _ in 0..=steps.iter().filter(|step| step.name == "state").count().min(MOST_ROUNDS) {
        for (at, step) in steps.iter().enumerate() {
            let input = step.number.filter(|_| step.name == "input").map(|input| &function.inputs()[input as usize]);
            rounds[at] = match input {
                Some(name) => binding::value_of(bindings, name).raster().map(|_| 0),
                None => step
                    .operands
                    .iter()
                    .filter_map(|&read| rounds[read])
                    .max()
                    .map(|most| most + usize::from(is_total(step))),
            };
        }
    }
    rounds
}

fn can_be_streamed(function: &Function, bindings: &[Binding]) -> bool {
    let (steps, outputs) = function.outline();
    let rounds = rounds(function, &steps, bindings);
    // Later rounds are left to show what they need, since a total of totals reads no raster itself.
    let mut totals = steps.iter().zip(&rounds).filter(|(step, rounds)| is_total(step) && **rounds == Some(1));
    // Beside no move, an output that reads no reduction has the shape of the whole run, which the rewriting would lose.
    let keeps_shapes = function.has_moves() || outputs.iter().all(|&output| rounds[output] > Some(0));
    let most = rounds.iter().flatten().max().unwrap_or(&0);
    (1..=MOST_ROUNDS).contains(most)
        && totals.all(|(step, _)| Method::of(step).is_some())
        && keeps_shapes
        && !function.is_random()
}

/// A function of all the bindings that gives some steps of another, each in its own shape. `replace` may give a step
/// a new value, as in [`Function::apply_by_steps`].
fn rebuilt(
    function: &Function,
    wanted: &[usize],
    bindings: &[Binding],
    replace: impl Fn(usize, &[Expr]) -> Option<Result<Expr>>,
) -> Result<Function> {
    Function::build_with(function.limits(), || {
        bindings.iter().for_each(|binding| _ = Expr::input(&binding.name));
        let arguments = Vec::from_iter(function.inputs().iter().map(|name| Expr::input(name)));
        let values = function.apply_by_steps(&arguments, |at, values| replace(at, values).transpose())?;
        Ok(Vec::from_iter(wanted.iter().map(|&at| values[at].at(Operand::Ellipsis))))
    })
}

/// The totals that wait for no other.
struct Round<'a> {
    engine: &'a Engine,
    function: &'a Function,
    steps: &'a [Step],
    bindings: &'a [Binding],
}

/// A reduction that is under way.
struct Total {
    step: usize,
    method: Method,
    /// The steps of its terms, unless they are all true, and of its keys if it has groups.
    operands: [Option<usize>; 2],
    /// The shape and the type of its terms, and whether they come from data that has holes.
    shape: Vec<usize>,
    dtype: DType,
    has_holes: bool,
    groups: usize,
    share: Arc<Evaluator>,
    merge: Arc<Evaluator>,
    /// Values and counts, from the first terms on, each with the number of runs that it stands for.
    shares: Vec<(Vec<Array>, usize)>,
}

impl Round<'_> {
    /// The function that gives these steps, none of which is rounded to a half.
    fn function_of(&self, steps: &[usize]) -> Result<Function> {
        let function = rebuilt(self.function, steps, self.bindings, |_, _| None)?;
        let dtypes = function.unrounded_output_types(&binding::types(&function, self.bindings))?;
        stored_as(&function, self.bindings, &dtypes, function.outputs())
    }

    fn total(&self, at: usize) -> Result<Total> {
        let step = &self.steps[at];
        let Some(method) = Method::of(step) else {
            fail!(Job, "`{}` cannot be streamed", step.name);
        };
        let (terms, by) = (step.operands[0], step.operands.get(1).map(|&keys| &self.steps[keys].operands));
        // `bincount` sums the literal `true` by groups, so only its keys need to be streamed.
        let is_plain_sum = (method.fold, method.answer) == (Fold::Sum, Answer::Itself);
        let is_counted = is_plain_sum && by.is_some() && self.steps[terms].name == "literal";
        let operands = [Some(terms), by.map(|by| by[0])];
        let call = binding::bind(self.engine.call(), self.bindings, None)?;
        let engine_of = |steps: &[usize]| {
            let function = self.function_of(steps)?;
            self.engine.with_function(&function, Masks::none(&function))
        };
        let described = engine_of(&Vec::from_iter(operands.into_iter().flatten()))?;
        let job = described.program.prepare(&call, &[])?;
        let ((dtype, own_shape), (_, shape)) =
            (job.output(0).expect("it has terms"), job.outputs().last().expect("it has terms"));
        let is_counted =
            is_counted && dtype == DType::Bool && whole(&engine_of(&[terms])?.program.run(&call)?[0]) == Some(1);
        if own_shape != shape && !is_counted
            || shape.contains(&0)
            || dtype.is_complex()
            || (method.answer, dtype) == (Answer::Mean, DType::U64)
        {
            fail!(Job, "these terms cannot be streamed");
        }
        let groups = match by {
            Some(by) => whole(&engine_of(&[by[1]])?.program.run(&call)?[0]).and_then(|count| count.try_into().ok()),
            None => Some(0),
        };
        let Some(groups) = groups else { fail!(Job, "the number of groups is wrong") };
        let mut marks = std::iter::successors(Some(terms), |&at| self.steps[at].operands.last().copied());
        let unmarked = marks.find(|&at| !matches!(self.steps[at].name, "only_where" | "skip_nan")).unwrap_or(terms);
        let has_holes = self.function_of(&[unmarked])?.missing_outputs(&Missing::default())?[0];

        let widened = match method.fold {
            // The shares of a group of floats are rounded, so they are kept in the widest type.
            Fold::Sum if by.is_some() && dtype.is_float() => "f64(x)",
            Fold::Sum if dtype.is_half() => "f32(x)",
            _ => "x",
        };
        let by = if by.is_some() { ", by=valid_where(not keys_mask, keys), groups=groups" } else { "" };
        let share = format!(
            "input terms, terms_mask, keys, keys_mask, groups; x = valid_where(not terms_mask, terms)
            (coalesce({}({widened}{by}), false), count(x{by}))",
            method.fold.name()
        );
        let program = |text: &str| self.engine.program.evaluator().derived(text, |_| Ok(text.parse()?));
        Ok(Total {
            step: at,
            method,
            operands: [operands[0].filter(|_| !is_counted), operands[1]],
            shape: shape.into(),
            dtype,
            has_holes,
            groups,
            share: program(&share)?,
            merge: program(&method.merge())?,
            shares: Vec::new(),
        })
    }

    /// Goes over the rasters once for each shape of terms.
    fn stream(&self, totals: &mut [Total]) -> Result<()> {
        totals.sort_by(|a, b| a.shape.cmp(&b.shape));
        for totals in totals.chunk_by_mut(|a, b| a.shape == b.shape) {
            let mut steps: Vec<usize> = totals.iter().flat_map(|total| total.operands).flatten().collect();
            steps.sort_unstable();
            steps.dedup();
            let (function, masks) = Masks::add_to_outputs(&self.function_of(&steps)?)?;
            let engine = self.engine.with_function(&function, masks)?;
            let mut results = Results::of(&engine, self.bindings, &[], Format::Npz)?;
            let groups = totals.iter().map(|total| total.groups).max().unwrap_or(0);
            let length = groups.saturating_mul(TERMS_PER_GROUP).clamp(SHORTEST_RUN, LONGEST_RUN).next_power_of_two();
            let (mut run, mut filled, mut left) = (vec![Run::default(); steps.len()], 0, results.layouts[0].points());
            results.stream(None, |columns, _| {
                let mut taken = 0;
                while taken < columns[0].len() {
                    let count = (length - filled).min(columns[0].len() - taken);
                    run.iter_mut().zip(columns).for_each(|(run, all)| run.extend(all.part(taken..taken + count)));
                    (taken, filled, left) = (taken + count, filled + count, left - count);
                    if filled == length || left == 0 {
                        let of = |step: usize| {
                            steps.iter().position(|&own| own == step).map(|at| run[at].column(columns[at].dtype))
                        };
                        totals
                            .iter_mut()
                            .try_for_each(|total| total.add(self.engine, total.operands.map(|step| of(step?))))?;
                        run.iter_mut().for_each(Run::clear);
                        filled = 0;
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// The first element of an array of integers or booleans.
fn whole(array: &Array) -> Option<i128> {
    match Column::from(array).get(0)? {
        Scalar::Bool(value) => Some(value.into()),
        Scalar::Int(value) => Some(value.into()),
        Scalar::UInt(value) => Some(value.into()),
        _ => None,
    }
}

/// The values of one step, and their mask if they have one, as a run is gathered.
#[derive(Clone, Default)]
struct Run {
    bytes: Vec<u8>,
    mask: Vec<u8>,
}

impl Run {
    fn extend(&mut self, column: Column) {
        self.bytes.extend_from_slice(column.bytes);
        self.mask.extend_from_slice(column.mask.unwrap_or_default());
    }

    fn column(&self, dtype: DType) -> Column<'_> {
        Column { dtype, bytes: &self.bytes, mask: Some(&self.mask[..]).filter(|mask| !mask.is_empty()) }
    }

    fn clear(&mut self) {
        self.bytes.clear();
        self.mask.clear();
    }
}

impl Total {
    /// Adds the share of a run that has these terms and keys.
    fn add(&mut self, engine: &Engine, operands: [Option<Column>; 2]) -> Result<()> {
        let view = |bytes, dtype: DType| {
            View::from_bytes(bytes, dtype, 0, &[bytes.len() / dtype.size()], &[dtype.size() as isize])
        };
        let mut call = engine.call();
        for column in operands {
            call = match column {
                Some(Column { dtype, bytes, mask: Some(mask) }) => {
                    call.arg(view(bytes, dtype)?).arg(view(mask, DType::Bool)?)
                }
                Some(Column { dtype, bytes, mask: None }) => call.arg(view(bytes, dtype)?).arg(false),
                None => call.arg(true).arg(false),
            };
        }
        self.shares.push((self.share.run(&call.arg(self.groups as u64))?, 1));
        while let [.., (_, earlier), (_, later)] = self.shares[..]
            && earlier == later
        {
            self.merge_last_two(engine)?;
        }
        Ok(())
    }

    fn merge_last_two(&mut self, engine: &Engine) -> Result<()> {
        let pair = self.shares.split_off(self.shares.len() - 2);
        let call = pair.iter().flat_map(|(share, _)| share).fold(engine.call(), |call, array| call.arg(array));
        self.shares.push((self.merge.run(&call)?, pair[0].1 + pair[1].1));
        Ok(())
    }

    /// Adds its value and its count to the bindings.
    fn finish(mut self, engine: &Engine, bindings: &mut Vec<Binding>) -> Result<Finished> {
        while self.shares.len() > 1 {
            self.merge_last_two(engine)?;
        }
        let [value, count] = self.shares.remove(0).0.try_into().expect("a share is a value and a count");
        let is_ever_empty = count.as_slice::<i64>()?.contains(&0);
        let value = match self.method.answer {
            Answer::GroupCount => {
                let largest = whole(&value).filter(|_| !is_ever_empty).unwrap_or(-1);
                Value::Number(Scalar::Int((largest + 1).clamp(0, i64::MAX.into()) as i64))
            }
            _ => Value::Array(value),
        };
        // No argument of a command can hold a zero byte, so these are the names of no other inputs.
        let names = [value, Value::Array(count)].map(|value| {
            let name = format!("\0total {}", bindings.len());
            bindings.push(Binding { name: name.clone(), value });
            name
        });
        let Total { step, method, dtype, has_holes, .. } = self;
        Ok(Finished { step, method, names, dtype, has_holes, rank: self.shape.len(), is_ever_empty })
    }
}

/// A reduction whose value and count are the inputs with these `names`.
struct Finished {
    step: usize,
    method: Method,
    names: [String; 2],
    /// The type and the rank of its terms, and whether they come from data that has holes.
    dtype: DType,
    rank: usize,
    has_holes: bool,
    /// Whether it, or any of its groups, has no terms.
    is_ever_empty: bool,
}

impl Finished {
    /// What stands for its step, given the `values` of the steps before it.
    fn value(&self, steps: &[Step], values: &[Expr]) -> Result<Expr> {
        let (step, [mut value, count]) = (&steps[self.step], self.names.each_ref().map(|name| Expr::input(name)));
        let call = |name: &str, operands: &[Expr]| {
            Expr::call_with(name, &Vec::from_iter(operands.iter().map(|&operand| operand.into())), &[])
        };
        let narrowed = |value: Expr| if is_single(self.dtype) { value.cast(DType::F32) } else { value };
        let Method { fold, answer, .. } = self.method;
        if fold == Fold::Sum {
            value = narrowed(value);
        }
        if answer == Answer::Mean {
            value = narrowed(value / count);
        }
        let needs_terms = answer == Answer::Mean || answer == Answer::Itself && fold.needs_terms();
        if self.is_ever_empty && needs_terms {
            value = match !self.has_holes && (answer == Answer::Mean || self.dtype.is_float()) {
                true => call("where", &[count, value, f64::NAN.into()])?,
                false => call("valid_where", &[count, value])?,
            };
        }
        Ok(match step.operands.get(1) {
            _ if !step.keepdims => value,
            Some(&keys) => value.at(call("i64", &[values[steps[keys].operands[0]]])?),
            None => value.at(vec![Operand::None; self.rank]),
        })
    }
}
