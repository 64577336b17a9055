//! Appends statements to a procedure.

use foldhash::HashMap;
use pointfuse_dyn::ir::{Op, Routine, Ty};

use super::layout::{DETAIL, OwnBuffer, RAISED, Word, own_buffers};
use super::{Atomic, Id, Location, Procedure, Statement, Term, Terms};
use crate::DType;

pub(super) const fn int(value: u32) -> Term {
    Term::Const(Ty::I32, value as u64)
}

pub(super) const fn long(value: usize) -> Term {
    Term::Const(Ty::I64, value as u64)
}

pub(super) struct Writer<'a> {
    procedure: Procedure,
    routines: &'a [&'static Routine],
    words: HashMap<Word, usize>,
    /// The number of each of the kernel's own buffers.
    own: HashMap<OwnBuffer, u8>,
    /// Reads of words, which go before all other statements so that they are plainly the same everywhere.
    preamble: Vec<Statement>,
    read: HashMap<usize, Term>,
    /// In a kernel that can raise: one more than the number of the first fault that this thread has raised, 0 if there
    /// is none, and -1 once it is [silenced](Self::silence_unless).
    fault: Option<Term>,
    /// The detail of that fault, if the kernel's faults have any.
    detail: Option<Term>,
    /// In a guarded kernel: the steps that the outermost open loop, and those inside it, may still take.
    pub steps_left: Option<Term>,
}

impl<'a> Writer<'a> {
    /// For a kernel that takes these words, and whose operands lie in so many buffers.
    pub fn new(routines: &'a [&'static Routine], words: &[Word], buffers: usize) -> Self {
        let own = own_buffers(words).zip(buffers as u8..).collect();
        let words = words.iter().copied().zip(0..).collect();
        let (procedure, preamble, read) = Default::default();
        Writer { procedure, routines, words, own, preamble, read, fault: None, detail: None, steps_left: None }
    }

    /// Lets the kernel [`raise`](Self::raise).
    pub fn track_faults(&mut self, is_guarded: bool, has_details: bool) {
        self.steps_left = is_guarded.then(|| self.var(Ty::I64));
        self.fault = Some(self.zero(Ty::I32));
        self.detail = has_details.then(|| self.zero(Ty::I64));
    }

    pub fn finish(mut self) -> Procedure {
        if let Some(fault) = self.fault {
            let has_raised = self.op(Op::Lt, int(0), fault);
            self.when(has_raised, |w| w.tell_host(fault));
        }
        self.procedure.statements.splice(..0, self.preamble);
        self.procedure
    }

    /// Writes a thread's fault to the status. Any thread's will do, but a detail must come from the same one.
    fn tell_host(&mut self, fault: Term) {
        let is_first = self.detail.map(|_| {
            let reports = self.locate(OwnBuffer::Reports, long(0));
            let earlier = self.draw(reports);
            self.op(Op::Eq, earlier, int(0))
        });
        self.when_some(is_first, |w| {
            for (offset, value) in [(DETAIL, w.detail), (RAISED, Some(fault))] {
                let Some(value) = value else { continue };
                let place = w.locate(OwnBuffer::Status, long(offset));
                w.store(place, value.ty().dtype(), [value]);
            }
        });
    }

    pub fn push(&mut self, step: Statement) {
        self.procedure.statements.push(step);
    }

    /// A variable with no value yet.
    pub fn var(&mut self, ty: Ty) -> Term {
        let count = &mut self.procedure.variables[ty as usize];
        *count += 1;
        Term::Var(ty, *count - 1)
    }

    /// A new variable that starts at `value`.
    pub fn copy(&mut self, value: Term) -> Term {
        let var = self.var(value.ty());
        self.set(var, value);
        var
    }

    /// A new variable that starts at zero, or false.
    pub fn zero(&mut self, ty: Ty) -> Term {
        if ty == Ty::Bool { self.truth(false) } else { self.copy(Term::Const(ty, 0)) }
    }

    pub fn set(&mut self, var: Term, value: Term) {
        self.push(Statement::Copy(var, value));
    }

    pub fn truth(&mut self, value: bool) -> Term {
        self.op(Op::Ne, int(value.into()), int(0))
    }

    pub fn compute(&mut self, op: Op, ty: Ty, args: &[Term]) -> Term {
        let var = self.var(ty);
        self.push(Statement::Compute(var, op, args.iter().copied().collect()));
        var
    }

    /// A primitive of two operands.
    pub fn op(&mut self, op: Op, a: Term, b: Term) -> Term {
        match (op, b) {
            (Op::Add, Term::Const(ty, 0)) | (Op::Mul, Term::Const(ty, 1)) if ty.is_int() => a,
            (Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Below, _) => self.compute(op, Ty::Bool, &[a, b]),
            _ => self.compute(op, a.ty(), &[a, b]),
        }
    }

    /// `then` where `condition` holds, and `otherwise` elsewhere. They are numbers.
    pub fn select(&mut self, condition: Term, then: Term, otherwise: Term) -> Term {
        self.compute(Op::Select, then.ty(), &[condition, then, otherwise])
    }

    /// `a * b + c` on integers.
    pub fn mul_add(&mut self, a: Term, b: Term, c: Term) -> Term {
        let product = self.op(Op::Mul, a, b);
        self.op(Op::Add, product, c)
    }

    /// Applies a primitive of two operands to a variable in place.
    pub fn update(&mut self, var: Term, op: Op, operand: Term) {
        self.push(Statement::Compute(var, op, [var, operand].into_iter().collect()));
    }

    pub fn widen(&mut self, value: Term) -> Term {
        self.compute(Op::Widen, Ty::I64, &[value])
    }

    /// A signed integer, or its low bits, in the type `ty`.
    fn integer(&mut self, value: Term, ty: Ty) -> Term {
        if value.ty() == ty { value } else { self.compute(Op::Convert, ty, &[value]) }
    }

    pub fn id(&mut self, id: Id) -> Term {
        let var = self.var(Ty::I32);
        self.push(Statement::Id(var, id));
        var
    }

    /// A word of the launch, which must always be asked for as the same type.
    pub fn word(&mut self, word: Word, ty: Ty) -> Term {
        if ty == Ty::Bool {
            let number = self.word(word, Ty::I32);
            return self.op(Op::Ne, number, int(0));
        }
        let index = self.words[&word];
        let Some(&buffer) = self.own.get(&OwnBuffer::Words) else { return self.argument(index, ty) };
        let table = self.argument(0, Ty::I64);
        let position = self.op(Op::Add, table, long(8 * index));
        self.load(Location::Global(buffer, position), ty.dtype(), 1)[0]
    }

    /// The byte at `offset` in one of the kernel's own buffers.
    pub fn locate(&mut self, own: OwnBuffer, offset: Term) -> Location {
        let start = self.word(Word::Start(own), Ty::I64);
        Location::Global(self.own[&own.holder()], self.op(Op::Add, start, offset))
    }

    fn argument(&mut self, index: usize, ty: Ty) -> Term {
        if let Some(&var) = self.read.get(&index) {
            return var;
        }
        let var = self.var(ty);
        self.preamble.push(Statement::Word(var, index));
        self.read.insert(index, var);
        var
    }

    /// The quotient and remainder of an `I32` below 2^31 by the [extent](Word::Extent) of `axis`.
    pub fn divide(&mut self, number: Term, axis: usize) -> (Term, Term) {
        let (wide, multiplier) = (self.widen(number), self.word(Word::Multiplier(axis), Ty::I64));
        let product = self.op(Op::MulWide, wide, multiplier);
        let high = self.op(Op::Shr, product, long(31));
        let (high, shift) = (self.compute(Op::Convert, Ty::I32, &[high]), self.word(Word::Shift(axis), Ty::I32));
        let (quotient, extent) = (self.op(Op::Shr, high, shift), self.word(Word::Extent(axis), Ty::I32));
        let whole = self.op(Op::Mul, quotient, extent);
        (quotient, self.op(Op::Sub, number, whole))
    }

    /// The lanes of `count` neighbouring elements, with two for each complex one.
    pub fn load(&mut self, place: Location, dtype: DType, count: usize) -> Terms {
        let stored = stored(dtype);
        let vars: Terms = (0..count * dtype.size() / stored.size()).map(|_| self.var(Ty::of(stored))).collect();
        self.push(Statement::Load(vars.clone(), stored, place));
        vars.into_iter().map(|var| if dtype == DType::Bool { self.op(Op::Ne, var, int(0)) } else { var }).collect()
    }

    /// The same, with the lanes of each element apart.
    pub fn load_elements(&mut self, place: Location, dtype: DType, count: usize) -> Vec<Terms> {
        self.load(place, dtype, count).chunks(dtype.parts()).map(|parts| parts.iter().copied().collect()).collect()
    }

    pub fn store(&mut self, place: Location, dtype: DType, lanes: impl IntoIterator<Item = Term>) {
        let mut number = |lane: Term| match lane.ty() {
            Ty::Bool => self.select(lane, int(1), int(0)),
            _ => lane,
        };
        let numbers = lanes.into_iter().map(&mut number).collect();
        self.push(Statement::Store(place, stored(dtype), numbers));
    }

    /// The number, or its imaginary part, that a table has at any offset.
    pub fn gather(&mut self, table: usize, dtype: DType, imaginary: bool, offset: Term) -> Term {
        let mut last = self.word(Word::LastOffset(table), Ty::I64);
        if offset.ty() == Ty::I32 {
            let narrow_last = self.op(Op::Min, last, long(u32::MAX as usize));
            last = self.compute(Op::Convert, Ty::I32, &[narrow_last]);
        }
        let is_within = self.op(Op::Below, offset, last);
        let offset = self.select(is_within, offset, last);
        let offset = if offset.ty() == Ty::I32 { self.widen(offset) } else { offset };
        let bytes = self.mul_add(offset, long(dtype.size()), long(usize::from(imaginary) * dtype.part().size()));
        let place = self.locate(OwnBuffer::Table(table), bytes);
        self.load(place, dtype.part(), 1)[0]
    }

    /// Atomically increments an `I32`, and gives its value before.
    pub fn draw(&mut self, counter: Location) -> Term {
        let before = self.var(Ty::I32);
        self.push(Statement::Draw(before, counter));
        before
    }

    /// Atomically combines an unsigned integer with the one at `place`, and gives the value before.
    pub fn atomic(&mut self, how: Atomic, place: Location, operand: Term) -> Term {
        let before = self.var(operand.ty());
        self.push(Statement::Atomic(before, how, place, operand));
        before
    }

    pub fn call(&mut self, results: Vec<Term>, routine: &Routine, args: Terms) {
        let number = self.routines.iter().position(|&known| known == routine).expect("the kernel lists its routines");
        self.push(Statement::Call(results, number, args));
    }

    /// Writes statements that run only where `condition` is true.
    pub fn when<T>(&mut self, condition: Term, then: impl FnOnce(&mut Self) -> T) -> T {
        self.push(Statement::If(condition));
        let result = then(self);
        self.push(Statement::EndIf);
        result
    }

    /// The same, or everywhere if there is no condition.
    pub fn when_some<T>(&mut self, condition: Option<Term>, then: impl FnOnce(&mut Self) -> T) -> T {
        match condition {
            Some(condition) => self.when(condition, then),
            None => then(self),
        }
    }

    /// Writes statements that only the first thread of each group runs.
    pub fn in_first_thread(&mut self, then: impl FnOnce(&mut Self)) {
        let thread = self.id(Id::Thread);
        let is_first = self.op(Op::Eq, thread, int(0));
        self.when(is_first, then);
    }

    /// Writes statements that repeat until a [`Statement::While`] among them fails.
    pub fn repeat<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        self.push(Statement::Loop);
        let result = body(self);
        self.push(Statement::EndLoop);
        result
    }

    /// Whether this thread has raised nothing so far, if the kernel can raise.
    pub fn is_faultless(&mut self) -> Option<Term> {
        self.fault.map(|fault| self.op(Op::Eq, fault, int(0)))
    }

    /// Raises a fault where `condition` is true. A thread keeps its first, since any later one may come of wrong values.
    pub fn raise(&mut self, condition: Term, number: Term, detail: Option<Term>) {
        let fault = self.fault.expect("a kernel that raises tracks its faults");
        let is_first = self.op(Op::Eq, fault, int(0));
        let raises = self.op(Op::And, condition, is_first);
        let number = self.integer(number, Ty::I32);
        let mut updates = vec![(fault, self.op(Op::Add, number, int(1)))];
        updates.extend(self.detail.zip(detail).map(|(kept, detail)| (kept, self.integer(detail, Ty::I64))));
        for (variable, value) in updates {
            let updated = self.select(raises, value, variable);
            self.set(variable, updated);
        }
    }

    /// Whether this thread has no fault to tell the host, if the kernel can raise.
    pub fn has_nothing_to_tell(&mut self) -> Option<Term> {
        self.fault.map(|fault| self.op(Op::Le, fault, int(0)))
    }

    /// Unless `condition` holds, the thread's values mean nothing from here on: it raises no more, and stores nothing.
    pub fn silence_unless(&mut self, condition: Term) {
        let Some((fault, is_faultless)) = self.fault.zip(self.is_faultless()) else { return };
        let otherwise = self.select(is_faultless, int(u32::MAX), fault);
        let updated = self.select(condition, fault, otherwise);
        self.set(fault, updated);
    }

    /// Whether both conditions hold. One that is absent always does.
    pub fn both(&mut self, a: Option<Term>, b: Option<Term>) -> Option<Term> {
        a.into_iter().chain(b).reduce(|a, b| self.op(Op::And, a, b))
    }

    /// Leaves the innermost loop unless a comparison holds.
    pub fn go_on_if(&mut self, a: Term, comparison: Op, b: Term) {
        let holds = self.op(comparison, a, b);
        self.push(Statement::While(holds));
    }
}

/// The type of the numbers that an element is stored as.
fn stored(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::U8 } else { dtype.part() }
}
