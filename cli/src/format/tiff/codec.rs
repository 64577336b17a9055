//! The ways that a chunk is compressed.

use std::cell::RefCell;
use std::io::{self, BufRead, Read};
use std::str::FromStr;

use libdeflater::{CompressionLvl, DecompressionError};
use weezl::{BitOrder, LzwStatus};

use super::huffman::Coded;
use super::refuse;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    None = 1,
    Lzw = 5,
    Jpeg = 7,
    Deflate = 8,
    PackBits = 32773,
    Zstd = 50000,
}

impl Codec {
    /// The codec that has this number in a file.
    pub fn of(number: u64) -> io::Result<Codec> {
        const OLD_DEFLATE: u64 = 32946;
        let known = [Codec::None, Codec::Lzw, Codec::Jpeg, Codec::Deflate, Codec::PackBits, Codec::Zstd];
        if let Some(codec) = known.into_iter().find(|&codec| codec as u64 == number) {
            return Ok(codec);
        }
        let name = match number {
            OLD_DEFLATE => return Ok(Codec::Deflate),
            2..=4 => "a fax codec".into(),
            6 => "old-style JPEG".into(),
            34712 => "JPEG 2000".into(),
            34887 => "LERC".into(),
            34925 => "LZMA".into(),
            50001 => "WebP".into(),
            50002 | 52546 => "JPEG XL".into(),
            _ => format!("the unknown codec {number}"),
        };
        refuse!(
            "it is compressed with {name}; convert it to Deflate, ZSTD or LZW, as with `gdal_translate -co COMPRESS=ZSTD`"
        )
    }

    /// The most bytes that one stored byte can decode to.
    pub fn greatest_ratio(self) -> u64 {
        match self {
            Codec::None => 1,
            Codec::PackBits => 64,
            Codec::Deflate | Codec::Jpeg => 1032,
            Codec::Lzw => 4096,
            Codec::Zstd => 1 << 15,
        }
    }

    pub fn takes_predictor(self) -> bool {
        matches!(self, Codec::Lzw | Codec::Deflate | Codec::Zstd)
    }

    /// Decodes a chunk in one call, if the codec is quicker so and the chunk fits `out`. Gives its length.
    pub fn decode_at_once(self, stored: &[u8], out: &mut [u8]) -> io::Result<Option<usize>> {
        thread_local! {
            static DEFLATE: RefCell<libdeflater::Decompressor> = RefCell::default();
            static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
        }
        Ok(match self {
            Codec::Deflate => match DEFLATE.with_borrow_mut(|decoder| decoder.zlib_decompress(stored, out)) {
                Err(DecompressionError::BadData) => refuse!("it is not valid Deflate data"),
                outcome => outcome.ok(),
            },
            Codec::Zstd => ZSTD.with_borrow_mut(|decoder| decoder.decompress_to_buffer(stored, out).ok()),
            _ => None,
        })
    }

    /// Decodes a chunk of any size, a part at a time.
    pub fn decoder<'a>(self, stored: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Codec::None => Box::new(stored),
            Codec::Deflate => Box::new(flate2::bufread::ZlibDecoder::new(stored)),
            Codec::Zstd => Box::new(zstd::Decoder::with_buffer(stored)?.single_frame()),
            Codec::Lzw => {
                let settings = weezl::decode::Configuration::with_tiff_size_switch(BitOrder::Msb, 8);
                Box::new(Lzw { stored, decoder: settings.with_yield_on_full_buffer(true).build() })
            }
            Codec::PackBits => Box::new(PackBits { stored, run: io::Cursor::default() }),
            Codec::Jpeg => refuse!("it is too large for JPEG"),
        })
    }

    /// Whether damage may show only at the end of a chunk.
    pub fn has_checksum(self) -> bool {
        matches!(self, Codec::Deflate | Codec::Zstd)
    }
}

struct Lzw<R> {
    stored: R,
    decoder: weezl::decode::Decoder,
}

impl<R: BufRead> Read for Lzw<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let step = self.decoder.decode_bytes(self.stored.fill_buf()?, out);
            self.stored.consume(step.consumed_in);
            let has_ended = matches!(step.status.map_err(io::Error::other)?, LzwStatus::Done);
            if step.consumed_out > 0 || step.consumed_in == 0 || has_ended {
                return Ok(step.consumed_out);
            }
        }
    }
}

/// A signed byte `n` comes before `n + 1` bytes to copy, or if it is negative before one byte to repeat `1 - n` times.
struct PackBits<R> {
    stored: R,
    run: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> Read for PackBits<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.run.fill_buf()?.is_empty() {
            let mut header = [0];
            self.stored.read_exact(&mut header)?;
            let (copied, length) = match header[0] {
                count @ 0..128 => (usize::from(count) + 1, usize::from(count) + 1),
                128 => continue,
                count => (1, 257 - usize::from(count)),
            };
            self.run.set_position(0);
            let run = self.run.get_mut();
            run.resize(copied, 0);
            self.stored.read_exact(run)?;
            run.resize(length, run[0]);
        }
        self.run.read(out)
    }
}

/// The codec of an output, and how hard it tries.
#[derive(Clone, Copy)]
pub struct Compression {
    pub(super) codec: Codec,
    level: Option<i32>,
}

impl Default for Compression {
    fn default() -> Compression {
        Compression { codec: Codec::Deflate, level: None }
    }
}

impl FromStr for Compression {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Compression, &'static str> {
        const EXPECTED: &str = "expected none, lzw, deflate, deflate:1 to deflate:12, zstd, or zstd:1 to zstd:22";
        let (name, level) = text.split_once(':').map_or((text, None), |(name, level)| (name, Some(level)));
        let (codec, highest) = match name.to_lowercase().as_str() {
            "none" => (Codec::None, 0),
            "lzw" => (Codec::Lzw, 0),
            "deflate" => (Codec::Deflate, 12),
            "zstd" => (Codec::Zstd, 22),
            _ => return Err(EXPECTED),
        };
        let checked = |level: &str| level.parse().ok().filter(|level| (1..=highest).contains(level)).ok_or(EXPECTED);
        Ok(Compression { codec, level: level.map(checked).transpose()? })
    }
}

/// Unless a level is given, a sample of each chunk is compressed in two ways: by Deflate's search for repeats, and by a
/// [Huffman code](super::huffman) alone. The chunk is searched if the first size is below this fraction of the second.
const WORTH_A_SEARCH: f64 = 0.95;
/// The sample is a 64th of the chunk, but has at least 2,048 bytes.
const SAMPLED_PART: usize = 64;
const SMALLEST_SAMPLE: usize = 2048;

/// Compresses chunks, and keeps its tables from one to the next.
#[derive(Default)]
pub struct Encoder {
    deflate: Option<libdeflater::Compressor>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Encoder {
    /// Appends a chunk. `compression` is the same at every call.
    pub fn encode(&mut self, compression: Compression, chunk: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        let (level, start) = (compression.level.unwrap_or(1), out.len());
        match compression.codec {
            Codec::Deflate => {
                let level = CompressionLvl::new(level).expect("the level was checked as it was read");
                let encoder = self.deflate.get_or_insert_with(|| libdeflater::Compressor::new(level));
                out.resize(start + encoder.zlib_compress_bound(chunk.len()), 0);
                let mut search = |data: &[u8]| encoder.zlib_compress(data, &mut out[start..]).map_err(io::Error::other);
                let sample =
                    &chunk[chunk.len() / 2..][..(chunk.len() / SAMPLED_PART).max(SMALLEST_SAMPLE).min(chunk.len() / 2)];
                if compression.level.is_some()
                    || (search(sample)? as f64) < WORTH_A_SEARCH * Coded::new(sample).symbol_bytes() as f64
                {
                    let length = search(chunk)?;
                    out.truncate(start + length);
                } else {
                    out.truncate(start);
                    Coded::new(chunk).write(out);
                }
            }
            Codec::Zstd => {
                let encoder = match &mut self.zstd {
                    Some(encoder) => encoder,
                    absent => absent.insert(zstd::bulk::Compressor::new(level)?),
                };
                out.resize(start + zstd::zstd_safe::compress_bound(chunk.len()), 0);
                let length = encoder.compress_to_buffer(chunk, &mut out[start..])?;
                out.truncate(start + length);
            }
            Codec::Lzw => {
                let mut encoder = weezl::encode::Encoder::with_tiff_size_switch(BitOrder::Msb, 8);
                encoder.into_vec(out).encode_all(chunk).status.map_err(io::Error::other)?;
            }
            Codec::None => out.extend_from_slice(chunk),
            Codec::Jpeg | Codec::PackBits => unreachable!("no output has this codec"),
        }
        Ok(())
    }
}
