//! Makes a node for each instance that the outputs need, and lists what each stage writes.

use std::collections::BTreeMap;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::contexts::{Context, Contexts, Instance, Order, Stage, Sweep};
use super::geometry::{Domain, Geometry, Region, View};
use super::items::{Items, Kind, ScanPart, extent};
use super::keep::Choices;
use super::linear::{self, Linear, Map};
use super::structure::{Place, Planned, Structure, Write};
use super::{Request, Result};
use crate::Limits;
use crate::error::Span;
use crate::function::Parts;
use crate::graph::{Axis, Id, Node, Scope, canonical, padded};
use crate::operation::Op;
use crate::plan::SHORT_REDUCTION;
use crate::types::Type;

/// What goes with each new node.
#[derive(Clone, Copy)]
struct Label {
    ty: Type,
    origin: Option<Id>,
    span: Span,
    number: u32,
}

struct Flattener<'a> {
    items: &'a Items,
    contexts: Contexts<'a>,
    choices: &'a Choices,
    request: &'a Request<'a>,
    limits: Limits,
    nodes: Vec<Node>,
    scopes: Vec<Scope>,
    labels: Vec<Label>,
    node_of: HashMap<Instance, Id>,
    /// The source node of each item that is read from memory.
    source_of: HashMap<Id, Id>,
    /// The nodes that give the coordinates which do not depend on data.
    plain_offsets: HashMap<(Sweep, Linear), Id>,
    view_numbers: HashMap<Context, u32>,
    /// The number of the shape that each stage writes.
    shape_numbers: HashMap<usize, u32>,
    /// The node of each state of a scan.
    scan_states: HashMap<Id, Id>,
    /// The states that lack their next values.
    unlinked: Vec<Instance>,
    writes: BTreeMap<(Order, Sweep), Vec<Write>>,
    geometry: Geometry,
}

pub(super) fn flatten(
    items: &Items,
    contexts: Contexts,
    choices: &Choices,
    request: &Request,
    limits: Limits,
) -> Result<(Structure, Geometry)> {
    let (nodes, scopes, labels, node_of, source_of, plain_offsets, view_numbers, shape_numbers, unlinked, writes) =
        Default::default();
    let geometry = Geometry {
        run: items.run.clone(),
        shaping_inputs: items.shaping_inputs.clone(),
        can_work_in_place: true,
        is_measuring: items.is_measuring,
        could_assume_similar_floats: items.could_assume_similar_floats,
        ..Geometry::default()
    };
    let mut flattener = Flattener {
        items,
        contexts,
        choices,
        request,
        limits,
        nodes,
        scopes,
        labels,
        node_of,
        source_of,
        plain_offsets,
        view_numbers,
        shape_numbers,
        scan_states: HashMap::default(),
        unlinked,
        writes,
        geometry,
    };
    let (mut results, mut output_shapes) = (Vec::new(), Vec::new());
    for (output, (&(item, _), &stage)) in items.outputs.iter().zip(&choices.output_stages).enumerate() {
        let roots = flattener.roots(item, stage);
        roots.iter().try_for_each(|&(instance, _)| flattener.build(instance))?;
        results.push(flattener.either(&roots));
        flattener.write(&roots, Place::Output(output));
        output_shapes.push(flattener.shape_number(stage) as usize);
    }
    while let Some(state) = flattener.unlinked.pop() {
        flattener.link(state)?;
    }
    Ok(flattener.finish(results, output_shapes))
}

/// The instances that a stage writes of one item, each with the context that says where.
type Roots = SmallVec<[(Instance, Context); 2]>;

impl Flattener<'_> {
    /// The sweeps of a stage, each with its points.
    fn sweeps(&self, stage: usize) -> impl Iterator<Item = (Sweep, Vec<Region>)> + use<> {
        let domain = self.contexts.stages[stage].domain();
        let (inner, rim) = match domain.contains(&0) {
            true => (Some(Region::whole(&domain)), Vec::new()),
            false => Region::cut(&domain, &self.contexts.interiors[stage]),
        };
        let both = [(Sweep { stage, is_rim: false }, Vec::from_iter(inner)), (Sweep { stage, is_rim: true }, rim)];
        both.into_iter().filter(|(_, regions)| !regions.is_empty())
    }

    fn roots(&mut self, item: Id, stage: usize) -> Roots {
        let contexts: Vec<Context> = self.sweeps(stage).flat_map(|(sweep, _)| self.contexts.roots(sweep)).collect();
        contexts.into_iter().map(|root| (self.contexts.instance(item, root), root)).collect()
    }

    /// The roots that fill the array of an item, if it is kept or is a reduction.
    fn roots_of_source(&mut self, item: Id) -> Option<Roots> {
        let computed = match self.items[item].kind {
            Kind::Reduce { operand, .. } | Kind::Tally { entry: operand, .. } => operand,
            Kind::Scan(ScanPart::Last { state }) => state,
            _ => item,
        };
        Some(self.roots(computed, self.choices.homes[item.index()]?))
    }

    /// Whether an instance is read from an array that a stage has written.
    fn is_stored(&self, Instance { item, context }: Instance) -> bool {
        self.choices.homes[item.index()].is_some_and(|home| home != self.contexts[context].sweep.stage)
    }

    /// The instances that must have nodes before this one can.
    fn needs(&mut self, instance: Instance) -> SmallVec<[Instance; 3]> {
        if let Kind::Scan(ScanPart::State { first, .. }) = self.items[instance.item].kind {
            return self.roots_of_source(first).into_iter().flatten().map(|(root, _)| root).collect();
        }
        let is_stored = self.is_stored(instance);
        if !is_stored && !matches!(self.items[instance.item].kind, Kind::Node(Node::Input(_)) | Kind::Position(_)) {
            let mut operands = self.contexts.operands(instance);
            if let Kind::View(_) = self.items[instance.item].kind {
                operands.truncate(1);
            }
            return operands;
        }
        let indices = self.contexts[instance.context].map.iter().flat_map(Linear::values);
        let mut needs: SmallVec<_> = indices.map(|(index, _)| index).collect();
        if is_stored && !self.source_of.contains_key(&instance.item) {
            needs.extend(self.roots_of_source(instance.item).into_iter().flatten().map(|(root, _)| root));
        }
        needs
    }

    /// Gives an instance a node, after all that it needs.
    fn build(&mut self, wanted: Instance) -> Result<()> {
        let mut pending = vec![(wanted, None)];
        while let Some((instance, needs)) = pending.pop() {
            match needs {
                _ if self.node_of.contains_key(&instance) => {}
                None => {
                    let needs = self.needs(instance);
                    pending.push((instance, Some(needs.clone())));
                    pending.extend(needs.into_iter().rev().map(|needed| (needed, None)));
                }
                Some(needs) => {
                    let node = self.node(instance, &needs);
                    self.node_of.insert(instance, node);
                    self.limits.check_operations(self.nodes.len() / 4)?;
                }
            }
        }
        Ok(())
    }

    fn link(&mut self, state: Instance) -> Result<()> {
        if let Kind::Scan(ScanPart::State { next, .. }) = self.items[state.item].kind {
            let roots = self.roots(next, self.contexts[state.context].sweep.stage);
            self.build(roots[0].0)?;
            self.write(&roots, Place::State(self.node_of[&state]));
            return Ok(());
        }
        let Kind::Node(Node::State { next, .. }) = self.items[state.item].kind else { unreachable!("it is a state") };
        let next = self.contexts.instance(next, state.context);
        self.build(next)?;
        if let Node::State { next: slot, .. } = &mut self.nodes[self.node_of[&state].index()] {
            *slot = self.node_of[&next];
        }
        Ok(())
    }

    fn label(&self, item: Id) -> Label {
        let item = &self.items[item];
        Label { ty: item.ty, origin: item.origin, span: item.span, number: 0 }
    }

    fn push(&mut self, node: Node, label: Label) -> Id {
        let id = Id(self.nodes.len() as u32);
        let scope = match node {
            Node::Loop { .. } => Scope::of(id),
            Node::State { header, .. } | Node::While { header, .. } => Scope::of(header),
            Node::Final { test, .. } => match self.nodes[crate::graph::header_of(&self.nodes, test).index()] {
                Node::Loop { parent, .. } => parent,
                _ => unreachable!("a header is a loop"),
            },
            _ => node.operands().iter().fold(Scope::TOP, |scope, operand| scope.max(self.scopes[operand.index()])),
        };
        self.nodes.push(node);
        self.scopes.push(scope);
        self.labels.push(label);
        id
    }

    fn planned(&mut self, kind: Planned, operands: &[Id], label: Label) -> Id {
        self.push(Node::Planned(kind, padded(operands)), label)
    }

    /// The node of an instance whose `needs` have theirs.
    fn node(&mut self, instance @ Instance { item, context }: Instance, needs: &[Instance]) -> Id {
        let label = self.label(item);
        if self.is_stored(instance) {
            let source = self.source(item);
            return self.read(source, instance, None);
        }
        match self.items[item].kind {
            Kind::Node(node @ Node::Input(input)) => {
                let (source, argument) = (self.push(node, label), &self.request.arguments[input as usize]);
                if argument.shape.is_empty() { source } else { self.read(source, instance, Some(input as usize)) }
            }
            Kind::Node(node) => {
                let needed = |id: Id| {
                    needs.iter().find(|needed| needed.item == id).map_or(Node::UNSET, |needed| self.node_of[needed])
                };
                let mut node = node.map(needed);
                let mut label = label;
                match &mut node {
                    Node::State { next, .. } => {
                        *next = Node::UNSET;
                        self.unlinked.push(instance);
                    }
                    Node::Draw { .. } => label.number = self.view_number(context),
                    _ => {}
                }
                self.push(node, label)
            }
            Kind::Size(size) => self.size(size, label),
            Kind::Position(axis) => {
                let position = self.offset(
                    self.contexts[context].sweep,
                    &linear::coordinate(&self.contexts[context].map, axis),
                    label.span,
                );
                self.relabelled(position, label)
            }
            // In the interior, every position is inside.
            Kind::Neighbour(_) if needs.is_empty() => self.push(Node::Bool(true), label),
            Kind::View(_) | Kind::Stack { .. } | Kind::Neighbour(_) => {
                self.unless_literal(self.node_of[&needs[0]], label)
            }
            Kind::Scan(ScanPart::State { first, .. }) => self.scan_state(instance, first),
            Kind::Scan(_) => self.node_of[&needs[0]],
            Kind::Reduce { .. } | Kind::Tally { .. } => unreachable!("a reduction is stored"),
        }
    }

    /// The one node of a scan's state, whose `first` value has its nodes.
    fn scan_state(&mut self, state: Instance, first: Id) -> Id {
        if let Some(&known) = self.scan_states.get(&state.item) {
            return known;
        }
        let source = self.source(first);
        let node = self.planned(Planned::State, &[source], self.label(state.item));
        self.unlinked.push(state);
        *self.scan_states.entry(state.item).or_insert(node)
    }

    /// A node with the same value. An element of an array is not a literal, and must not be lowered as one.
    fn unless_literal(&mut self, node: Id, label: Label) -> Id {
        if self.nodes[node.index()].is_literal() { self.relabelled(node, label) } else { node }
    }

    /// A new node with the value of `node`, in the type that `label` has.
    fn relabelled(&mut self, node: Id, label: Label) -> Id {
        let always = self.push(Node::Bool(true), Label { ty: super::items::TRUTH, origin: None, ..label });
        self.push(Node::Apply(Op::Where, [always, node, node]), label)
    }

    fn size(&mut self, size: i64, label: Label) -> Id {
        self.geometry.sizes.push(size);
        self.planned(Planned::Size, &[], Label { number: self.geometry.sizes.len() as u32 - 1, ..label })
    }

    fn add_view(&mut self, map: Map) -> u32 {
        self.geometry.views.push(View(map));
        self.geometry.views.len() as u32 - 1
    }

    fn view_number(&mut self, context: Context) -> u32 {
        let number = self
            .view_numbers
            .get(&context)
            .copied()
            .unwrap_or_else(|| self.add_view(self.contexts[context].map.clone()));
        *self.view_numbers.entry(context).or_insert(number)
    }

    fn shape_number(&mut self, stage: usize) -> u32 {
        *self.shape_numbers.entry(stage).or_insert_with(|| {
            let Stage { ref shape, reduced, .. } = self.contexts.stages[stage];
            let written = |axis: usize| if reduced.unwrap_or(0) >> axis & 1 == 1 { 1 } else { extent(shape, axis) };
            self.geometry.shapes.push((0..shape.len()).rev().map(written).collect());
            self.geometry.shapes.len() as u32 - 1
        })
    }

    /// One node that stands for all the roots.
    fn either(&mut self, roots: &Roots) -> Id {
        let label = self.label(roots[0].0.item);
        let label = Label { ty: label.ty.copied(), ..label };
        roots[1..].iter().fold(self.node_of[&roots[0].0], |all, (root, _)| {
            self.planned(Planned::Either, &[all, self.node_of[root]], label)
        })
    }

    fn write(&mut self, roots: &Roots, place: Place) {
        for &(instance, context) in roots {
            let (sweep, view) = (self.contexts[context].sweep, self.view_number(context));
            let write = Write { node: self.node_of[&instance], place, view };
            self.writes.entry((self.contexts.stages[sweep.stage].order, sweep)).or_default().push(write);
        }
    }

    /// The source of an item that is kept or is a reduction. Its roots have their nodes.
    fn source(&mut self, item: Id) -> Id {
        if let Some(&source) = self.source_of.get(&item) {
            return source;
        }
        if let Kind::Scan(ScanPart::Last { state }) = self.items[item].kind {
            // The scan leaves it in the array that the state began in.
            return self.nodes[self.scan_states[&state].index()].operands()[0];
        }
        let roots = self.roots_of_source(item).expect("the item is stored");
        let (operand, number) = (self.either(&roots), self.shape_number(self.contexts[roots[0].1].sweep.stage));
        let label = Label { number, ..self.label(item) };
        let source = match self.items[item].kind {
            Kind::Reduce { op, .. } => self.push(Node::Reduce { op, operand, axis: Axis::All, keepdims: false }, label),
            Kind::Tally { tally, .. } => {
                self.geometry.shapes.push(self.items[item].shape.clone());
                let number = self.geometry.shapes.len() as u32 - 1;
                self.planned(Planned::Tally(tally), &[operand], Label { number, ..label })
            }
            _ => self.planned(Planned::Keep, &[operand], Label { ty: label.ty.copied(), ..label }),
        };
        self.write(&roots, Place::Source(source));
        *self.source_of.entry(item).or_insert(source)
    }

    /// The element of a source that an instance sees. The source is an `input`, or else lies in row-major order.
    fn read(&mut self, source: Id, Instance { item, context }: Instance, input: Option<usize>) -> Id {
        let (shape, label) = (&self.items[item].shape, self.label(item));
        let label = Label { ty: label.ty.copied(), ..label };
        let (sweep, map) = (self.contexts[context].sweep, &self.contexts[context].map);
        let long_axes = || (0..shape.len()).filter(|&axis| extent(shape, axis) != 1);
        if input.is_some() && long_axes().any(|axis| linear::coordinate(map, axis) != Linear::axis(axis)) {
            self.geometry.can_work_in_place = false;
        }
        if !linear::has_values(map) {
            let (reads_all, number) = (!self.choices.is_partly_read[item.index()], self.view_number(context));
            return self.planned(Planned::Read { reads_all }, &[source], Label { number, ..label });
        }
        let strides = input.map(|input| self.request.arguments[input].strides.as_ref().expect("otherwise it is kept"));
        let (mut offset, mut packed) = (Linear::default(), 1);
        for axis in long_axes() {
            let stride = strides.map_or(packed, |strides| strides[shape.len() - 1 - axis] as i64);
            packed *= extent(shape, axis) as i64;
            offset = offset.plus(stride, &linear::coordinate(map, axis));
            // Offsets count from the lowest element.
            offset.constant -= stride.min(0) * (extent(shape, axis) as i64 - 1);
        }
        let offset = self.offset(sweep, &offset, label.span);
        self.planned(Planned::Gather, &[source, offset], label)
    }

    /// A node that computes a coordinate or an offset. The values that it is made of have their nodes.
    fn offset(&mut self, sweep: Sweep, offset: &Linear, span: Span) -> Id {
        let label = Label { ty: self.items.width.offset(), origin: None, span, number: 0 };
        let mut terms: SmallVec<[Id; 4]> = SmallVec::new();
        for (value, factor) in offset.values() {
            let value = self.node_of[&value];
            let factor = (factor != 1).then(|| self.plain_offset(sweep, Linear::constant(factor), label));
            terms.push(factor.map_or(value, |factor| self.push(Node::Apply(Op::Mul, [value, factor, factor]), label)));
        }
        let rest = offset.without_values();
        if terms.is_empty() || rest.as_constant() != Some(0) {
            terms.push(self.plain_offset(sweep, rest, label));
        }
        terms[1..].iter().fold(terms[0], |sum, &term| self.push(Node::Apply(Op::Add, [sum, term, term]), label))
    }

    /// The same for one that is made of no values.
    fn plain_offset(&mut self, sweep: Sweep, offset: Linear, label: Label) -> Id {
        if let Some(&known) = self.plain_offsets.get(&(sweep, offset.clone())) {
            return known;
        }
        let node = match offset.as_constant() {
            Some(constant) => self.size(constant, label),
            None => {
                let number = self.add_view(vec![offset.clone()]);
                self.planned(Planned::Position, &[], Label { number, ..label })
            }
        };
        *self.plain_offsets.entry((sweep, offset)).or_insert(node)
    }

    fn finish(mut self, mut results: Vec<Id>, output_shapes: Vec<usize>) -> (Structure, Geometry) {
        // Only a later step needs what a scan hands on.
        let outputs = results.len();
        for write in self.writes.values().flatten() {
            if let Place::State(state) = write.place {
                results.extend([state, write.node]);
            }
        }
        let ordered = canonical(&self.nodes, &self.scopes, &mut results);
        results.truncate(outputs);
        let (mut stages, mut most_terms, mut output_sweeps) = (Vec::new(), SHORT_REDUCTION, 0);
        for ((order, sweep), mut writes) in std::mem::take(&mut self.writes) {
            for write in &mut writes {
                write.node = ordered.new_ids[write.node.index()];
                if let Place::Source(source) | Place::State(source) = &mut write.place {
                    *source = ordered.new_ids[source.index()];
                }
            }
            writes.sort_by_key(|write| write.node);
            stages.push(writes);
            let stage = &self.contexts.stages[sweep.stage];
            let (_, regions) = self.sweeps(sweep.stage).find(|&(known, _)| known == sweep).expect("it has points");
            let reduced = stage.reduced.unwrap_or(0);
            let domain = Domain { shape: stage.domain(), reduced, walk: stage.walk, regions: regions.into() };
            let terms =
                (0..domain.shape.len()).filter(|&axis| domain.reduces(axis)).map(|axis| domain.shape[axis] as u64);
            most_terms = if terms.product::<u64>() > SHORT_REDUCTION { u64::MAX } else { most_terms };
            output_sweeps += if order == Order::OUTPUTS { 1 + usize::from(stage.unrolled.is_some()) } else { 0 };
            self.geometry.domains.push(domain);
        }
        self.geometry.can_work_in_place &= output_sweeps == 1;
        let has_gather = ordered.nodes.iter().any(|node| matches!(node, Node::Planned(Planned::Gather, _)));
        let reads_arguments_plainly = self.geometry.shaping_inputs.is_empty() && !has_gather;
        let labels = || ordered.old_ids.iter().map(|old| self.labels[old.index()]);
        let spans = labels().map(|label| label.span).collect();
        let structure = Structure {
            types: labels().map(|label| label.ty).collect(),
            origins: labels().map(|label| label.origin).collect(),
            numbers: labels().map(|label| label.number).collect(),
            parts: Parts {
                nodes: ordered.nodes,
                spans,
                inputs: Vec::new(),
                outputs: Vec::new(),
                results,
                limits: self.limits,
            },
            output_shapes,
            stages,
            most_terms,
            reads_arguments_plainly,
        };
        (structure, self.geometry)
    }
}
