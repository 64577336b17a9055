//! The schedule of a pass of [tallies](Tally).
//!
//! Atomic updates of global memory are slow where many threads meet. So each group of threads keeps a *cache* of each
//! table in its local memory, and adds that to the table at the end. A cache has a *line* for each slot, if there is
//! room. If not, a slot can use only the line that its low bits name, and each line has a *tag*: the first slot to come
//! takes the line, and the others go to the table itself. Slots that are common tend to come first.
//!
//! Sums in local memory are made of 32-bit *digits*, since that is all that GPUs add there in one step. An entry of
//! the cache is a signed number, so a sum that stays near zero never carries into the table.

use pointfuse_dyn::ir::{Op, Ty};
use pointfuse_dyn::plan::Tally;

use super::layout::{Batch, Cache, OwnBuffer, Word};
use super::operands::Operands;
use super::schedule::BatchElements;
use super::translate::{self, Elements};
use super::writer::{Writer, int, long};
use super::{Atomic, Id, Location, Statement, Term};
use crate::DType;

/// An amount or an entry: one `I64`, or two with the low one first.
type Amount = Vec<Term>;

/// One tally's table and cache.
struct Target {
    cache: Cache,
    /// The number of its table.
    table: usize,
    /// Where its cache starts in local memory: first each digit of all the entries, and then the tags.
    start: u32,
}

/// The groups stay resident, and take turns at the points. Gives the bytes of local memory that it uses.
pub(super) fn tally(w: &mut Writer, operands: &Operands, first_table: usize, caches: &[Cache]) -> usize {
    let mut local_bytes = 0;
    let target = |(&cache, table): (&Cache, usize)| {
        let start = local_bytes;
        local_bytes += cache.bytes() as u32;
        Target { cache, table, start }
    };
    let targets: Vec<Target> = caches.iter().zip(first_table..).map(target).collect();
    let (size, batch @ Batch { width, rounds }) = (operands.layout.group, operands.layout.batch);
    share(w, size, local_bytes / 4, |w, word| {
        let place = Location::Local(w.op(Op::Mul, word, int(4)));
        w.store(place, DType::U32, [int(0)]);
    });
    w.push(Statement::Barrier);

    let (thread, group, groups) = (w.id(Id::Thread), w.id(Id::Group), w.id(Id::Groups));
    let (count, run) = (w.word(Word::Count, Ty::I32), w.mul_add(group, int(size * rounds), thread));
    let (first, turn) = (w.op(Op::Mul, run, int(width)), w.op(Op::Mul, groups, int(size * rounds * width)));
    let first = w.copy(first);
    w.repeat(|w| {
        w.go_on_if(first, Op::Below, count);
        let mut elements = BatchElements::new(w, operands, first, int(size * width), Some(count));
        let outputs = translate::outputs_of(w, operands.kernel, batch.points(), |w, input| elements.load(w, input));
        for point in 0..batch.points() {
            w.when_some(elements.runs[point / width as usize].is_real, |w| {
                let mut outputs = outputs.iter().map(|output| &output[point]);
                for target in &targets {
                    let mut own = outputs.by_ref().take(target.cache.tally.outputs());
                    let slot = own.next().expect("a tally has slots")[0];
                    let amount =
                        own.next().map_or_else(|| vec![long(1)], |lanes| amount_of(w, target.cache.tally, lanes));
                    target.add(w, thread, slot, &amount);
                }
            });
        }
        w.update(first, Op::Add, turn);
    });

    w.push(Statement::Barrier);
    targets.iter().filter(|target| target.cache.copies > 1).for_each(|target| target.join_copies(w, size));
    w.push(Statement::Barrier);
    targets.iter().for_each(|target| target.empty(w, size));
    local_bytes as usize
}

/// Has a group of this `size` do `work` for each number below `count`.
fn share(w: &mut Writer, size: u32, count: u32, work: impl FnOnce(&mut Writer, Term)) {
    if count > 0 {
        let thread = w.id(Id::Thread);
        let number = w.copy(thread);
        w.repeat(|w| {
            w.go_on_if(number, Op::Below, int(count));
            work(w, number);
            w.update(number, Op::Add, int(size));
        });
    }
}

/// The amount that a kernel gives in these lanes, with any digits joined.
fn amount_of(w: &mut Writer, tally: Tally, lanes: &[Term]) -> Amount {
    let bits = |&lane: &Term| match lane {
        Term::Const(_, bits) => Term::Const(Ty::I64, bits),
        Term::Var(Ty::F64, _) => w.compute(Op::Bitcast, Ty::I64, &[lane]),
        Term::Var(..) => lane,
    };
    let words: Amount = lanes.iter().map(bits).collect();
    let Tally::SplitAdd { bits } = tally else { return words };
    // What the low digit has above its own bits, such as its sign, joins the high one first.
    let carry = w.op(Op::Sar, words[0], long(bits.into()));
    let (low, high) = (w.op(Op::And, words[0], long((1 << bits) - 1)), w.op(Op::Add, words[1], carry));
    let shifted = w.op(Op::Shl, high, long(bits.into()));
    vec![w.op(Op::Or, low, shifted), w.op(Op::Sar, high, long(64 - usize::from(bits)))]
}

fn is_not_zero(w: &mut Writer, amount: &[Term]) -> Term {
    let any = amount[1..].iter().fold(amount[0], |any, &word| w.op(Op::Or, any, word));
    w.op(Op::Ne, any, long(0))
}

/// Adds the `parts` of a long integer, and a carry from below, to those at `place`. Gives the carry out of the last,
/// which takes that part in memory to be signed.
fn add_parts(
    w: &mut Writer,
    parts: &[Term],
    mut carry: Option<Term>,
    place: impl Fn(&mut Writer, usize) -> Location,
) -> Option<Term> {
    for (number, &part) in parts.iter().enumerate() {
        let [zero, one] = [0, 1].map(|bits| Term::Const(part.ty(), bits));
        let carried = carry.map(|carry| w.select(carry, one, zero));
        let addend = carried.map_or(part, |carried| w.op(Op::Add, part, carried));
        let (carries, is_needed) = (w.op(Op::Below, addend, part), w.op(Op::Ne, addend, zero));
        w.when(is_needed, |w| {
            let place = place(w, number);
            let before = w.atomic(Atomic::Add, place, addend);
            let after = w.op(Op::Add, before, addend);
            let wraps = w.op(if number + 1 == parts.len() { Op::Lt } else { Op::Below }, after, before);
            w.set(carries, wraps);
        });
        carry = Some(carries);
    }
    carry
}

/// Makes the `I64` at `place` at least `amount`. Most amounts are no larger, and a plain read shows that.
fn raise_to(w: &mut Writer, place: Location, amount: Term) {
    let seen = w.load(place, DType::U64, 1)[0];
    let is_larger = w.op(Op::Below, seen, amount);
    w.when(is_larger, |w| w.atomic(Atomic::Max, place, amount));
}

impl Target {
    fn add(&self, w: &mut Writer, thread: Term, slot: Term, amount: &[Term]) {
        let Cache { lines, copies, is_tagged, .. } = self.cache;
        let last = w.word(Word::LastOffset(self.table), Ty::I64);
        let last = w.compute(Op::Convert, Ty::I32, &[last]);
        let slots = w.op(Op::Add, last, int(1));
        let is_within = w.op(Op::Below, slot, slots);
        w.when(is_within, |w| match is_tagged {
            _ if lines == 0 => self.add_to_table(w, slot, amount),
            true => {
                let (line, own) = (w.op(Op::And, slot, int(lines - 1)), w.op(Op::Add, slot, int(1)));
                let place = self.tag(w, line);
                let tag = w.load(place, DType::U32, 1)[0];
                let is_free = w.op(Op::Eq, tag, int(0));
                w.when(is_free, |w| {
                    let before = w.atomic(Atomic::Claim, place, own);
                    let has_won = w.op(Op::Eq, before, int(0));
                    let winner = w.select(has_won, own, before);
                    w.set(tag, winner);
                });
                let is_own = w.op(Op::Eq, tag, own);
                w.when(is_own, |w| {
                    self.add_to_cache(w, line, slot, amount);
                    w.push(Statement::Else);
                    self.add_to_table(w, slot, amount);
                });
            }
            false => {
                let copy = w.op(Op::And, thread, int(copies - 1));
                let entry = w.mul_add(slot, int(copies), copy);
                self.add_to_cache(w, entry, slot, amount);
            }
        });
    }

    /// Combines an amount with an entry of the cache that stands for `slot`. What the entry cannot hold goes to the table.
    fn add_to_cache(&self, w: &mut Writer, entry: Term, slot: Term, amount: &[Term]) {
        match self.cache.tally {
            Tally::Max => {
                let place = self.maximum(w, entry);
                raise_to(w, place, amount[0]);
            }
            // A launch has too few points for a count to need a second digit.
            Tally::Count => {
                let (place, count) = (self.digit(w, entry, 0), w.compute(Op::Convert, Ty::I32, &[amount[0]]));
                w.atomic(Atomic::Add, place, count);
            }
            Tally::Add | Tally::WideAdd | Tally::SplitAdd { .. } => {
                let (cached, rest) = amount.split_at(self.cache.digits as usize / 2);
                let mut digits = Vec::new();
                for &word in cached {
                    let halves = [word, w.op(Op::Shr, word, long(32))];
                    digits.extend(halves.map(|half| w.compute(Op::Convert, Ty::I32, &[half])));
                }
                let carry = add_parts(w, &digits, None, |w, digit| self.digit(w, entry, digit as u32));
                add_parts(w, rest, carry, |w, _| self.in_table(w, slot, 1));
            }
        }
    }

    fn add_to_table(&self, w: &mut Writer, slot: Term, amount: &[Term]) {
        if self.cache.tally == Tally::Max {
            let place = self.in_table(w, slot, 0);
            raise_to(w, place, amount[0]);
        } else {
            add_parts(w, amount, None, |w, word| self.in_table(w, slot, word));
        }
    }

    /// What an entry of the cache holds.
    fn read(&self, w: &mut Writer, entry: Term) -> Amount {
        if self.cache.tally == Tally::Max {
            let place = self.maximum(w, entry);
            return w.load(place, DType::U64, 1).to_vec();
        }
        let mut amount = vec![long(0); self.cache.tally.dtype().size() / 8];
        for digit in 0..self.cache.digits {
            let place = self.digit(w, entry, digit);
            let value = w.load(place, DType::U32, 1)[0];
            let value = w.widen(value);
            let (value, word) = (w.op(Op::Shl, value, long(32 * (digit as usize % 2))), digit as usize / 2);
            amount[word] = w.op(Op::Or, value, amount[word]);
        }
        if let ([low, high], 2) = (&mut amount[..], self.cache.digits) {
            *high = w.op(Op::Sar, *low, long(63));
        }
        amount
    }

    /// Combines the copies of each line with the first.
    fn join_copies(&self, w: &mut Writer, size: u32) {
        let Cache { lines, copies, .. } = self.cache;
        share(w, size, lines * copies, |w, entry| {
            let (line, first) = (w.op(Op::Shr, entry, int(copies.ilog2())), w.op(Op::And, entry, int(!(copies - 1))));
            let is_copy = w.op(Op::Ne, entry, first);
            w.when(is_copy, |w| {
                let amount = self.read(w, entry);
                let is_used = is_not_zero(w, &amount);
                w.when(is_used, |w| self.add_to_cache(w, first, line, &amount));
            });
        });
    }

    /// Combines the cache with the table.
    fn empty(&self, w: &mut Writer, size: u32) {
        share(w, size, self.cache.lines, |w, line| {
            let entry = w.op(Op::Mul, line, int(self.cache.copies));
            let (amount, mut slot) = (self.read(w, entry), line);
            if self.cache.is_tagged {
                let place = self.tag(w, line);
                let tag = w.load(place, DType::U32, 1)[0];
                slot = w.op(Op::Sub, tag, int(1));
            }
            // A line that stands for no slot holds zeros.
            let is_used = is_not_zero(w, &amount);
            w.when(is_used, |w| self.add_to_table(w, slot, &amount));
        });
    }

    fn digit(&self, w: &mut Writer, entry: Term, digit: u32) -> Location {
        Location::Local(w.mul_add(entry, int(4), int(self.start + 4 * digit * self.cache.lines * self.cache.copies)))
    }

    fn maximum(&self, w: &mut Writer, entry: Term) -> Location {
        Location::Local(w.mul_add(entry, int(8), int(self.start)))
    }

    fn tag(&self, w: &mut Writer, line: Term) -> Location {
        self.digit(w, line, self.cache.digits)
    }

    /// One of the 64-bit words of an entry of the table.
    fn in_table(&self, w: &mut Writer, slot: Term, word: usize) -> Location {
        let slot = w.widen(slot);
        let offset = w.mul_add(slot, long(self.cache.tally.dtype().size()), long(8 * word));
        w.locate(OwnBuffer::Table(self.table), offset)
    }
}
