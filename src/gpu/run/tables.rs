//! Puts the tables of a pass where all its launches can read them.

use super::memory::Memory;
use super::{ALIGNMENT, Address, Gpu};
use crate::array::{Space, Strided};
use crate::gpu::code::layout::MOST_TABLE_BUFFERS;
use crate::run::{Pass, PassLayout, PassTable};
use crate::{Result, View, ViewMut};

/// The tables of a pass on a device. A resident one is used where it is, and one of the host's is uploaded once.
pub(super) struct DeviceTables {
    /// Where each has its first element.
    pub starts: Vec<Address>,
    copies: Vec<Memory>,
    /// Each table where the pass has it.
    homes: Vec<Strided>,
}

impl DeviceTables {
    pub fn new(gpu: Gpu, pass: &Pass) -> Result<DeviceTables> {
        let placed = |table: &PassTable| table.operand().placed(pass.starts()).over(&[table.count]);
        let tables: Vec<Strided> = pass.layout().tables.iter().map(placed).collect();
        let (apart, together) = tables.split_at(tables.len().min(MOST_TABLE_BUFFERS - 1));
        let mut own = DeviceTables { starts: Vec::new(), copies: Vec::new(), homes: Vec::new() };
        apart.chunks(1).chain([together]).try_for_each(|tables| own.add_buffer(gpu, tables))?;
        Ok(DeviceTables { homes: tables, ..own })
    }

    /// Whether [`new`](Self::new) may read a resident table, in order to copy it.
    pub fn may_copy_resident(layout: &PassLayout) -> bool {
        layout.tables.len() > MOST_TABLE_BUFFERS
    }

    /// Copies a table that launches have changed to where the pass has it, unless they used it there.
    pub fn send_home(&self, gpu: Gpu, table: usize) -> Result<()> {
        let (home, Address { buffer, offset }) = (&self.homes[table], self.starts[table]);
        let copy = Strided { space: gpu.space(buffer), origin: offset, ..home.clone() };
        if (copy.space, copy.origin) == (home.space, home.origin) {
            return Ok(());
        }
        gpu.copy(View::wrap(copy), ViewMut::wrap(home.clone()))
    }

    /// Adds tables that must lie in one buffer of the device, and copies them to one if they do not.
    fn add_buffer(&mut self, gpu: Gpu, tables: &[Strided]) -> Result<()> {
        if tables.iter().all(|table| table.space != Space::Host && table.space == tables[0].space) {
            self.starts
                .extend(tables.iter().map(|table| Address { buffer: table.start().buffer, offset: table.origin }));
            return Ok(());
        }
        let bytes = |table: &Strided| (table.shape[0] * table.dtype.size()).next_multiple_of(ALIGNMENT);
        let memory = Memory::new(gpu.state, tables.iter().map(bytes).sum())?;
        let mut next = memory.address();
        self.copies.push(memory);
        for table in tables {
            let copy = Strided { space: gpu.space(next.buffer), origin: next.offset, ..table.clone() };
            gpu.copy(View::wrap(table.clone()), ViewMut::wrap(copy))?;
            self.starts.push(next);
            next = next.plus(bytes(table));
        }
        Ok(())
    }
}
