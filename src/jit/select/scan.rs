//! Code for a scan, which keeps its states in registers from one step to the next.
//!
//! A whole batch is one loop, whose variables are the states. A *round* of it takes one step of the scan. If some arrays
//! have a row for each series, it takes a step for each lane of a vector, and transposes squares of those arrays.
//!
//! Code for one series has the same value in every lane, so it needs only the first vector of each state.

use pointfuse_dyn::ir::Ty;

use super::{Selector, Vectors};
use crate::DType;
use crate::batch::Scanning;
use crate::jit::inst::{Action, Inst, NONE, Virtual};

/// The real and the imaginary part of an element, as the numbers that an array would hold.
type Element = [Vectors; 2];

/// What stands for the arrays of a scan while one of its steps is written.
#[derive(Default)]
pub struct Held {
    /// For each input, its element if that is in registers.
    inputs: Vec<Option<Element>>,
    /// For each output that stays in registers, its elements so far in this round.
    outputs: Vec<Option<Vec<Element>>>,
}

impl Held {
    pub fn input(&self, input: u32, imaginary: bool) -> Option<Vectors> {
        self.inputs.get(input as usize)?.map(|element| element[usize::from(imaginary)])
    }

    /// Takes an output's element, if that stays in registers.
    pub fn takes(&mut self, output: usize, element: Element) -> bool {
        self.outputs.get_mut(output).and_then(Option::as_mut).map(|elements| elements.push(element)).is_some()
    }
}

impl Selector<'_> {
    /// Writes all the steps of a batch.
    pub(super) fn scan(&mut self, scanning: Scanning) {
        let firsts = self.for_states(scanning, |this, state, part| this.numbers(state as u32, part == 1));
        let variables = self.copy_states(scanning, Action::Variable, &firsts);
        self.mark(Action::Begin);
        self.mark(Action::ExitAfterLastStep);
        let lasts = self.for_states(scanning, |this, state, part| {
            let variable = variables[state][part];
            let keep = |_: &mut Self, i| Inst::new(Action::Keep, variable.part(i), NONE);
            this.of_each_series(variable, |this| this.each(variable.wide, false, keep))
        });
        self.put_fence();

        let nexts = self.round(scanning, variables.clone());
        for (old, new) in variables.iter().flatten().zip(nexts.iter().flatten()).filter(|(old, _)| old.first != NONE) {
            for i in 0..if old.is_uniform() { 1 } else { self.parts(old.wide) } {
                self.out.insts.push(Inst::new(Action::Next(old.part(i)), new.part(i), NONE));
            }
        }
        self.mark(Action::NextStep);
        self.mark(Action::End { first_variable: variables[0][0].first });
        self.put_fence();
        lasts.into_iter().enumerate().for_each(|(state, last)| self.write_output(state, 0, last));
    }

    /// Writes the steps of one round, and gives the states after them.
    fn round(&mut self, scanning: Scanning, mut states: Vec<Element>) -> Vec<Element> {
        let (kernel, series) = (self.kernel, self.shape.interleaved);
        let (inputs, steps) = (kernel.inputs().len(), self.shape.step.div_ceil(series));
        let first_row = |operand: usize| scanning.first_row(kernel, operand, series);
        // All the loads of rows come before their stores, so an output may overwrite an input.
        let read = |(input, &dtype): (usize, &DType)| first_row(input).map(|row| self.read_rows(row, dtype, steps));
        let columns: Vec<Option<Vec<Vectors>>> = kernel.inputs().iter().enumerate().map(read).collect();
        let is_held = |output: usize| output < scanning.states || first_row(inputs + output).is_some();
        self.held.outputs = (0..kernel.outputs().len()).map(|output| is_held(output).then(Vec::new)).collect();

        for step in 0..steps {
            let column = if scanning.reverse { steps - 1 - step } else { step };
            let of_rows = columns[scanning.states..].iter().map(|all| Some([all.as_ref()?[column]; 2]));
            self.held.inputs = states.into_iter().map(Some).chain(of_rows).collect();
            self.done = step * series;
            self.values.fill(Vectors::default());
            kernel.values().for_each(|(value, inst)| self.primitive(value, inst));
            // One state's new value may be another's old one, so each gets registers of its own.
            let stored: Vec<_> = self.held.outputs.iter().flatten().map(|elements| elements[step]).collect();
            states = self.copy_states(scanning, Action::Copy, &stored);
        }

        for (output, elements) in std::mem::take(&mut self.held).outputs.into_iter().enumerate() {
            let Some((row, mut elements)) = first_row(inputs + output).zip(elements) else { continue };
            if scanning.reverse {
                elements.reverse();
            }
            self.write_rows(row, kernel.outputs()[output], &Vec::from_iter(elements.iter().map(|[real, _]| *real)));
        }
        states
    }

    /// The next `count` columns of the rows whose arrays have the numbers from `first_row` on.
    fn read_rows(&mut self, first_row: usize, dtype: DType, count: usize) -> Vec<Vectors> {
        let wide = Ty::of(dtype).is_wide();
        let (lanes, mut columns) = (self.lanes(wide), vec![Vec::new(); count]);
        for row in (first_row..first_row + self.shape.interleaved).step_by(lanes) {
            for column in (0..count).step_by(lanes) {
                let load =
                    |row: usize| Action::Load { array: row as u32, offset: (column * dtype.size()) as i32, dtype };
                let square = (row..row + lanes).map(|row| self.one(false, Inst::new(load(row), NONE, NONE))).collect();
                let square = self.transposed(wide, square);
                columns[column..].iter_mut().zip(square).for_each(|(parts, part)| parts.push(part));
            }
        }
        columns.iter().map(|parts| self.each(wide, false, |_, i| Inst::copy(Action::Copy, parts[i as usize]))).collect()
    }

    fn write_rows(&mut self, first_row: usize, dtype: DType, columns: &[Vectors]) {
        let wide = columns[0].wide;
        let lanes = self.lanes(wide);
        for part in 0..self.parts(wide) {
            for (column, some) in (0..).step_by(lanes).zip(columns.chunks(lanes)) {
                let square = self.transposed(wide, some.iter().map(|column| column.part(part)).collect());
                for (row, vector) in (first_row as u32 + part * lanes as u32..).zip(square) {
                    self.on_one_vector(wide, |this| this.write(row, dtype, column, [Vectors::new(vector, wide); 2]));
                }
            }
        }
    }

    /// The transpose of as many vectors as one has lanes. Each round interleaves the first half of them with the second.
    fn transposed(&mut self, wide: bool, mut square: Vec<Virtual>) -> Vec<Virtual> {
        for _ in 0..square.len().ilog2() {
            let (low, high) = square.split_at(square.len() / 2);
            let zip = |(&low, &high): (&Virtual, &Virtual)| {
                self.on_one_vector(wide, |this| this.zip(Vectors::new(low, wide), Vectors::new(high, wide)))
            };
            square = low.iter().zip(high).flat_map(zip).map(|zipped| zipped.first).collect();
        }
        square
    }

    /// The states whose parts `make` gives, from the number of each state and of each of its parts.
    fn for_states(
        &mut self,
        scanning: Scanning,
        mut make: impl FnMut(&mut Self, usize, usize) -> Vectors,
    ) -> Vec<Element> {
        let mut states = vec![Element::default(); scanning.states];
        for (state, element) in states.iter_mut().enumerate() {
            (0..self.kernel.inputs()[state].parts()).for_each(|part| element[part] = make(self, state, part));
        }
        states
    }

    fn copy_states(&mut self, scanning: Scanning, action: Action, states: &[Element]) -> Vec<Element> {
        self.for_states(scanning, |this, state, part| {
            this.of_each_series(states[state][part], |this| this.copy(action, states[state][part]))
        })
    }

    /// What `make` gives, which is as wide as `like`. For one series it makes only one vector.
    fn of_each_series(&mut self, like: Vectors, make: impl FnOnce(&mut Self) -> Vectors) -> Vectors {
        match self.shape.step {
            1 => Vectors::uniform(self.on_one_vector(like.wide, make).first, like.wide),
            _ => make(self),
        }
    }
}
