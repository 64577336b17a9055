//! Reads PNG and JPEG pictures, by decoding them into a temporary .npy file.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Seek, Write};

use pointfuse::DType;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::{npy, refuse, tiff};
use crate::input::{Input, zeros};

/// Neither format fits more pixels than this into a byte.
const MOST_PIXELS_IN_A_BYTE: u64 = 8 * 1032;

/// Refuses a size that the file cannot hold, and otherwise starts the .npy file.
fn begin(input: &Input, [rows, columns, channels]: [usize; 3], dtype: DType, out: &mut impl Write) -> io::Result<()> {
    if rows as u64 * columns as u64 > input.size().saturating_mul(MOST_PIXELS_IN_A_BYTE) {
        refuse!("it is cut short or damaged: it claims {rows} by {columns} pixels in {} bytes", input.size());
    }
    out.write_all(&npy::header(dtype, &[rows, columns, channels][..if channels == 1 { 2 } else { 3 }], false))
}

pub fn png_to_npy(input: &Input, out: &File) -> io::Result<()> {
    let damaged = |error: png::DecodingError| io::Error::other(format!("it is a damaged PNG picture: {error}"));
    let (mut file, mut out) = (input.file(), BufWriter::with_capacity(1 << 18, out));
    file.rewind()?;
    let mut decoder = png::Decoder::new(BufReader::new(file));
    decoder.set_transformations(png::Transformations::EXPAND);
    let mut reader = decoder.read_info().map_err(damaged)?;
    let ((columns, rows), (colour, depth)) = (reader.info().size(), reader.output_color_type());
    let dtype = if depth == png::BitDepth::Sixteen { DType::U16 } else { DType::U8 };
    begin(input, [rows as usize, columns as usize, colour.samples()], dtype, &mut out)?;
    let mut put = |samples: &[u8]| match dtype {
        DType::U16 => out.write_all(&reorder_pairs(samples).collect::<Vec<_>>()),
        _ => out.write_all(samples),
    };
    if reader.info().interlaced {
        let mut whole = zeros(reader.output_buffer_size().unwrap_or(usize::MAX))?;
        reader.next_frame(&mut whole).map_err(damaged)?;
        whole.chunks(1 << 18).try_for_each(put)?;
    } else {
        while let Some(row) = reader.next_row().map_err(damaged)? {
            put(row.data())?;
        }
    }
    out.flush()
}

/// 16-bit samples in the host's byte order, given those in a PNG's. It works the other way round too.
pub fn reorder_pairs(samples: &[u8]) -> impl Iterator<Item = u8> {
    samples.as_chunks().0.iter().flat_map(|&pair| u16::from_be_bytes(pair).to_ne_bytes())
}

type Jpeg<'a> = JpegDecoder<ZCursor<&'a [u8]>>;

fn damaged_jpeg(error: zune_jpeg::errors::DecodeErrors) -> io::Error {
    io::Error::other(format!("it is a JPEG picture that is damaged, or of a rare kind: {}", error.to_string().trim()))
}

/// A decoder that has read the headers, and the rows, columns and channels that it will give. They are red, green and
/// blue if there is colour and the caller `wants_rgb`, and otherwise as they are stored.
fn open_jpeg(bytes: &[u8], wants_rgb: bool) -> io::Result<(Jpeg<'_>, [usize; 3])> {
    let longest = u16::MAX.into();
    let options = DecoderOptions::default().set_max_width(longest).set_max_height(longest).set_strict_mode(true);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    decoder.decode_headers().map_err(damaged_jpeg)?;
    let (info, stored) = decoder.info().zip(decoder.input_colorspace()).expect("the headers have been read");
    let colours = if wants_rgb && stored != ColorSpace::Luma { ColorSpace::RGB } else { stored };
    decoder.set_options(options.jpeg_set_out_colorspace(colours));
    Ok((decoder, [info.height.into(), info.width.into(), colours.num_components()]))
}

pub fn jpeg_to_npy(input: &Input, mut out: &File) -> io::Result<()> {
    let bytes = input.read(0, input.size())?;
    let (mut decoder, shape) = open_jpeg(&bytes, true)?;
    let exif = decoder.exif().map(|exif| input.converted(|mut file| file.write_all(exif))).transpose()?;
    // Viewers show a picture whose Exif data is damaged as it is stored.
    let turn = Turn::of(exif.and_then(|exif| tiff::orientation(exif).ok()));
    begin(input, turn.upright_shape(shape), DType::U8, &mut out)?;
    let mut samples = zeros(shape.iter().product())?;
    decoder.decode_into(&mut samples).map_err(damaged_jpeg)?;
    turn.write_upright(&samples, shape, out)
}

/// What puts a photograph upright: its rows and columns may be reversed, and it may then be transposed.
#[derive(Clone, Copy, Default, PartialEq)]
struct Turn {
    reverses_rows: bool,
    reverses_columns: bool,
    transposes: bool,
}

impl Turn {
    /// The turn that an Exif orientation asks for.
    fn of(orientation: Option<u64>) -> Turn {
        Turn {
            reverses_rows: matches!(orientation, Some(3 | 4 | 6 | 7)),
            reverses_columns: matches!(orientation, Some(2 | 3 | 7 | 8)),
            transposes: matches!(orientation, Some(5..=8)),
        }
    }

    fn upright_shape(self, [rows, columns, channels]: [usize; 3]) -> [usize; 3] {
        if self.transposes { [columns, rows, channels] } else { [rows, columns, channels] }
    }

    fn write_upright(self, samples: &[u8], stored: [usize; 3], mut out: &File) -> io::Result<()> {
        if self == Turn::default() {
            return out.write_all(samples);
        }
        let ([rows, columns, channels], [height, width, _]) = (stored, self.upright_shape(stored));
        let mut line = zeros(width * channels)?;
        for down in 0..height {
            for (across, pixel) in line.chunks_exact_mut(channels).enumerate() {
                let (row, column) = if self.transposes { (across, down) } else { (down, across) };
                let row = if self.reverses_rows { rows - 1 - row } else { row };
                let column = if self.reverses_columns { columns - 1 - column } else { column };
                pixel.copy_from_slice(&samples[(row * columns + column) * channels..][..channels]);
            }
            out.write_all(&line)?;
        }
        Ok(())
    }
}

/// Decodes a strip or tile of a TIFF file, which is to have so many columns and channels. Gives its bytes.
pub fn decode_jpeg_chunk(bytes: &[u8], expected: [usize; 2], wants_rgb: bool, out: &mut [u8]) -> io::Result<usize> {
    let (mut decoder, shape) = open_jpeg(bytes, wants_rgb)?;
    let Some(out) = out.get_mut(..shape.iter().product()).filter(|_| shape[1..] == expected) else {
        refuse!("it is a JPEG picture of the shape {shape:?}");
    };
    decoder.decode_into(out).map_err(damaged_jpeg)?;
    Ok(out.len())
}
