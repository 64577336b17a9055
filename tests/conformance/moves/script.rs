//! Random formulas of views, look-ups, shifts, reductions, groups, scans and loops, each with the values that it must give.
//!
//! The fuzzer shares this file. Its dice are its input.

use pointfuse::prelude::*;
use pointfuse::{Call, DType, View, math};

use super::statistics::{median, place_of_least, quantile, variance};
use super::table::{Table, broadcast, exact_sum, indices, running_sums, tree_sum};

const EXTENTS: [usize; 12] = [1, 2, 3, 3, 4, 5, 7, 8, 19, 33, 70, 300];
const EDGES: [&str; 5] = ["edge", "reflect", "symmetric", "wrap", "fill"];
const WILD: [f64; 6] = [-1e18, -4294967296.0, -2147483649.0, 2147483648.0, 4294967297.0, 9e18];

/// Gives a number below its argument.
pub type Dice<'a> = &'a mut dyn FnMut(usize) -> usize;

pub struct Script<'a> {
    dice: Dice<'a>,
    most_elements: usize,
    pub text: String,
    /// The inputs, called `x0`, `x1` and so on, and the variables, called `v0` and so on.
    inputs: Vec<(DType, Table)>,
    variables: Vec<Table>,
    results: Vec<Table>,
}

fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string() + ", ").collect()
}

impl<'a> Script<'a> {
    pub fn new(dice: Dice<'a>, most_elements: usize) -> Script<'a> {
        let (text, inputs, variables, results) = Default::default();
        let mut script = Script { dice, most_elements, text, inputs, variables, results };
        let mut shape: Vec<usize> = (0..1 + script.roll(3)).map(|_| script.pick(&EXTENTS)).collect();
        while shape.iter().product::<usize>() > most_elements {
            shape.remove(0);
        }
        let first = script.numbers(&shape);
        script.assign(first);
        for _ in 0..1 + script.roll(8) {
            let operand = script.variable();
            if let Some(value) = script.step(operand).filter(|(_, table)| table.values.len() <= most_elements) {
                script.assign(value);
            }
        }
        let outputs = [script.variables.len() - 1, script.roll(script.variables.len())];
        // A move makes the shapes of the outputs their own.
        script.text += &format!("(v{}[...], v{})", outputs[0], outputs[1]);
        script.results = outputs.map(|output| script.variables[output].clone()).into();
        script
    }

    fn roll(&mut self, sides: usize) -> usize {
        (self.dice)(sides.max(1))
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.roll(choices.len())]
    }

    /// An integer of at most this magnitude.
    fn within(&mut self, most: usize) -> i64 {
        self.roll(2 * most + 1) as i64 - most as i64
    }

    fn assign(&mut self, (text, table): (String, Table)) {
        self.text += &format!("v{} = {text}\n", self.variables.len());
        self.variables.push(table);
    }

    /// One of the variables, most often the last.
    fn variable(&mut self) -> (String, Table) {
        let last = self.variables.len() - 1;
        let number = if self.roll(3) == 0 { self.roll(last + 1) } else { last };
        (format!("v{number}"), self.variables[number].clone())
    }

    fn input(&mut self, dtype: DType, shape: &[usize], value: impl Fn(u64) -> f64) -> (String, Table) {
        let mut state = self.roll(256) as u64;
        let table = Table::new(shape, |_| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            value(state >> 33)
        });
        self.inputs.push((dtype, table.clone()));
        (format!("x{}", self.inputs.len() - 1), table)
    }

    fn numbers(&mut self, shape: &[usize]) -> (String, Table) {
        let dtype = self.pick(&[DType::F64, DType::F64, DType::F32, DType::I32, DType::U8]);
        let (name, table) = self.input(dtype, shape, |random| (random % 200) as f64);
        (format!("f64({name})"), table)
    }

    /// Integers from `-length` up to `length`, and as many wild ones if they are wanted.
    fn positions(&mut self, shape: &[usize], length: usize, is_wild: bool) -> (String, Table) {
        let dtype = if is_wild { DType::I64 } else { self.pick(&[DType::I64, DType::I32, DType::U8]) };
        self.input(dtype, shape, |random| match dtype {
            _ if is_wild && random % 2 == 0 => WILD[random as usize / 2 % WILD.len()],
            DType::U8 => (random % length.min(256) as u64) as f64,
            _ => (random / 2 % (2 * length as u64)) as f64 - length as f64,
        })
    }

    /// A shape that broadcasts to this one.
    fn part_of(&mut self, shape: &[usize]) -> Vec<usize> {
        let skipped = self.roll(2 * shape.len() + 1).saturating_sub(shape.len());
        shape[skipped..].iter().map(|&extent| if self.roll(4) == 0 { 1 } else { extent }).collect()
    }

    /// A value that broadcasts with a table.
    fn partner(&mut self, of: &Table) -> (String, Table) {
        let other = self.variable();
        match broadcast(&of.shape, &other.1.shape) {
            Some(both) if both.iter().product::<usize>() <= self.most_elements && self.roll(4) > 0 => other,
            _ => {
                let shape = self.part_of(&of.shape);
                self.numbers(&shape)
            }
        }
    }

    fn step(&mut self, (x, table): (String, Table)) -> Option<(String, Table)> {
        let (rank, axis) = (table.shape.len(), self.roll(table.shape.len()));
        let length = table.shape.get(axis).copied().unwrap_or(0);
        let named_axis = axis as i64 - if self.roll(2) == 0 { rank as i64 } else { 0 };
        Some(match self.roll(22) {
            0 => (format!("sin({x})"), table.map(math::sin)),
            1..=3 => {
                let (y, other) = self.partner(&table);
                let formula = format!("where({x} > {y}, {x} * 0.5, {x} - {y})");
                (formula, table.zip(&other, |x, y| if x > y { x * 0.5 } else { x - y }))
            }
            4 | 5 => self.sliced(&x, table),
            6 => self.transposed(&x, &table),
            7 => self.reshaped(&x, table),
            8 => {
                let (y, other) = self.partner(&table);
                let (mut shape, count) = (broadcast(&table.shape, &other.shape)?, 1 + self.roll(5));
                let axis = self.roll(shape.len() + 1);
                shape.insert(axis, count);
                let element = |mut index: Vec<usize>| [&table, &other][index.remove(axis) % 2].at(&index);
                let (items, both) =
                    (listed([&x, &y].into_iter().cycle().take(count)), count > 1 || shape.len() == rank + 1);
                (both && (count > 1 || broadcast(&table.shape, &other.shape)? == table.shape))
                    .then(|| (format!("stack([{items}], axis={axis})"), Table::new(&shape, element)))?
            }
            _ if length == 0 => return None,
            9 | 10 => self.shifted(&x, &table, axis, named_axis),
            11 | 12 => self.looked_up(&x, &table, axis, named_axis),
            13 | 14 => self.reduced(&x, &table, axis, named_axis)?,
            16 | 17 => self.grouped(&x, &table, axis, named_axis)?,
            15 => self.looped(&x, &table, axis),
            20 => self.accumulated(&x, table, axis, named_axis),
            18 | 19 => self.scanned(&x, &table, axis),
            _ => {
                let count = self.pick(&EXTENTS);
                let knots = Table::new(&[count], |index| (index[0] / 2 * 7) as f64);
                let place = |x: f64| knots.values.iter().filter(|&&knot| knot < x).count() as f64;
                (format!("f64(searchsorted(arange({count}) // 2 * 7, {x}))"), table.map(place))
            }
        })
    }

    fn sliced(&mut self, x: &str, mut table: Table) -> (String, Table) {
        let (mut items, mut axis) = (Vec::new(), 0);
        while axis < table.shape.len() && self.roll(5) > 0 {
            let length = table.shape[axis] as i64;
            match self.roll(6) {
                0 => {
                    items.push("None".into());
                    table.shape.insert(axis, 1);
                }
                1 if length > 0 => {
                    let position = self.roll(2 * length as usize) as i64 - length;
                    items.push(position.to_string());
                    table = table.take(axis, &Table::new(&[], |_| position.rem_euclid(length) as f64));
                    continue;
                }
                _ => {
                    let step = self.pick(&[1, 1, 1, 2, 3, -1, -2]);
                    let [start, stop] = [(); 2].map(|()| (self.roll(3) == 0).then(|| self.within(length as usize + 1)));
                    let from_start = |bound: i64| if bound < 0 { bound + length } else { bound };
                    let is_inside = |&at: &i64| {
                        start.is_none_or(|start| (at - from_start(start)) * step >= 0)
                            && stop.is_none_or(|stop| (from_start(stop) - at) * step > 0)
                    };
                    let in_order = (0..length).map(|at| if step > 0 { at } else { length - 1 - at });
                    let values: Vec<f64> =
                        in_order.filter(is_inside).step_by(step.unsigned_abs() as usize).map(|at| at as f64).collect();
                    let [start, stop] =
                        [start, stop].map(|bound| bound.map(|bound| bound.to_string()).unwrap_or_default());
                    items.push(format!("{start}:{stop}:{step}"));
                    table = table.take(axis, &Table { shape: vec![values.len()], values });
                }
            }
            axis += 1;
        }
        (format!("{x}[{}...]", listed(items)), table)
    }

    fn transposed(&mut self, x: &str, table: &Table) -> (String, Table) {
        let mut order: Vec<usize> = (0..table.shape.len()).collect();
        (0..order.len()).for_each(|last| order.swap(last, self.roll(last + 1)));
        let shape: Vec<usize> = order.iter().map(|&axis| table.shape[axis]).collect();
        let element = |index: Vec<usize>| {
            let own = (0..order.len()).map(|axis| index[order.iter().position(|&from| from == axis).unwrap()]);
            table.at(&own.collect::<Vec<_>>())
        };
        (format!("transpose({x}, ({}))", listed(&order)), Table::new(&shape, element))
    }

    fn reshaped(&mut self, x: &str, table: Table) -> (String, Table) {
        let (mut shape, mut left) = (Vec::new(), table.values.len());
        for _ in 0..self.roll(3) {
            let extent = self.pick(&[&table.shape[..], &[1, 2, 3]].concat());
            if extent > 0 && left.is_multiple_of(extent) {
                shape.push(extent);
                left /= extent;
            }
        }
        let text = format!("{x}.reshape({}-1)", listed(&shape));
        shape.push(left);
        (text, Table { shape, ..table })
    }

    fn shifted(&mut self, x: &str, table: &Table, axis: usize, named_axis: i64) -> (String, Table) {
        let (mode, length) = (self.pick(&EDGES), table.shape[axis]);
        let (offset, offsets) = match self.roll(6) {
            0 => {
                let shape = self.part_of(&table.shape);
                self.positions(&shape, 3 * length, false)
            }
            far => {
                let offset = self.within(if far == 1 { 3 * length } else { 2 });
                (offset.to_string(), Table::new(&[], |_| offset as f64))
            }
        };
        let edge = if mode == "fill" { "7.5".into() } else { format!("\"{mode}\"") };
        (format!("shift({x}, {offset}, axis={named_axis}, edge={edge})"), table.shift(axis, &offsets, mode, 7.5))
    }

    fn looked_up(&mut self, x: &str, table: &Table, axis: usize, named_axis: i64) -> (String, Table) {
        let (length, form) = (table.shape[axis], self.roll(5));
        let room = self.most_elements / (table.values.len() / length).max(1);
        let mut shape: Vec<usize> = (0..self.roll(3)).map(|_| self.pick(&EXTENTS)).collect();
        while shape.iter().product::<usize>() > room.max(1) {
            shape.pop();
        }
        if form == 0 {
            shape = table.shape.clone();
            shape[axis] = self.pick(&EXTENTS).min(room.max(1));
        }
        let (i, given) = self.positions(&shape, length, form > 1);
        let (count, last) = (length as f64, length as f64 - 1.0);
        let (wrapped, before) = (given.map(|i| (i as i64).rem_euclid(length as i64) as f64), ":, ".repeat(axis));
        match form {
            0 => {
                let element = |index: Vec<usize>| table.beside(&index, axis, wrapped.at(&index) as usize);
                (format!("take_along_axis({x}, {i}, {named_axis})"), Table::new(&shape, element))
            }
            1 => (format!("{x}[{before}{i}]"), table.take(axis, &wrapped)),
            2 => (format!("take({x}, {i}, axis={named_axis}, mode=\"wrap\")"), table.take(axis, &wrapped)),
            3 => (
                format!("take({x}, {i}, {named_axis}, \"clip\")"),
                table.take(axis, &given.map(|i| i.clamp(0.0, last))),
            ),
            _ => {
                let after = table.shape.len() - 1 - axis;
                let given = Table { shape: [shape, vec![1; after]].concat(), ..given };
                let text =
                    format!("where(-{count} <= {i}[..., {0}] < {count}, {x}[{before}{i}], -1)", "None, ".repeat(after));
                (
                    text,
                    given.zip(&table.take(axis, &wrapped), |i, x| if (-count..count).contains(&i) { x } else { -1.0 }),
                )
            }
        }
    }

    fn reduced(&mut self, x: &str, table: &Table, axis: usize, named_axis: i64) -> Option<(String, Table)> {
        let (axes, named): (Vec<usize>, _) = match self.roll(5) {
            0 => ((0..table.shape.len()).collect(), "None".into()),
            1 => {
                let axes: Vec<usize> = (0..table.shape.len()).filter(|_| self.roll(2) == 0).collect();
                (axes.clone(), format!("({})", listed(axes)))
            }
            _ => (vec![axis], named_axis.to_string()),
        };
        if !table.values.is_empty() && self.roll(2) == 0 {
            return Some(self.statistic(x, table, &axes, &named));
        }
        let (name, combine): (_, fn(&[f64]) -> f64) = match self.roll(3) {
            _ if table.values.is_empty() => return None,
            0 => ("sum", tree_sum),
            1 => ("mean", |terms| tree_sum(terms) / terms.len() as f64),
            _ => ("amax", |terms| terms.iter().copied().fold(f64::MIN, f64::max)),
        };
        let reduced = table.reduce(&axes, combine);
        if self.roll(2) == 0 {
            return Some((
                format!("{x} - {name}({x}, axis={named}, keepdims=true)"),
                table.zip(&reduced, |x, y| x - y),
            ));
        }
        Some((format!("{name}({x}, axis={named})"), reduced.without(&axes)))
    }

    /// A median or one of its like, which may skip the elements up to some limit. NaN and missing results become -999.
    fn statistic(&mut self, x: &str, table: &Table, axes: &[usize], named: &str) -> (String, Table) {
        let (name, level) =
            (self.pick(&["median", "quantile", "argmin", "argmax", "var"]), self.roll(11) as f64 / 10.0);
        let (form, limit) = (self.roll(4), self.pick(&[0.0, 60.0, 180.0]));
        let counted = if form < 2 { table.map(|x| if x > limit { x } else { f64::NAN }) } else { table.clone() };
        let statistic = |terms: &[f64]| match name {
            "median" => median(terms),
            "quantile" => quantile(terms, level),
            "var" => variance(terms),
            _ => place_of_least(terms, if name == "argmin" { 1.0 } else { -1.0 }),
        };
        let reduced = counted.reduce(axes, |terms| statistic(terms).max(-999.0));
        let options = format!("{}axis={named}", listed((name == "quantile").then_some(level)));
        let call = match form {
            0 => format!("{name}({x}, {options}, where={x} > {limit}"),
            1 => format!("nan{name}(where({x} > {limit}, {x}, nan), {options}"),
            _ => format!("{name}({x}, {options}"),
        };
        match self.roll(2) {
            0 => (format!("{x} - fmax(f64({call}, keepdims=true)), -999)"), table.zip(&reduced, |x, y| x - y)),
            _ => (format!("fmax(f64({call})), -999)"), reduced.without(axes)),
        }
    }

    fn grouped(&mut self, x: &str, table: &Table, axis: usize, named_axis: i64) -> Option<(String, Table)> {
        let (is_pooled, is_wild, most) = (self.roll(2) == 0, self.roll(2) == 0, self.pick(&EXTENTS));
        let shape: Vec<usize> = table.shape.iter().map(|&extent| if self.roll(3) == 0 { 1 } else { extent }).collect();
        let (k, keys) = self.positions(&shape, most, is_wild);
        let is_taken = |key: f64| (0.0..most as f64).contains(&key);
        let (count, groups) = match keys.values.iter().fold(0.0, |count, key| f64::max(count, key + 1.0)) as usize {
            found if found <= self.most_elements && self.roll(2) == 0 => (found, String::new()),
            _ => (most, format!(", groups={most}")),
        };
        let (name, combine): (_, fn(&[f64]) -> f64) = match self.roll(4) {
            0 => ("sum", exact_sum),
            1 => ("mean", |terms| if terms.is_empty() { -1.0 } else { exact_sum(terms) / terms.len() as f64 }),
            2 => ("count", |terms| terms.len() as f64),
            _ => ("amin", |terms| terms.iter().copied().reduce(f64::min).unwrap_or(-1.0)),
        };
        let mut result = if is_pooled { vec![0] } else { table.shape.clone() };
        result[if is_pooled { 0 } else { axis }] = count;
        if result.iter().product::<usize>() > self.most_elements {
            return None;
        }
        let mut members = std::collections::HashMap::<Vec<usize>, Vec<f64>>::new();
        for (mut index, &value) in
            indices(&table.shape).zip(&table.values).filter(|(index, _)| is_taken(keys.at(index)))
        {
            index[axis] = keys.at(&index) as usize;
            members.entry(if is_pooled { vec![index[axis]] } else { index }).or_default().push(value);
        }
        let along = if is_pooled { String::new() } else { format!(", axis={named_axis}") };
        self.text += &format!("g = f64({name}({x}, by={k}, where=0 <= {k} < {most}{groups}{along}))\n");
        Some((
            "where(isnan(g), -1, g)".into(),
            Table::new(&result, |index| combine(members.get(&index).map_or(&[], |terms| terms))),
        ))
    }

    fn accumulated(&mut self, x: &str, mut table: Table, mut axis: usize, named_axis: i64) -> (String, Table) {
        let mut named = named_axis.to_string();
        if self.roll(3) == 0 {
            (table.shape, axis, named) = (vec![table.values.len()], 0, "None".into());
        }
        if self.roll(3) > 0 {
            return (format!("cumsum({x}, axis={named})"), table.along(axis, |_, run| running_sums(&run)));
        }
        let lowest = |_: &[usize], mut run: Vec<f64>| {
            (1..run.len()).for_each(|at| run[at] = run[at].min(run[at - 1]));
            run
        };
        (format!("cummin({x}, axis={named})"), table.along(axis, lowest))
    }

    /// Two variables that feed each other. One starts from a slice, and the other is also seen before its step.
    fn scanned(&mut self, x: &str, table: &Table, axis: usize) -> (String, Table) {
        let (number, reverse, form) = (self.variables.len(), self.roll(3) == 0, self.roll(3));
        let part = self.part_of(&table.shape);
        let (y, other) = self.numbers(&part);
        let [a, b, before] = ["a", "b", "before"].map(|name| format!("{name}{number}"));
        self.text += &format!(
            "{a} = {x}[{}0]; {b} = 1
            scan(axis={axis}, reverse={reverse}) {{ {before} = {b}; {a}, {b} = 0.5*{b} + {x}, max(0.25*{a}, {y}) }}\n",
            ":, ".repeat(axis)
        );
        let walk = |index: &[usize], mut run: Vec<f64>| {
            let (mut a, mut b, mut index) = (run[0], 1.0, index.to_vec());
            for step in 0..run.len() {
                index[axis] = if reverse { run.len() - 1 - step } else { step };
                let (before, x) = (b, run[index[axis]]);
                (a, b) = (0.5 * b + x, f64::max(0.25 * a, other.at(&index)));
                run[index[axis]] = [a, before, a - b][form];
            }
            run
        };
        ([a.clone(), before, format!("{a} - {b}")][form].clone(), table.along(axis, walk))
    }

    fn looped(&mut self, x: &str, table: &Table, axis: usize) -> (String, Table) {
        let (s, steps, length) = (format!("s{}", self.variables.len()), self.roll(5), table.shape[axis]);
        let (form, mode, by) = (self.roll(4), self.pick(&EDGES[..4]), |offset: f64| Table::new(&[], |_| offset));
        let (first, bounds, body, result) = match form {
            // Each step sees the neighbours of the one before.
            0 => {
                let step = |s: Table, _| s.zip(&s.shift(axis, &by(1.0), mode, 0.0), |own, other| own * 0.5 + other);
                (
                    x,
                    format!("{steps}"),
                    format!("{s} * 0.5 + shift({s}, 1, {axis}, \"{mode}\")"),
                    (0..steps).fold(table.clone(), step),
                )
            }
            1 => {
                let step = |s: Table, i| s.zip(&table.shift(axis, &by(i as f64 - 1.0), mode, 0.0), |s, x| s + x);
                (
                    x,
                    format!("{steps}"),
                    format!("{s} + shift({x}, i - 1, {axis}, \"{mode}\")"),
                    (0..steps).fold(table.clone(), step),
                )
            }
            2 => {
                let step = |s: Table, i| s.zip(&table.take(axis, &by(i as f64)), |s, x| s * 0.5 + x);
                (
                    "0.0",
                    format!("{x}.shape[{axis}]"),
                    format!("{s} * 0.5 + {x}[{}i]", ":, ".repeat(axis)),
                    (0..length).fold(by(0.0), step),
                )
            }
            _ => (
                x,
                format!("9 while {s} > 3"),
                format!("{s} * 0.5"),
                table.map(|x| (0..9).fold(x, |s, _| if s > 3.0 { s * 0.5 } else { s })),
            ),
        };
        self.text += &format!("{s} = {first}; for i in 0..{bounds} {{ {s} = {body} }}\n");
        (s, result)
    }

    /// Checks that a program of the formula gives its results. Each input gets a random layout, in the memory that
    /// `room` gives for so many bytes.
    pub fn check<'m>(&mut self, program: &dyn Evaluate, mut room: impl FnMut(usize) -> &'m mut [u8]) {
        let (mut call, mut layouts) = (Call::new(), String::new());
        for name in program.function().inputs() {
            let (dtype, table) = self.inputs[name[1..].parse::<usize>().unwrap()].clone();
            let (mut strides, mut bytes, mut first) = (vec![0; table.shape.len()], dtype.size(), 0);
            let mut axes: Vec<usize> = (0..table.shape.len()).rev().collect();
            if self.roll(4) == 0 {
                axes.reverse();
            }
            for axis in axes {
                let (step, steps) =
                    (self.pick(&[1, 1, 1, 1, 2, -1]) * bytes as isize, table.shape[axis].saturating_sub(1));
                strides[axis] = step;
                first += if step < 0 { steps * step.unsigned_abs() } else { 0 };
                bytes += steps * step.unsigned_abs();
            }
            let memory = room(bytes);
            for (index, &value) in indices(&table.shape).zip(&table.values) {
                let at = index
                    .iter()
                    .zip(&strides)
                    .fold(first, |at, (&index, stride)| at.wrapping_add_signed(index as isize * stride));
                let bits = match dtype {
                    DType::F64 => value.to_bits(),
                    DType::F32 => (value as f32).to_bits().into(),
                    _ => value as i64 as u64,
                };
                memory[at..at + dtype.size()].copy_from_slice(&bits.to_le_bytes()[..dtype.size()]);
            }
            layouts += &format!("\n{name}: {dtype} {:?} {strides:?}", table.shape);
            call = call.bind(name, View::from_bytes(memory, dtype, first, &table.shape, &strides).unwrap());
        }
        let outputs = program.run(&call).unwrap_or_else(|error| panic!("{}{layouts}\n{error}", self.text));
        for (output, expected) in outputs.iter().zip(&self.results) {
            assert_eq!(output.shape(), expected.shape, "{}{layouts}", self.text);
            let values = output.as_slice::<f64>().unwrap();
            if let Some(at) = values.iter().zip(&expected.values).position(|(value, expected)| value != expected) {
                panic!("{}{layouts}\nelement {at} is {}, not {}", self.text, values[at], expected.values[at]);
            }
        }
    }
}
