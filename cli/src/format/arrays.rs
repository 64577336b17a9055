//! Writes results as a .npy file or a .npz archive.

use crc32fast::Hasher;

use super::zip::{self, Member};
use super::{Column, Format, npy, refuse_bf16};
use crate::buffer::row_major_view;
use crate::failure::{Result, fail, listed, quoted};
use crate::output::Output;
use crate::results::{Layout, Results};

/// Results that must be computed whole go straight into the file from this size on.
const MAPPED_BYTES: usize = 16 << 20;

/// One array's place in the file.
struct Slot {
    name: String,
    header: Vec<u8>,
    /// Where its record begins in an archive.
    record: u64,
    /// Where its .npy header begins.
    start: u64,
    /// Where its next element goes.
    next: u64,
    /// The checksum so far, which only an archive needs.
    crc: Option<Hasher>,
}

impl Slot {
    fn new(layout: &Layout, fortran: bool, archive: bool, record: u64) -> Slot {
        let mut shape = layout.shape.clone();
        if fortran {
            shape.reverse();
        }
        let (name, header) = (format!("{}.npy", layout.name), npy::header(layout.dtype, &shape, fortran));
        let mut slot = Slot { name, header, record, start: record, next: record, crc: archive.then(Hasher::new) };
        slot.start += if archive { slot.member().local_header().len() as u64 } else { 0 };
        slot.next = slot.start;
        slot
    }

    fn member(&self) -> Member<'_> {
        let crc = self.crc.clone().unwrap_or_default().finalize();
        Member { name: &self.name, offset: self.record, size: self.next - self.start, crc }
    }

    /// Takes note of the next bytes, and gives their position.
    fn advance(&mut self, bytes: &[u8]) -> u64 {
        self.crc.iter_mut().for_each(|crc| crc.update(bytes));
        self.next += bytes.len() as u64;
        self.next - bytes.len() as u64
    }
}

/// `fortran` says that the results have their axes reversed.
pub fn write(results: &mut Results, format: Format, fortran: bool, output: &mut Output) -> Result<()> {
    refuse_bf16(&results.layouts, "NumPy's files")?;
    let archive = format == Format::Npz;
    let names: Vec<&str> = results.layouts.iter().map(|layout| layout.name.as_str()).collect();
    if names.len() > 1 && !archive {
        fail!(Call, "a .npy file holds one array, and the results are {}: write a .npz or .csv file", listed(&names));
    }
    if let Some(name) = names.iter().find(|name| archive && (name.len() > 250 || name.contains(['/', '\\', '\0']))) {
        fail!(Call, "{} cannot be the name of a file in a .npz archive", quoted(name));
    }
    let (mut slots, mut end) = (Vec::new(), 0_u64);
    for layout in &results.layouts {
        let slot = Slot::new(layout, fortran, archive, end);
        let Some(next) =
            (slot.start + slot.header.len() as u64).checked_add(layout.bytes() as u64).filter(|&end| end < 1 << 62)
        else {
            fail!(Job, "the results are too large for any file");
        };
        end = next;
        slots.push(slot);
    }
    if archive {
        // The members are written side by side, and each one's checksum goes in front of it.
        output.allow_any_order()?;
    }
    output.reserve(end)?;
    for slot in &mut slots {
        output.put_at(slot.advance(&slot.header.clone()), &slot.header)?;
    }
    let is_mapped = !results.comes_in_pieces() && results.bytes() >= MAPPED_BYTES && !results.reads_rasters();
    if is_mapped && output.regular_file().is_some() {
        output.fill_mapped(|file| compute_in_place(results, &mut slots, file))?;
    } else {
        let mut put = |columns: &[Column], _: &[u8]| {
            slots
                .iter_mut()
                .zip(columns)
                .try_for_each(|(slot, column)| output.put_at(slot.advance(column.bytes), column.bytes))
        };
        match results.comes_in_pieces() {
            true => results.stream(None, put)?,
            false => put(&results.hold()?, &[])?,
        }
    }
    if archive {
        let members: Vec<Member> = slots.iter().map(Slot::member).collect();
        members.iter().try_for_each(|member| output.put_at(member.offset, &member.local_header()))?;
        output.put_at(end, &zip::directory(&members, end))?;
    }
    Ok(())
}

/// Computes the results where they belong in the mapped file.
fn compute_in_place(results: &Results, slots: &mut [Slot], file: &mut [u8]) -> Result<()> {
    let (mut rest, mut passed, mut parts) = (file, 0, Vec::new());
    for (slot, layout) in slots.iter().zip(&results.layouts) {
        let part;
        (part, rest) = rest[slot.next as usize - passed..].split_at_mut(layout.bytes());
        passed = slot.next as usize + part.len();
        parts.push(part);
    }
    let views =
        parts.iter_mut().zip(&results.layouts).map(|(part, layout)| row_major_view(part, layout.dtype, &layout.shape));
    results.compute_into(None, views.collect::<Result<_>>()?)?;
    for (slot, part) in slots.iter_mut().zip(parts) {
        slot.advance(part);
    }
    Ok(())
}
