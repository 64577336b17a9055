//! Wraps a function for a caller whose arrays mark their missing elements.

use foldhash::HashSet;

use super::can_be_missing;
use crate::Function;
use crate::error::{FormulaError, Result};
use crate::graph::import::graph_for;
use crate::graph::template::template;
use crate::graph::{Edge, Graph, Id, Import, Interface, Move, Node, Over};
use crate::operation::Op;

/// How an array tells which of its elements are missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Marker {
    /// It cannot. In such an output a missing float is NaN, and a missing integer or boolean fails the run.
    #[default]
    Never,
    /// By an array of booleans that are true where it is present, as in Arrow.
    Validity,
    /// By an array of booleans that are true where it is missing, as in NumPy's masked arrays.
    Mask,
    /// By a number that its missing elements equal, as in a raster. That may be NaN. Only inputs can have one.
    NoData,
}

/// How a caller tells a function of missing values, and is told of them. See [`Function::with_missing`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Missing {
    /// The marker of each input. If it is empty, no input has one.
    pub inputs: Vec<Marker>,
    /// The marker of every output that can be missing.
    pub outputs: Marker,
    /// Whether reductions, `isnull`, `coalesce` and the outputs' markers take NaN for missing too, as pandas does.
    pub skips_nan: bool,
}

impl Missing {
    fn of_input(&self, position: usize) -> Marker {
        self.inputs.get(position).copied().unwrap_or_default()
    }
}

impl Function {
    /// For each output, whether it can be missing if the inputs have these markers.
    pub fn missing_outputs(&self, missing: &Missing) -> Result<Vec<bool>> {
        let can_be = self.missing_nodes(missing)?;
        Ok(self.parts().results.iter().map(|result| can_be[result.index()]).collect())
    }

    /// The same for each node.
    fn missing_nodes(&self, missing: &Missing) -> Result<Vec<bool>> {
        if !missing.inputs.is_empty() && missing.inputs.len() != self.inputs().len() {
            return Err(self.parts().wrong_count(missing.inputs.len()));
        }
        can_be_missing(self.parts(), |input| missing.of_input(input) != Marker::Never)
    }

    /// The same formula for arrays that have missing elements, as a function that runs like any other.
    ///
    /// After the inputs of this one it has an input for each marker, in order. If the outputs have a marker, then
    /// after them comes a boolean output for each that [can be missing](Self::missing_outputs), and a missing element
    /// holds 0. Results have the types and shapes that they have when nothing is missing.
    ///
    /// ```
    /// # use pointfuse_dyn::{Function, Marker, Missing};
    /// let function: Function = "twice, total = 2*x, sum(x)".parse()?;
    /// let missing = Missing { inputs: vec![Marker::Mask], outputs: Marker::Mask, ..Missing::default() };
    /// let masked = function.with_missing(&missing)?;
    /// assert_eq!(masked.inputs(), ["x", "x_marker"]);
    /// assert_eq!(masked.outputs(), ["twice", "total", "twice_marker"]);
    /// # Ok::<(), pointfuse_dyn::FormulaError>(())
    /// ```
    pub fn with_missing(&self, missing: &Missing) -> Result<Function> {
        let (parts, can_be) = (self.parts(), self.missing_nodes(missing)?);
        if missing.outputs == Marker::NoData {
            let error = FormulaError::new("an output cannot have a no-data value");
            return Err(error.with_hint("give it one in the formula, with `coalesce`"));
        }
        let mut graph = graph_for(parts);
        let MarkedInputs { inputs, arguments } = graph.marked_inputs(&parts.inputs, missing)?;

        let mut import = Import::new(&mut graph, &parts.nodes, &arguments);
        for (&node, &span) in parts.nodes.iter().zip(&parts.spans) {
            graph.span = span;
            match node {
                Node::Reduce { op, operand, axis, keepdims } if missing.skips_nan => {
                    let operand = graph.terms_without_nan(import[operand])?;
                    import.replace(graph.reduce(
                        op,
                        operand,
                        Over { axis: axis.map(|keys| import[keys]), keepdims },
                    )?);
                }
                Node::Apply(op @ (Op::IsNull | Op::Coalesce), [x, y, _]) if missing.skips_nan => {
                    let operands = [graph.apply(Op::SkipNan, &[import[x]])?, import[y]];
                    import.replace(graph.apply(op, &operands[..op.arity()])?);
                }
                Node::Move(Move::Cumulate { function, axis }, [x, ..]) if missing.skips_nan => {
                    import.replace(graph.cumulative_without_nan(function, axis, import[x])?);
                }
                // If an array can have missing elements, what a shift finds outside it is missing too, instead of NaN.
                Node::Move(kind @ Move::Shift { edge: Edge::Filled, .. }, [x, offset, fill])
                    if can_be[x.index()] && graph.is_nothing(import[fill]) =>
                {
                    let null = graph.null()?;
                    import.replace(graph.moved(kind, &[import[x], import[offset], null])?);
                }
                _ => import.step(&mut graph)?,
            }
        }
        import.link(&mut graph);

        let (mut outputs, mut markers, mut names) = (Vec::new(), Vec::new(), MarkerNames::beside(&parts.outputs));
        for (name, &result) in parts.outputs.iter().zip(&parts.results) {
            let mut value = import[result];
            if can_be[result.index()] && missing.outputs != Marker::Never {
                graph.span = parts.spans[result.index()];
                let marker;
                (value, marker) = graph.marked_output(value, missing)?;
                markers.push((Some(names.of(name)), marker));
            }
            outputs.push((Some(name.clone()), value));
        }
        outputs.append(&mut markers);
        graph.finish(Interface { inputs, ordered: true, outputs })
    }
}

struct MarkedInputs {
    /// The name and the node of every input, markers last.
    inputs: Vec<(String, Id)>,
    /// The value that each of the original inputs stands for.
    arguments: Vec<Id>,
}

impl Graph {
    /// Adds the inputs with these names and their markers.
    fn marked_inputs(&mut self, names: &[String], missing: &Missing) -> Result<MarkedInputs> {
        let mut values = self.first_inputs(names.len())?;
        let mut inputs: Vec<_> = names.iter().cloned().zip(values.iter().copied()).collect();
        let mut marker_names = MarkerNames::beside(names);
        for (position, value) in values.iter_mut().enumerate() {
            let marked = match missing.of_input(position) {
                Marker::Never => continue,
                Marker::Validity => template!("input x, validity; valid_where(validity, x)"),
                Marker::Mask => template!("input x, mask; valid_where(not mask, x)"),
                Marker::NoData => template!("input x, mark; valid_where(x != mark and (x == x or mark == mark), x)"),
            };
            let marker = self.input(inputs.len())?;
            inputs.push((marker_names.of(&names[position]), marker));
            *value = self.fill(marked, &[*value, marker])?;
        }
        Ok(MarkedInputs { inputs, arguments: values })
    }

    /// What an output holds, and its marker.
    fn marked_output(&mut self, result: Id, missing: &Missing) -> Result<(Id, Id)> {
        let result = if missing.skips_nan { self.apply(Op::SkipNan, &[result])? } else { result };
        let mask = self.apply(Op::IsNull, &[result])?;
        let marker = if missing.outputs == Marker::Mask { mask } else { self.apply(Op::Not, &[mask])? };
        Ok((self.fill(template!("input result; coalesce(result, false)"), &[result])?, marker))
    }

    /// A reduction's operand without its NaNs. The slopes of a reduction also skip what that reduction does.
    fn terms_without_nan(&mut self, operand: Id) -> Result<Id> {
        match self[operand] {
            Node::Apply(Op::Like, [value, slope, _]) => {
                self.fill(template!("input value, slope; skip_nan(like(skip_nan(value), slope))"), &[value, slope])
            }
            _ => self.apply(Op::SkipNan, &[operand]),
        }
    }
}

/// Names markers so that they differ from each other and from the user's names.
struct MarkerNames(HashSet<String>);

impl MarkerNames {
    fn beside(taken: &[String]) -> Self {
        MarkerNames(taken.iter().cloned().collect())
    }

    fn of(&mut self, marked: &str) -> String {
        let mut name = format!("{marked}_marker");
        while !self.0.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}
