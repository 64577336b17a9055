//! Puts a graph in its canonical order, which depends on its structure alone.
//!
//! It is also the order to compute in. Operands that need more registers come first, and an
//! operation that frees a value comes as soon as it can, so few values are live at once. A loop is
//! its `Loop`, its `State`s, what its condition needs, its `While`, its body, and its `Final`s;
//! whatever does not change in it comes before it.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::{Id, Node, Scope, header_of};

/// Some of a graph's nodes, in order and with new names.
pub(crate) struct Ordered {
    pub nodes: Vec<Node>,
    /// The old name of each of those, and the new name of each old node that is among them.
    pub old_ids: Vec<Id>,
    pub new_ids: Vec<Id>,
}

/// Nodes, and the scope of each.
#[derive(Clone, Copy)]
struct Graph<'a> {
    nodes: &'a [Node],
    scopes: &'a [Scope],
}

impl std::ops::Index<Id> for Graph<'_> {
    type Output = Node;

    #[inline]
    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.index()]
    }
}

/// The nodes that `results` need. `results` are renamed to match.
pub(crate) fn canonical(nodes: &[Node], scopes: &[Scope], results: &mut [Id]) -> Ordered {
    let graph = Graph { nodes, scopes };
    let mut order = Order {
        graph,
        facts: vec![Facts::default(); graph.nodes.len()],
        loops: HashMap::default(),
        top: Vec::with_capacity(graph.nodes.len()),
        tasks: Vec::with_capacity(64),
    };
    order.count_uses(results);
    order.count_registers();
    order.tasks.extend(results.iter().rev().map(|&id| Task::Visit(id)));
    while let Some(task) = order.tasks.pop() {
        order.run(task);
    }
    let sequence = order.flatten();
    let mut renamed = vec![Id::default(); graph.nodes.len()];
    for (position, id) in sequence.iter().enumerate() {
        renamed[id.index()] = Id(position as u32);
    }
    results.iter_mut().for_each(|id| *id = renamed[id.index()]);
    let nodes = sequence.iter().map(|&id| graph[id].map(|id| renamed[id.index()])).collect();
    Ordered { nodes, old_ids: sequence, new_ids: renamed }
}

#[derive(Clone, Copy, Default)]
struct Facts {
    /// How many uses have not been placed, and the exclusive or of their users: the last one's name.
    uses: u32,
    users: u32,
    /// The registers that computing it takes, were the graph a tree.
    registers: u32,
    reached: bool,
    placed: bool,
}

#[derive(Default)]
struct Loop {
    states: Vec<Id>,
    finals: Vec<Id>,
    /// What follows its header. An inner loop stands here as its own header.
    body: Vec<Id>,
}

enum Task {
    /// Places a node after all that it needs.
    Visit(Id),
    /// Places a node now if its operands have been.
    Try(Id),
    Open(Id),
    Close(Id),
}

struct Order<'a> {
    graph: Graph<'a>,
    facts: Vec<Facts>,
    loops: HashMap<Id, Loop>,
    top: Vec<Id>,
    tasks: Vec<Task>,
}

impl Order<'_> {
    fn count_uses(&mut self, results: &[Id]) {
        if self.graph.scopes.iter().all(|&scope| scope == Scope::TOP) {
            // Without loops, every user of a node comes after it.
            results.iter().for_each(|id| self.facts[id.index()].reached = true);
            for (index, node) in self.graph.nodes.iter().enumerate().rev() {
                if self.facts[index].reached && !node.is_literal() {
                    for &operand in &node.operands() {
                        self.count_use(operand, Id(index as u32)).reached = true;
                    }
                }
            }
            return;
        }
        let mut pending = results.to_vec();
        while let Some(id) = pending.pop() {
            if std::mem::replace(&mut self.facts[id.index()].reached, true) {
                continue;
            }
            match self.graph[id] {
                Node::State { header, .. } => self.loops.entry(header).or_default().states.push(id),
                Node::Final { test, .. } => {
                    self.loops.entry(header_of(self.graph.nodes, test)).or_default().finals.push(id);
                }
                _ => {}
            }
            for operand in self.graph[id].operands() {
                self.count_use(operand, id);
                pending.push(operand);
            }
        }
    }

    #[inline]
    fn count_use(&mut self, operand: Id, user: Id) -> &mut Facts {
        let facts = &mut self.facts[operand.index()];
        facts.uses += 1;
        facts.users ^= user.0;
        facts
    }

    fn count_registers(&mut self) {
        for (index, &node) in self.graph.nodes.iter().enumerate() {
            self.facts[index].registers = match node {
                Node::Apply(op, args) => {
                    let of = |i: usize| if i < op.arity() { self.facts[args[i].index()].registers } else { 0 };
                    let [a, b, c] = [of(0), of(1), of(2)];
                    let (most, second) = (a.max(b).max(c), a.min(b).max(a.max(b).min(c)));
                    most.max(second + 1)
                }
                // A loop goes first, so that little is live across it.
                Node::Final { .. } => 16,
                _ => (!node.is_literal()).into(),
            };
        }
    }

    fn run(&mut self, task: Task) {
        match task {
            Task::Visit(id) | Task::Try(id) if self.facts[id.index()].placed => {}
            Task::Visit(id) => self.visit(id),
            Task::Try(id) => {
                let ready = |&operand: &Id| self.facts[operand.index()].placed || self.graph[operand].is_literal();
                if matches!(self.graph[id], Node::Apply(..))
                    && self.graph.scopes[id.index()] == Scope::TOP
                    && self.graph[id].operands().iter().all(ready)
                {
                    self.visit(id);
                }
            }
            Task::Open(header) => {
                self.facts[header.index()].placed = true;
                self.loops[&header].states.clone().into_iter().for_each(|state| self.place(state));
            }
            Task::Close(header) => {
                let Node::Loop { parent, .. } = self.graph[header] else { unreachable!("a header is a loop") };
                self.list(parent).push(header);
                self.loops[&header].finals.clone().into_iter().for_each(|last| self.place(last));
            }
        }
    }

    fn visit(&mut self, id: Id) {
        if let Node::Final { test, .. } = self.graph[id] {
            return self.visit_loop(test);
        }
        let waiting = |operand: &Id| !self.facts[operand.index()].placed;
        let hardest = self.graph[id]
            .operands()
            .iter()
            .copied()
            .filter(waiting)
            .min_by_key(|operand| Reverse(self.facts[operand.index()].registers));
        match hardest {
            Some(operand) => self.tasks.extend([Task::Visit(id), Task::Visit(operand)]),
            None => self.place(id),
        }
    }

    fn visit_loop(&mut self, test: Id) {
        let header = header_of(self.graph.nodes, test);
        let graph = self.graph;
        let part = |value: fn(Node) -> Id| move |&state: &Id| Task::Visit(value(graph[state]));
        let states = &self.loops[&header].states;
        let tasks = (self.graph[header].operands().into_iter().map(Task::Visit))
            .chain(states.iter().map(part(Node::first_value)))
            .chain([Task::Open(header), Task::Visit(test)])
            .chain(states.iter().map(part(Node::next_value)))
            .chain([Task::Close(header)]);
        let tasks: Vec<Task> = tasks.rev().collect();
        self.tasks.extend(tasks);
    }

    fn place(&mut self, id: Id) {
        self.list(self.graph.scopes[id.index()]).push(id);
        self.facts[id.index()].placed = true;
        if let Node::Apply(op, args) = self.graph[id] {
            for operand in &args[..op.arity()] {
                let facts = &mut self.facts[operand.index()];
                facts.uses -= 1;
                facts.users ^= id.0;
                self.try_last_user(*operand);
            }
            self.try_last_user(id);
        }
    }

    #[inline]
    fn try_last_user(&mut self, id: Id) {
        let facts = self.facts[id.index()];
        if facts.uses == 1 && !self.graph[id].is_literal() {
            self.tasks.push(Task::Try(Id(facts.users)));
        }
    }

    #[inline]
    fn list(&mut self, scope: Scope) -> &mut Vec<Id> {
        match scope.header() {
            None => &mut self.top,
            Some(header) => &mut self.loops.entry(header).or_default().body,
        }
    }

    fn flatten(self) -> Vec<Id> {
        if self.loops.is_empty() {
            return self.top;
        }
        let (mut sequence, mut lists) = (Vec::new(), vec![self.top.iter()]);
        while let Some(list) = lists.last_mut() {
            let Some(&id) = list.next() else {
                lists.pop();
                continue;
            };
            sequence.push(id);
            lists.extend(self.loops.get(&id).map(|inner| inner.body.iter()));
        }
        sequence
    }
}
