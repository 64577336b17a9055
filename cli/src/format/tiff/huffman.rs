//! A Deflate encoder (RFC 1950 and 1951) that looks for no repeats, other than runs of zeros.
//!
//! What a predictor leaves of measured data is noise, in which a search for repeats finds none and takes nine tenths of
//! the time. Its bytes are far from equally likely, though, so a Huffman code does as well as the whole of Deflate.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The symbols are the bytes, then the end of the block, then the lengths of repeats.
const END: usize = 256;
const SYMBOLS: usize = 286;
/// Four codes of this length, and the 7 bits that may be waiting, fit a word.
const LONGEST_CODE: u8 = 14;
const LONGEST_REPEAT: usize = 258;
const SHORTEST_REPEAT: usize = 3;
/// Zeros are looked for in groups of so many bytes.
const GROUP: usize = 16;
/// At most so many bytes come before the first symbol and after the last.
const FRAME_BYTES: usize = 168;

/// Some data, with the code that suits it.
pub struct Coded<'a> {
    data: &'a [u8],
    segments: Vec<Segment<'a>>,
    lengths: [u8; SYMBOLS],
    /// The bits of all its symbols.
    bits: usize,
}

/// Bytes that are coded one by one, and then so many more zeros. If there are any, the last of the bytes is one too.
struct Segment<'a> {
    literals: &'a [u8],
    zeros: usize,
}

/// A repeat of the byte before: its symbol, and the value and the number of the bits that follow the symbol.
struct Repeat {
    symbol: usize,
    extra: u64,
    extra_bits: u32,
}

fn segments(data: &[u8]) -> Vec<Segment<'_>> {
    let (groups, mut segments, mut start) = (data.as_chunks::<GROUP>().0, Vec::new(), 0);
    let is_zero = |group: &[u8; GROUP]| *group == [0; GROUP];
    while let Some(first) = groups[start..].iter().position(is_zero).map(|skipped| start + skipped) {
        let count = groups[first..].iter().take_while(|group| is_zero(group)).count();
        segments.push(Segment { literals: &data[start * GROUP..=first * GROUP], zeros: count * GROUP - 1 });
        start = first + count;
    }
    segments.push(Segment { literals: &data[start * GROUP..], zeros: 0 });
    segments
}

/// The repeats that make so many bytes.
fn repeats(mut left: usize) -> impl Iterator<Item = Repeat> {
    std::iter::from_fn(move || {
        let length = match left {
            0 => return None,
            1..=LONGEST_REPEAT => left,
            _ => LONGEST_REPEAT.min(left - SHORTEST_REPEAT),
        };
        left -= length;
        if length == LONGEST_REPEAT {
            return Some(Repeat { symbol: SYMBOLS - 1, extra: 0, extra_bits: 0 });
        }
        // Each doubling of the length has four symbols.
        let beyond = length - SHORTEST_REPEAT;
        let extra_bits = (beyond | 4).ilog2() - 2;
        let symbol = END + 1 + 4 * extra_bits as usize + (beyond >> extra_bits);
        Some(Repeat { symbol, extra: beyond as u64 % (1 << extra_bits), extra_bits })
    })
}

/// The length of each symbol's Huffman code. At least two symbols occur.
fn code_lengths(mut counts: [usize; SYMBOLS]) -> [u8; SYMBOLS] {
    loop {
        // The symbols are the first nodes of the tree, and each parent comes after its children.
        let leaves = counts.iter().enumerate().filter(|(_, count)| **count > 0);
        let mut roots: BinaryHeap<_> = leaves.map(|(symbol, &count)| Reverse((count, symbol))).collect();
        let mut children = Vec::new();
        while let (Some(Reverse(a)), Some(Reverse(b))) = (roots.pop(), roots.pop()) {
            roots.push(Reverse((a.0 + b.0, SYMBOLS + children.len())));
            children.push([a.1, b.1]);
        }
        let mut depths = [0; 2 * SYMBOLS];
        for (parent, pair) in children.iter().enumerate().rev() {
            pair.iter().for_each(|&child| depths[child] = depths[SYMBOLS + parent] + 1);
        }
        if depths.iter().all(|&depth| depth <= LONGEST_CODE) {
            return std::array::from_fn(|symbol| depths[symbol]);
        }
        // The rarest symbols are made to seem commoner, until the tree is shallow enough.
        let rarest = counts.iter().copied().filter(|&count| count > 0).min().unwrap_or(0);
        let least = (2 * rarest).max(counts.iter().sum::<usize>() >> LONGEST_CODE);
        counts.iter_mut().filter(|count| **count > 0).for_each(|count| *count = least.max(*count));
    }
}

/// The canonical codes that have these lengths, each with its first bit lowest.
fn codes(lengths: &[u8; SYMBOLS]) -> [u16; SYMBOLS] {
    let mut next = [0_u16; LONGEST_CODE as usize + 1];
    lengths.iter().for_each(|&length| next[usize::from(length)] += 1);
    let mut first = 0;
    for count in &mut next[1..] {
        first = (first + std::mem::replace(count, first)).wrapping_mul(2);
    }
    lengths.map(|length| {
        let code = next[usize::from(length)];
        next[usize::from(length)] += 1;
        code.reverse_bits().unbounded_shr(u16::BITS - u32::from(length))
    })
}

impl<'a> Coded<'a> {
    /// `data` is not empty.
    pub fn new(data: &'a [u8]) -> Coded<'a> {
        // Neighbouring bytes are counted apart, so that equal ones do not wait for each other.
        let (segments, mut tallies, mut counts) = (segments(data), [[0_u32; 256]; 8], [0; SYMBOLS]);
        let mut bits = 0;
        for &Segment { literals, zeros } in &segments {
            let (words, rest) = literals.as_chunks::<8>();
            for word in words {
                tallies.iter_mut().zip(word).for_each(|(tally, &byte)| tally[usize::from(byte)] += 1);
            }
            rest.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
            for repeat in repeats(zeros) {
                counts[repeat.symbol] += 1;
                bits += repeat.extra_bits as usize + 1;
            }
        }
        for tally in tallies {
            counts.iter_mut().zip(tally).for_each(|(count, own)| *count += own as usize);
        }
        counts[END] = 1;
        let lengths = code_lengths(counts);
        bits += counts.iter().zip(lengths).map(|(count, length)| count * usize::from(length)).sum::<usize>();
        Coded { data, segments, lengths, bits }
    }

    /// The bytes that it takes, apart from the description of its code.
    pub fn symbol_bytes(&self) -> usize {
        self.bits.div_ceil(8)
    }

    /// Appends it as a zlib stream of one block.
    pub fn write(&self, out: &mut Vec<u8>) {
        let (start, codes) = (out.len(), codes(&self.lengths));
        out.resize(start + FRAME_BYTES + self.symbol_bytes() + size_of::<u64>(), 0);
        let mut bits = Bits { out: &mut out[start..], position: 0, waiting: 0, count: 0 };
        self.write_header(&mut bits);
        let code = |symbol: usize| (u64::from(codes[symbol]), u32::from(self.lengths[symbol]));
        let byte = |byte: u8| code(byte.into());
        let join = |(low, count): (u64, u32), (high, more): (u64, u32)| (low | high << count, count + more);
        for &Segment { literals, zeros } in &self.segments {
            let (fours, rest) = literals.as_chunks();
            for &[a, b, c, d] in fours {
                bits.put(join(join(byte(a), byte(b)), join(byte(c), byte(d))));
            }
            rest.iter().for_each(|&only| bits.put(byte(only)));
            // The code of the distance 1 is a zero bit.
            repeats(zeros)
                .for_each(|repeat| bits.put(join(code(repeat.symbol), (repeat.extra, repeat.extra_bits + 1))));
        }
        bits.put(code(END));
        let length = bits.position + usize::from(bits.count > 0);
        out.truncate(start + length);
        out.extend(libdeflater::adler32(self.data).to_be_bytes());
    }

    fn write_header(&self, bits: &mut Bits) {
        const ZLIB: (u64, u32) = (0x0178, 16);
        const LAST_BLOCK_WITH_ITS_OWN_CODE: (u64, u32) = (0b101, 3);
        // Every symbol, two distances, and all 19 of the symbols that code lengths are written in.
        let counts = [((SYMBOLS - END - 1) as u64, 5), (2 - 1, 5), (19 - 4, 4)];
        [ZLIB, LAST_BLOCK_WITH_ITS_OWN_CODE].into_iter().chain(counts).for_each(|field| bits.put(field));
        // The first three of those abbreviate, and are not used. The other 16 are the lengths, in four bits each.
        (0..19).for_each(|place| bits.put((if place < 3 { 0 } else { 4 }, 3)));
        self.lengths.iter().chain(&[1, 1]).for_each(|length| bits.put(((length.reverse_bits() >> 4).into(), 4)));
    }
}

/// Writes bits from the lowest of each byte. There is room for a word beyond the last.
struct Bits<'a> {
    out: &'a mut [u8],
    position: usize,
    /// The bits of the byte at `position`, and how many there are.
    waiting: u64,
    count: u32,
}

impl Bits<'_> {
    #[inline]
    fn put(&mut self, (bits, count): (u64, u32)) {
        let (word, count) = (self.waiting | bits << self.count, self.count + count);
        self.out[self.position..self.position + 8].copy_from_slice(&word.to_le_bytes());
        (self.position, self.waiting, self.count) =
            (self.position + count as usize / 8, word >> (count & !7), count % 8);
    }
}
