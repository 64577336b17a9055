//! `pointfuse render`.

use std::time::Instant;

use png::{BitDepth, ColorType};
use pointfuse::{Call, DType, Params, Render as _, ViewMut};
use rayon::prelude::*;

use crate::args::{Precision, Render};
use crate::binding::{self, Value, bind};
use crate::engine::Engine;
use crate::failure::{Failure, Result, fail, quoted};
use crate::format::colour::{Gradient, Light};
use crate::format::{Format, arrays, picture, text, tiff};
use crate::formula::{Formula, unbound};
use crate::masks::Masks;
use crate::output::Output;
use crate::piece::Piece;
use crate::pipeline::in_order;
use crate::progress::watch;
use crate::results::{Layout, Results};

/// The small picture that the palette is fitted to has as many pixels as a square with this side.
const PREVIEW_SIDE: u32 = 160;

pub fn run(args: &Render, formula: &Formula) -> Result<()> {
    let began = Instant::now();
    let format = Format::of(args.output.as_deref())?;
    if format != Format::Png && (args.range.is_some() || args.supersample.is_some()) {
        fail!(Call, "`--range` and `--supersample` are for pictures: add `-o FILE.png`");
    }
    let bindings = binding::parse(&args.source.bindings, &[])?;
    if let Some(array) = bindings.iter().find(|binding| !matches!(binding.value, Value::Number(_))) {
        fail!(Call, "{} must be a number: the pixels are the only array of `render`", quoted(&array.name));
    }
    let function = formula.parse(&bindings)?;
    if let Some(name) = unbound(&function, &bindings).into_iter().find(|name| !["z", "c"].contains(name)) {
        let advice = match name {
            "i" | "j" => "the imaginary unit follows a number, as in `0.156i`".into(),
            _ => format!(
                "the point that moves is `z`, and it starts at `c`; give others a value, as in `{name}=0.3+0.5i`"
            ),
        };
        return Err(formula.missing(name, [], advice));
    }
    let engine = Engine::new(&function, Masks::none(&function), &args.source, &args.running, began)?;
    let call = bind(engine.call(), &bindings, None)?;
    let mut output = Output::create(args.output.as_deref(), [])?;
    let pixels = u64::from(args.size[0]) * u64::from(args.size[1]);
    let points = pixels.saturating_mul(args.supersample.unwrap_or(1).pow(2).into());
    watch(
        !output.is_terminal(),
        || (engine.monitor.progress().0, points),
        || match format {
            Format::Png => draw(args, &engine, &call, &mut output),
            _ => count(args, &engine, &call, format, &mut output),
        },
    )?;
    output.commit()?;
    engine.finish();
    Ok(())
}

/// The view that the arguments describe, at this size.
fn view(args: &Render, size: [u32; 2]) -> Params {
    let params = Params::new(size, args.height).with_center(args.center);
    let params = params.with_radius(args.radius).with_max_iterations(args.iterations);
    match args.precision {
        Some(Precision::F32) => params.with_precision(DType::F32),
        Some(Precision::F64) => params.with_precision(DType::F64),
        None => params,
    }
}

/// Refuses wrong parameters before their size is relied on, by rendering no rows.
fn check(params: &Params, engine: &Engine, call: &Call) -> Result<()> {
    Ok(engine.program.render_into(&params.clone().with_rows(0..0), call, ViewMut::from(&mut [0_u32; 0][..]))?)
}

fn count(args: &Render, engine: &Engine, call: &Call, format: Format, output: &mut Output) -> Result<()> {
    let params = view(args, args.size);
    check(&params, engine, call)?;
    let compute = |piece: Option<&Piece>, mut outs: Vec<ViewMut>| {
        let mut params = params.clone();
        if let Some(Piece { origin, shape, .. }) = piece {
            let pixels = |axis: usize| origin[axis] as u32..(origin[axis] + shape[axis]) as u32;
            params = params.with_rows(pixels(0)).with_columns(pixels(1));
        }
        Ok(engine.program.render_into(&params, call, outs.remove(0))?)
    };
    let layout = Layout { name: "count".into(), dtype: DType::U32, shape: params.shape().into() };
    let mut results = Results::new(engine, layout, Box::new(compute));
    match format {
        Format::Npy | Format::Npz => arrays::write(&mut results, format, false, output),
        Format::Tiff => tiff::write::write(&mut results, &Default::default(), Ok(Default::default()), output),
        _ => text::write(&mut results, format, output),
    }
}

/// Some rows of the picture.
#[derive(Default)]
struct Strip {
    rows: std::ops::Range<u32>,
    counts: Vec<f32>,
    pixels: Vec<u8>,
}

fn draw(args: &Render, engine: &Engine, call: &Call, output: &mut Output) -> Result<()> {
    let ([width, height], factor) = (args.size, args.supersample.unwrap_or(1));
    picture::encode(args.size.map(|side| side as usize), (ColorType::Rgb, BitDepth::Eight), output, |put| {
        let params = view(args, [width * factor, height * factor]);
        check(&params, engine, call)?;
        let painter = Painter::new(args, engine, call, params.precision())?;
        let row_points = (width * factor * factor) as usize;
        let (strip_rows, mut top) = (|| (engine.piece_bytes() / size_of::<f32>() / row_points).max(1) as u32, 0);
        let workers = if strip_rows() < height { rayon::current_num_threads().min(2) } else { 1 };
        let take = |strip: &mut Strip| {
            strip.rows = top..height.min(top + strip_rows());
            top = strip.rows.end;
            Ok(!strip.rows.is_empty())
        };
        let work = |Strip { rows, counts, pixels }: &mut Strip| {
            let points = rows.len() * row_points;
            let no_room = |_| Failure::Job(format!("out of memory: a strip of the picture has {points} points"));
            counts.try_reserve_exact(points.saturating_sub(counts.len())).map_err(no_room)?;
            counts.resize(points, 0.0);
            pixels.resize(rows.len() * width as usize * 3, 0);
            let params = params.clone().with_rows(rows.start * factor..rows.end * factor);
            engine.timed(size_of_val(&counts[..]), || {
                engine.program.render_into(&params, call, counts.as_mut_slice().into())
            })?;
            let rows = pixels.par_chunks_mut(width as usize * 3).zip(counts.par_chunks(row_points));
            rows.for_each(|(pixels, counts)| painter.paint(counts, factor as usize, bytemuck::cast_slice_mut(pixels)));
            Ok(())
        };
        in_order(workers, take, work, |strip| put(&strip.pixels))
    })
}

/// Turns smooth counts into colours.
struct Painter {
    gradient: Gradient,
    light: Light,
    /// The count at the start of the palette, and the reciprocal of the distance to that at its end.
    start: f32,
    scale: f32,
    limit: f32,
}

impl Painter {
    fn new(args: &Render, engine: &Engine, call: &Call, precision: DType) -> Result<Painter> {
        let limit = args.iterations as f32;
        let [start, end] = match args.range {
            Some(ends) => ends.map(|end| end as f32),
            None => {
                let shrink = (f64::from(args.size[0]) * f64::from(args.size[1])).sqrt() / f64::from(PREVIEW_SIDE);
                let size = args.size.map(|side| (f64::from(side) / shrink.max(1.0)).ceil() as u32);
                let mut counts = vec![0.0_f32; (size[0] * size[1]) as usize];
                let (preview, unwatched) = (view(args, size).with_precision(precision), pointfuse::Monitor::new());
                engine.program.render_into(
                    &preview,
                    &call.clone().monitor(&unwatched),
                    counts.as_mut_slice().into(),
                )?;
                counts.retain(|&count| count < limit);
                counts.sort_unstable_by(f32::total_cmp);
                // A few pixels at the edge of the set take far longer than all the others.
                let [start, end] = [0, counts.len() * 998 / 1000].map(|at| counts.get(at).copied().unwrap_or(0.0));
                [start, end.max(start + 1.0)]
            }
        };
        Ok(Painter {
            gradient: Gradient::new(args.palette),
            light: Light::new(),
            start,
            scale: (end - start).recip(),
            limit,
        })
    }

    /// Black for a point that never escapes. Counts crowd at the low end, which the root spreads out.
    #[inline]
    fn colour(&self, count: f32) -> [u8; 3] {
        if count < self.limit { self.gradient.at(((count - self.start) * self.scale).sqrt()) } else { [0; 3] }
    }

    /// Paints one row of pixels, each the mean light of `factor` by `factor` points.
    fn paint(&self, counts: &[f32], factor: usize, pixels: &mut [[u8; 3]]) {
        if factor == 1 {
            return pixels.iter_mut().zip(counts).for_each(|(pixel, &count)| *pixel = self.colour(count));
        }
        let (across, share) = (pixels.len() * factor, ((factor * factor) as f32).recip());
        for (column, pixel) in pixels.iter_mut().enumerate() {
            let points = counts.chunks(across).flat_map(|row| &row[column * factor..][..factor]);
            let lights = points.map(|&count| self.light.linear(self.colour(count)));
            let sum = lights.fold([0.0; 3], |sum, light| [0, 1, 2].map(|part| sum[part] + light[part]));
            *pixel = self.light.encoded(sum.map(|part| part * share));
        }
    }
}
