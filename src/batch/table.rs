//! The tables of a pass, as code for the CPU takes them.

use smallvec::SmallVec;

use crate::run::{Pass, PassTable};

/// Where a table is. Machine code reads these fields.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct HostTable {
    /// The exposed address of its first element.
    pub first: usize,
    /// The offset of its last element, and the greatest offset of 32 bits that is not past that.
    pub last: u64,
    pub narrow_last: u32,
}

impl HostTable {
    /// The table of so many elements, at least one, from the address `first` on.
    pub fn new(first: usize, count: usize) -> HostTable {
        let last = count as u64 - 1;
        HostTable { first, last, narrow_last: last.try_into().unwrap_or(u32::MAX) }
    }

    /// Those of a pass whose arrays are on the host.
    #[inline]
    pub fn all_of(pass: &Pass) -> SmallVec<[HostTable; 2]> {
        let (mut tables, starts) = (SmallVec::new(), pass.starts());
        for &PassTable { array, origin, count, .. } in &pass.layout().tables {
            tables.push(HostTable::new(starts[array].position.wrapping_add(origin) as usize, count));
        }
        tables
    }
}
