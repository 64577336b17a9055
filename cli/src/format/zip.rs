//! The records of an uncompressed ZIP64 archive. Sizes are known beforehand, so every member has its
//! place from the start and all can be written at once.

/// One file of an archive.
pub struct Member<'a> {
    pub name: &'a str,
    /// Where its local header is.
    pub offset: u64,
    pub size: u64,
    pub crc: u32,
}

/// The version of the format that brought 64-bit sizes.
const VERSION: u64 = 45;
/// Says that a number is in the ZIP64 record instead.
const ELSEWHERE: u64 = u64::MAX;

/// Little-endian numbers, each with its size in bytes.
fn record(fields: &[(usize, u64)]) -> Vec<u8> {
    fields.iter().flat_map(|&(size, value)| value.to_le_bytes().into_iter().take(size)).collect()
}

impl Member<'_> {
    /// The fields that both of its headers have, and the extra field that holds these 64-bit numbers.
    fn describe(&self, numbers: &[u64]) -> [Vec<u8>; 2] {
        const UTF8_NAME: u64 = 1 << 11;
        const JANUARY_1980: u64 = 0x21;
        let mut extra = record(&[(2, 1), (2, 8 * numbers.len() as u64)]);
        extra.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
        let kind = [(2, VERSION), (2, UTF8_NAME), (2, 0), (2, 0), (2, JANUARY_1980)];
        let sizes = [(4, self.crc.into()), (8, ELSEWHERE), (2, self.name.len() as u64), (2, extra.len() as u64)];
        [[record(&kind), record(&sizes)].concat(), extra]
    }

    /// What comes just before its contents.
    pub fn local_header(&self) -> Vec<u8> {
        let [fields, extra] = self.describe(&[self.size, self.size]);
        [b"PK\x03\x04", &fields[..], self.name.as_bytes(), &extra].concat()
    }

    fn directory_entry(&self) -> Vec<u8> {
        let [fields, extra] = self.describe(&[self.size, self.size, self.offset]);
        // No comment, the first disk and no attributes; then the offset.
        let more = record(&[(2, 0), (2, 0), (2, 0), (4, 0), (4, ELSEWHERE)]);
        [b"PK\x01\x02", &record(&[(2, VERSION)])[..], &fields, &more, self.name.as_bytes(), &extra].concat()
    }
}

/// The end of an archive, which begins at `offset`, after the last member.
pub fn directory(members: &[Member], offset: u64) -> Vec<u8> {
    let entries: Vec<u8> = members.iter().flat_map(Member::directory_entry).collect();
    let (count, size) = (members.len() as u64, entries.len() as u64);
    let end = record(&[(8, 44), (2, VERSION), (2, VERSION), (8, 0), (8, count), (8, count), (8, size), (8, offset)]);
    let locator = record(&[(4, 0), (8, offset + size), (4, 1)]);
    let (count, size, offset) = (count.min(0xffff), size.min(0xffff_ffff), offset.min(0xffff_ffff));
    let classic_end = record(&[(4, 0), (2, count), (2, count), (4, size), (4, offset), (2, 0)]);
    [&entries[..], b"PK\x06\x06", &end, b"PK\x06\x07", &locator, b"PK\x05\x06", &classic_end].concat()
}
