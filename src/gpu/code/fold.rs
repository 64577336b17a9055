//! The schedule of a reduction: each launch computes whole subtrees of the fixed tree of a [`Fold`].

use pointfuse_dyn::ir::{Builder, Kernel, Op, Ty};
use pointfuse_dyn::plan::Fold;

use super::body::Ports;
use super::operands::Operands;
use super::schedule::Runs;
use super::writer::{Writer, int, long};
use super::{Id, Place, Step, Val, Vals, body};
use crate::DType;
use crate::gpu::layout::{LEAF_LEVELS, Neighbours, Word};

/// The kernel that gives a node of the tree from its left and right children.
pub(crate) fn combiner(fold: Fold, dtype: DType) -> Kernel {
    let (mut builder, ty) = (Builder::with_capacity(16), Ty::of(dtype));
    let inputs = [(); 2].map(|()| builder.input(dtype));
    let [a, c] = inputs.map(|input| builder.load(input));
    let imaginary = dtype.is_complex().then(|| inputs.map(|input| builder.emit(Op::LoadIm(input), ty, &[])));
    let mut emit = |op, a, b| builder.emit(op, ty, &[a, b]);
    let parts = match (fold, imaginary) {
        (Fold::Sum, Some([b, d])) => vec![emit(Op::Add, a, c), emit(Op::Add, b, d)],
        (Fold::Prod, Some([b, d])) => {
            let [ac, bd, ad, bc] = [(a, c), (b, d), (a, d), (b, c)].map(|(x, y)| emit(Op::Mul, x, y));
            vec![emit(Op::Sub, ac, bd), emit(Op::Add, ad, bc)]
        }
        (Fold::Min | Fold::Max, _) if dtype == DType::U64 => {
            let below = builder.emit(Op::Below, Ty::Bool, &[a, c]);
            vec![builder.emit(Op::Select, ty, &if fold == Fold::Min { [below, a, c] } else { [below, c, a] })]
        }
        (Fold::Sum, _) => vec![emit(Op::Add, a, c)],
        (Fold::Prod, _) => vec![emit(Op::Mul, a, c)],
        (Fold::Min, _) => vec![emit(Op::Min, a, c)],
        (Fold::Max, _) => vec![emit(Op::Max, a, c)],
        (Fold::Any, _) => vec![emit(Op::Or, a, c)],
        (Fold::All, _) => vec![emit(Op::And, a, c)],
    };
    builder.store(dtype, &parts);
    builder.finish()
}

/// One output on its way up the tree.
struct Node {
    dtype: DType,
    combiner: Kernel,
    value: Vals,
}

impl Node {
    fn blank(w: &mut Writer, dtype: DType) -> Vals {
        let zero = |_| if dtype == DType::Bool { w.truth(false) } else { w.copy(Val::Const(Ty::of(dtype), 0)) };
        (0..1 + usize::from(dtype.is_complex())).map(zero).collect()
    }

    fn parent(&self, w: &mut Writer, left: &Vals, right: &Vals) -> Vals {
        body::inline(w, &self.combiner, &[left.clone(), right.clone()]).swap_remove(0)
    }

    fn combine(&self, w: &mut Writer, left: &Vals, right: &Vals) {
        let parent = self.parent(w, left, right);
        assign(w, &self.value, &parent);
    }

    /// The root over a power of two of leaves. Each comes with whether it is real, unless it is as real as the one before.
    fn root(&self, w: &mut Writer, leaves: &[(Vals, Option<Val>)]) -> Vals {
        let (left, right) = leaves.split_at(leaves.len() / 2);
        let real = right[0].1;
        if left.is_empty() {
            return right[0].0.clone();
        }
        let (left, right) = (self.root(w, left), self.root(w, right));
        let root: Vals = left.iter().map(|&part| w.copy(part)).collect();
        let parent = self.parent(w, &left, &right);
        w.when_real(real, |w| assign(w, &root, &parent));
        root
    }
}

fn assign(w: &mut Writer, vars: &Vals, values: &Vals) {
    vars.iter().zip(values).for_each(|(&var, &value)| w.set(var, value));
}

/// Each team, or each thread if there are none, folds an aligned run of one row. The results of a row
/// go at even distances from its element of each output. Gives the bytes of local memory that it uses.
pub(super) fn reduce(w: &mut Writer, operands: &Operands, folds: &[Fold], neighbours: Neighbours) -> usize {
    let node = |(&fold, &dtype)| Node { dtype, combiner: combiner(fold, dtype), value: Node::blank(w, dtype) };
    let nodes: Vec<Node> = folds.iter().zip(operands.kernel.outputs()).map(node).collect();
    let [count, row_length, skipped, leaves, leaf_levels, team_levels] =
        [Word::Count, Word::RowLength, Word::Skipped, Word::Leaves, Word::LeafLevels, Word::TeamLevels]
            .map(|word| w.word(word, Ty::I32));
    let (thread, group) = (w.id(Id::Thread), w.id(Id::Group));
    let number = w.mul_add(group, int(operands.layout.group), thread);
    let (quotient, remainder) = w.divide(number, 0);
    let (mut real, full) = (w.op(Op::Below, number, count), w.op(Op::Shl, int(1), leaf_levels));
    let (row, run) = match neighbours {
        Neighbours::Team => (quotient, remainder),
        Neighbours::Rows => (remainder, quotient),
        Neighbours::Lines => {
            let length = w.word(Word::Extent(operands.layout.rank - 1), Ty::I32);
            let before = w.op(Op::Mul, remainder, length);
            let start = w.op(Op::Sub, before, skipped);
            let (end, start) = (w.op(Op::Add, start, length), w.op(Op::Max, start, int(0)));
            let past = w.op(Op::Add, start, full);
            let past = w.op(Op::Sub, past, int(1));
            let earliest = w.op(Op::Shr, past, leaf_levels);
            let run = w.op(Op::Add, earliest, quotient);
            let first = w.op(Op::Shl, run, leaf_levels);
            let starts_here = w.op(Op::Lt, first, end);
            real = w.op(Op::And, real, starts_here);
            (w.copy(int(0)), run)
        }
    };
    let first = w.op(Op::Shl, run, leaf_levels);
    // The leaves from this thread's first to the end of the row: none, or fewer, if it has no work.
    let left = w.op(Op::Sub, leaves, first);
    let left = w.compute(Op::Select, Ty::I32, &[real, left, int(0)]);

    let row_start = w.op(Op::Mul, row, row_length);
    let (start, own) = (w.op(Op::Add, row_start, skipped), w.op(Op::Min, left, full));
    let start = w.op(Op::Add, start, first);
    fold_run(w, operands, &nodes, start, own);

    let team = w.op(Op::Shl, int(1), team_levels);
    // Four outputs at a time need 16 KiB of local memory, and every device has 32.
    let share = |nodes| fold_teams(w, nodes, operands.layout.group, [thread, team, left, leaf_levels]);
    let local_bytes = nodes.chunks(4).filter(|_| neighbours == Neighbours::Team).map(share).max().unwrap_or(0);
    let mask = w.op(Op::Sub, team, int(1));
    let member = w.op(Op::And, thread, mask);
    let (leads, works) = (w.op(Op::Eq, member, int(0)), w.op(Op::Lt, int(0), left));
    let stores = w.op(Op::And, leads, works);
    w.when(stores, |w| {
        let (point, part) = (operands.point(w, row_start), w.op(Op::Shr, run, team_levels));
        let stride = w.word(Word::PartStride, Ty::I32);
        let part = w.op(Op::Mul, part, stride);
        let part = w.widen(part);
        for (output, node) in nodes.iter().enumerate() {
            let offset = w.op(Op::Mul, part, long(node.dtype.size()));
            operands.store(w, output, &point, offset, std::slice::from_ref(&node.value));
        }
    });
    local_bytes
}

/// Folds the `count` points from `start`, a batch at a time. Finished subtrees wait for their right siblings,
/// one to a level, like the digits of a binary counter; the last batch gathers all that still wait.
fn fold_run(w: &mut Writer, operands: &Operands, nodes: &[Node], start: Val, count: Val) {
    let level = |_| nodes.iter().map(|node| Node::blank(w, node.dtype)).collect();
    let waiting: Vec<Vec<Vals>> = (0..LEAF_LEVELS).map(level).collect();
    let (batch, leaf, end) = (operands.layout.batch, w.copy(int(0)), w.op(Op::Add, start, count));
    let points = batch.points() as u32;
    w.repeat(|w| {
        w.go_on_if(leaf, Op::Lt, count);
        let first = w.op(Op::Add, start, leaf);
        let mut runs = Runs::new(w, operands, first, int(batch.width), Some(end));
        let outputs = body::outputs_of(w, operands.kernel, batch.points(), |w, input| runs.load(w, input));
        let real =
            |point: u32| runs.runs[(point / batch.width) as usize].1.filter(|_| point.is_multiple_of(batch.width));
        for (node, values) in nodes.iter().zip(outputs) {
            let root = node.root(w, &values.into_iter().zip((0..points).map(real)).collect::<Vec<_>>());
            assign(w, &node.value, &root);
        }
        let next = w.op(Op::Add, leaf, int(points));
        let last = w.op(Op::Le, count, next);
        for (level, waiting) in waiting.iter().enumerate() {
            let digit = w.op(Op::And, leaf, int(points << level));
            let is_right = w.op(Op::Ne, digit, int(0));
            w.when(is_right, |w| {
                nodes.iter().zip(waiting).for_each(|(node, slot)| node.combine(w, slot, &node.value));
                w.push(Step::Else);
                nodes.iter().zip(waiting).for_each(|(node, slot)| assign(w, slot, &node.value));
            });
            let climbs = w.op(Op::Or, is_right, last);
            w.push(Step::If(climbs));
        }
        waiting.iter().for_each(|_| w.push(Step::EndIf));
        w.set(leaf, next);
    });
}

/// Folds the values of each team into its first thread's, through local memory, and gives how much it uses.
///
/// The levels are written out, since PoCL 3 miscompiles a barrier in a loop that is left from its middle.
fn fold_teams(w: &mut Writer, nodes: &[Node], group: u32, [thread, team, left, leaf_levels]: [Val; 4]) -> usize {
    let place = |w: &mut Writer, index: usize, distance: u32| {
        let size = nodes[index].dtype.size() as u32;
        Place::Local(w.mul_add(thread, int(size), int(index as u32 * 16 * group + distance * size)))
    };
    let publish = |w: &mut Writer| {
        for (index, node) in nodes.iter().enumerate() {
            let own = place(w, index, 0);
            w.store(own, node.dtype, node.value.clone());
        }
    };
    publish(w);
    for distance in (0..group.ilog2()).map(|level| 1 << level) {
        w.push(Step::Barrier);
        let (low, reach) = (w.op(Op::And, thread, int(2 * distance - 1)), w.op(Op::Shl, int(distance), leaf_levels));
        let (is_left, in_team) = (w.op(Op::Eq, low, int(0)), w.op(Op::Below, int(distance), team));
        let (is_parent, has_sibling) = (w.op(Op::And, is_left, in_team), w.op(Op::Lt, reach, left));
        let combines = w.op(Op::And, is_parent, has_sibling);
        w.when(combines, |w| {
            for (index, node) in nodes.iter().enumerate() {
                let sibling = place(w, index, distance);
                let sibling = w.load(sibling, node.dtype, 1);
                node.combine(w, &node.value, &sibling);
            }
            publish(w);
        });
    }
    w.push(Step::Barrier);
    nodes.len() * 16 * group as usize
}
