//! A kernel's constant tables, in one block of global memory.
//!
//! Constant memory would serve a GPU's threads one address at a time. In one block, look-ups with the
//! same index differ only by a constant offset.

use pointfuse_dyn::ir::Kernel;
use pointfuse_dyn::math::lane::{Table, Words};

#[derive(Debug, Default)]
pub(crate) struct Tables {
    /// The block, in which each table starts on a cache line.
    pub words: Vec<u64>,
    offsets: Vec<(&'static Table, usize)>,
}

impl Tables {
    pub fn of(kernel: &Kernel) -> Tables {
        let mut tables = Tables::default();
        for table in kernel.constant_tables() {
            let bytes: &[u8] = match table.words {
                Words::U32(words) => bytemuck::cast_slice(words),
                Words::U64(words) => bytemuck::cast_slice(words),
            };
            let offset = 8 * tables.words.len();
            tables.words.resize((offset + bytes.len()).next_multiple_of(128) / 8, 0);
            bytemuck::cast_slice_mut(&mut tables.words)[offset..offset + bytes.len()].copy_from_slice(bytes);
            tables.offsets.push((table, offset));
        }
        tables
    }

    /// Where one of them starts, in bytes.
    pub fn offset(&self, table: &Table) -> usize {
        self.offsets.iter().find(|(known, _)| *known == table).expect("the kernel lists its tables").1
    }
}
