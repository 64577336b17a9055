//! A back end of your own. This one computes a point at a time with the IR's plain evaluator, where a real one would
//! compile each kernel. Broadcasting, types, reductions, groups, derivatives and rendering all come with it.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use pointfuse::backend::{Device, DeviceKernel, Launch, Pass, PassLayout, load_lanes, store_lanes};
use pointfuse::plan::Reduction;
use pointfuse::prelude::*;
use pointfuse::{Call, Cpu, Evaluator, Function, Params, Result, View, ir};

struct Plain;

impl Backend<&Function> for Plain {
    type Error = Infallible;
    type Program = Evaluator;

    fn create_program(&self, function: &Function) -> Result<Evaluator, Infallible> {
        Ok(Evaluator::new(function, Plain))
    }
}

impl Device for Plain {
    fn load(&self, kernel: &Arc<ir::Kernel>) -> Result<Arc<dyn DeviceKernel>> {
        Ok(Arc::new(PlainKernel(kernel.clone())))
    }
}

/// All that this device keeps for a kernel.
struct PlainKernel(Arc<ir::Kernel>);

/// The bits of a number, and of its imaginary part if it has one.
type Lanes = [u64; 2];

impl DeviceKernel for PlainKernel {
    fn plan(self: Arc<Self>, _layout: &Arc<PassLayout>) -> Result<Launch> {
        Ok(Box::new(move |pass| self.run(pass)))
    }
}

impl PlainKernel {
    fn run(&self, pass: &Pass) -> Result<()> {
        let mut tables = Vec::new();
        for (table, (dtype, _)) in pass.layout().tables().enumerate() {
            tables.push(pass.read_table(table)?.chunks(dtype.size()).map(|bytes| load_lanes(dtype, bytes)).collect());
        }
        if pass.layout().tallies().len() > 0 {
            return self.tally(pass, tables);
        }
        // Element-wise work has one term for each result. A scan needs nothing more than that its points come in order.
        let terms = pass.layout().terms();
        for result in 0..pass.layout().points() / terms {
            let values = self.subtree(pass, &tables, result * terms..(result + 1) * terms)?;
            for (output, (&dtype, lanes)) in self.0.outputs().iter().zip(values).enumerate() {
                let mut element = vec![0; dtype.size()];
                store_lanes(dtype, lanes, &mut element);
                pass.write(output, result, &element)?;
            }
            pass.advance(terms)?;
        }
        Ok(())
    }

    /// Combines each point's amounts with the entries in its slots. Any order will do.
    fn tally(&self, pass: &Pass, mut tables: Vec<Vec<Lanes>>) -> Result<()> {
        for point in 0..pass.layout().points() {
            let mut outputs = self.at_point(pass, &tables, point)?.into_iter();
            for (table, tally) in pass.layout().tallies() {
                let own: Vec<Lanes> = outputs.by_ref().take(tally.outputs()).collect();
                if let Some(entry) = tables[table].get_mut(own[0][0] as usize) {
                    *entry = tally.combine(*entry, own.get(1).copied().unwrap_or_default());
                }
            }
            pass.advance(1)?;
        }
        pass.layout().tallies().try_for_each(|(table, tally)| {
            let words = tables[table].iter().flat_map(|entry| &entry[..tally.dtype().parts()]);
            pass.write_table(table, &words.flat_map(|word| word.to_ne_bytes()).collect::<Vec<u8>>())
        })
    }

    /// The outputs at these points, combined in the order that gives every back end the same bits.
    fn subtree(&self, pass: &Pass, tables: &[Vec<Lanes>], points: Range<usize>) -> Result<Vec<Lanes>> {
        if points.len() == 1 {
            return self.at_point(pass, tables, points.start);
        }
        let middle = points.start + points.len().next_power_of_two() / 2;
        let (left, right) =
            (self.subtree(pass, tables, points.start..middle)?, self.subtree(pass, tables, middle..points.end)?);
        Ok(combine(pass.layout().reductions(), &left, &right))
    }

    fn at_point(&self, pass: &Pass, tables: &[Vec<Lanes>], point: usize) -> Result<Vec<Lanes>> {
        let read = |(input, &dtype)| Ok(load_lanes(dtype, &pass.read(input, point..point + 1)?));
        let inputs: Vec<Lanes> = self.0.inputs().iter().enumerate().map(read).collect::<Result<_>>()?;
        let mut outputs = vec![[0; 2]; self.0.outputs().len()];
        match self.0.eval_with_tables(&inputs, pass.params(), tables, &mut outputs) {
            Some(raised) => Err(pass.fault(raised)),
            None => Ok(outputs),
        }
    }
}

fn combine(reductions: &[&Reduction], left: &[Lanes], right: &[Lanes]) -> Vec<Lanes> {
    let (mut both, mut fields) = (vec![[0; 2]; left.len()], 0..0);
    for reduction in reductions {
        fields = fields.end..fields.end + reduction.fields().len();
        let inputs = [&left[fields.clone()], &right[fields.clone()]].concat();
        reduction.combine().eval(&inputs, &[], &mut both[fields.clone()]);
    }
    both
}

fn main() -> Result<()> {
    let standardise: Function =
        "d = x - mean(x, axis=0); (d / sqrt(mean(d^2, axis=0)), cumsum(x), mean(x, by=x > 0))".parse()?;
    let samples: Vec<f64> = (0..60).map(|at| f64::from(at).sin()).collect();
    let call = Call::new().arg(View::new(&samples, &[20, 3])?);
    let ours = Plain.create_program(&standardise)?.run(&call)?;
    for (ours, expected) in ours.iter().zip(Cpu.create_program(&standardise)?.run(&call)?) {
        assert_eq!(ours.bytes(), expected.bytes());
    }

    let (mandelbrot, params) = ("z*z + c".parse::<Function>()?, Params::new([64, 24], 2.4).with_max_iterations(40));
    let counts = Plain.create_program(&mandelbrot)?.render(&params)?;
    assert_eq!(counts, Cpu.create_program(&mandelbrot)?.render(&params)?);
    for row in counts.chunks(64) {
        println!("{}", row.iter().map(|&count| if count == 40 { '#' } else { ' ' }).collect::<String>());
    }
    Ok(())
}
