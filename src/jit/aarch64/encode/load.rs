//! Reads vectors of an array, and extends numbers that are narrower than lanes.

use arrayvec::ArrayVec;

use super::*;

impl Encoder<'_> {
    /// Writes the load that `insts` start with, and those after it that the same 16 bytes serve. Gives their count.
    pub(super) fn load(&mut self, insts: &[Allocated], array: u32, offset: i32, dtype: DType) -> usize {
        let doublings: &[[Opcode; 2]] = match dtype {
            DType::I8 => &[SXTL_8, SXTL_16],
            DType::U8 | DType::Bool => &[UXTL_8, UXTL_16],
            DType::I16 => &[SXTL_16],
            DType::U16 => &[UXTL_16],
            DType::F16 => &[FROM_HALF],
            _ => &[],
        };
        let bytes = 16 >> doublings.len();
        let follows = |&(inst, count): &(&Allocated, i32)| match inst.action {
            Action::Load { array: other, offset: start, dtype: kind } => {
                (other, start, kind) == (array, offset + count * bytes, dtype)
            }
            _ => false,
        };
        let loads = insts.iter().zip(0..16 / bytes).take_while(follows);
        let mut results: ArrayVec<u8, 4> = loads.map(|(inst, _)| vector(inst.result)).collect();
        results.truncate(1 << results.len().ilog2());
        let address = self.element(array, offset);
        self.asm.load(results[results.len() - 1], (bytes as usize * results.len()) as u8, address);
        self.spread(&results, doublings);
        results.len()
    }

    /// Spreads the numbers in the last of these vectors over them all, by instructions that each double their width.
    fn spread(&mut self, vectors: &[u8], doublings: &[[Opcode; 2]]) {
        let (Some((&[low, high], later)), Some(&last)) = (doublings.split_first(), vectors.last()) else { return };
        if vectors.len() < 1 << doublings.len() {
            self.asm.put(low, [last, last]);
            return self.spread(vectors, later);
        }
        let (first, second) = vectors.split_at(vectors.len() / 2);
        self.asm.put(low, [first[first.len() - 1], last]);
        self.asm.put(high, [last, last]);
        self.spread(first, later);
        self.spread(second, later);
    }
}
