//! A plain matrix times rows of points, by Pippenger's buckets.
//!
//! For one output and one window of the weights, rows are summed by their digit d into buckets
//! B_d, at one addition each. To get Σ d·B_d, lay the buckets out as a grid, with d = h·2^c + l.
//! Then it is Σ l·(column l) + 2^c · Σ h·(row h), for two additions per bucket. The few lines of the
//! grid are summed by each bit of their index, and Horner's rule joins the bits.
//!
//! Outputs whose weights take few values go through a histogram first, several in one pass.

use super::bucket_sum::add_histograms_vartime;
use super::bundles::Bins;
use super::levels::find_levels_vartime;
use super::segments::{Segments, total_vartime};
use super::{accumulate_vartime, block_rows};
use crate::curve::batch::{Batch, Pick};
use crate::error::require;
use crate::field::Field;
use crate::{Engine, Point, Result};

/// `weights` is k × n, and `out` gets k rows.
pub fn matmul_vartime<Weight: Copy + Ord + Into<i64> + Sync>(
    engine: &Engine,
    weights: &[Weight],
    rows: &[Point],
    width: usize,
    out: &mut [Point],
) -> Result<()> {
    require(width > 0, "a row is empty")?;
    let (n, k) = (rows.len() / width, out.len() / width);
    require(
        rows.len() == n * width && out.len() == k * width && weights.len() == k * n,
        "lengths differ",
    )?;
    out.fill(Point::IDENTITY);
    let block = block_rows(n, width);
    for (index, rows) in rows.chunks(block * width).enumerate() {
        let columns = index * block..index * block + rows.len() / width;
        let (mut general, mut leveled) = (Vec::new(), Leveled::default());
        for (line, out) in weights.chunks(n).zip(out.chunks_mut(width)) {
            let weights = &line[columns.clone()];
            match find_levels_vartime(weights, &mut leveled.codes) {
                Some(levels) => leveled.lines.push((levels, out)),
                None => general.push((Line::new_vartime(weights), out)),
            }
        }
        with_field!(engine, F => {
            let mut extended = Vec::new();
            if general.iter().any(|(line, _)| line.usual != 0) {
                extended = [rows, &total_vartime(&mut Batch::<F>::default(), rows, width)].concat();
            }
            let with_total = if extended.is_empty() { rows } else { &extended };
            add_all_products_vartime::<F, _>(engine, &mut general, with_total)?;
            leveled.add_products_vartime::<F>(engine, rows, width)
        })?;
    }
    Ok(())
}

/// The outputs whose weights take few values.
struct Leveled<'a, Weight> {
    /// The values of each, and its sum.
    lines: Vec<(Vec<Weight>, &'a mut [Point])>,
    /// For one output after another, which of its values each row has.
    codes: Vec<u8>,
}

impl<Weight> Default for Leveled<'_, Weight> {
    fn default() -> Self {
        let (lines, codes) = Default::default();
        Self { lines, codes }
    }
}

impl<Weight: Copy + Into<i64> + Sync> Leveled<'_, Weight> {
    fn add_products_vartime<F: Field>(
        mut self,
        engine: &Engine,
        rows: &[Point],
        width: usize,
    ) -> Result<()> {
        let sizes: Vec<_> = self.lines.iter().map(|(levels, _)| levels.len()).collect();
        let Some(&most) = sizes.iter().max() else {
            return Ok(());
        };
        let bins = Bins {
            values: &self.codes,
            rows: rows.len() / width,
        };
        let mut sums = vec![Point::IDENTITY; sizes.len() * most * width];
        add_histograms_vartime::<F, _>(engine, rows, &bins, &sizes, &mut sums)?;
        let lines = self.lines.iter_mut().zip((0..).step_by(most));
        let mut lines: Vec<_> = lines
            .map(|((weights, out), first)| {
                (
                    Line {
                        weights,
                        first,
                        usual: 0,
                    },
                    &mut **out,
                )
            })
            .collect();
        add_all_products_vartime::<F, _>(engine, &mut lines, &sums)
    }
}

/// Adds each line's product to the sum beside it.
fn add_all_products_vartime<F: Field, Weight: Copy + Into<i64> + Sync>(
    engine: &Engine,
    lines: &mut [(Line<Weight>, &mut [Point])],
    rows: &[Point],
) -> Result<()> {
    let Some((line, sum)) = lines.first() else {
        return Ok(());
    };
    let most = ((1 << 18) / (line.weights.len() * sum.len())).max(1);
    let group = engine.job_size(lines.len(), 1, most);
    engine.for_each(lines.chunks_mut(group), |(batch, segments), job| {
        let (lines, mut parts): (Vec<_>, Vec<_>) = job
            .iter_mut()
            .map(|(line, sum)| (*line, &mut **sum))
            .unzip();
        let mut sums = parts.concat();
        add_products_vartime::<F, _>(batch, segments, &lines, rows, &mut sums);
        let points = parts.iter_mut().flat_map(|part| part.iter_mut());
        points.zip(sums).for_each(|(point, sum)| *point = sum);
        Ok(())
    })
}

/// One output's weights. If most are equal, as in a standardised sparse column, that value is
/// taken off each of them and given to one more row, the total.
#[derive(Clone, Copy)]
struct Line<'a, Weight> {
    weights: &'a [Weight],
    /// The row of the first weight.
    first: usize,
    usual: i64,
}

impl<'a, Weight: Copy + Into<i64>> Line<'a, Weight> {
    fn new_vartime(weights: &'a [Weight]) -> Self {
        let step = weights.len() / 64 + 1;
        let mut sample: Vec<i64> = weights.iter().step_by(step).map(|&w| w.into()).collect();
        sample.sort_unstable();
        let runs = sample.chunk_by(PartialEq::eq);
        let usual = runs
            .filter(|run| run.len() > 2 + sample.len() / 3)
            .max_by_key(|run| run.len());
        let usual = usual.map_or(0, |run| run[0]);
        Self {
            weights,
            first: 0,
            usual,
        }
    }

    /// Each row's weight as a size and a signed pick.
    fn terms_vartime(&self) -> impl Iterator<Item = (u64, Pick)> + Clone {
        let (usual, rows) = (self.usual, (self.first..).zip(self.weights));
        rows.map(move |(row, &weight)| {
            let weight: i64 = weight.into();
            (weight.abs_diff(usual), Pick::new(row, weight < usual))
        })
        .chain([(
            usual.unsigned_abs(),
            Pick::new(self.weights.len(), usual < 0),
        )])
    }
}

/// The window with the fewest additions. Empty buckets cost a little too.
fn window_bits(bits: u32, rows: usize) -> u32 {
    let cost = |c: &u32| {
        let buckets = 1usize << c;
        bits.div_ceil(*c) as usize * (rows + buckets.min(rows) + buckets / 8)
    };
    (1..=bits.min(14)).min_by_key(cost).unwrap_or(1)
}

fn add_products_vartime<F: Field, Weight: Copy + Into<i64>>(
    batch: &mut Batch<F>,
    segments: &mut Segments,
    lines: &[Line<Weight>],
    rows: &[Point],
    out: &mut [Point],
) {
    let width = out.len() / lines.len();
    let all_bits = lines
        .iter()
        .flat_map(Line::terms_vartime)
        .fold(0, |bits, (size, _)| bits | size);
    let bits = u64::BITS - all_bits.leading_zeros();
    let c = window_bits(bits, lines[0].weights.len());
    let mut products = vec![Point::IDENTITY; out.len()];
    for window in (0..bits.div_ceil(c)).rev() {
        segments.clear();
        for line in lines {
            let digit = |(size, row)| ((size >> (window * c)) as usize & ((1 << c) - 1), row);
            segments.push_sorted_vartime(1 << c, |_| Some(0), line.terms_vartime().map(digit));
        }
        let by_bit = sum_by_bit_vartime(batch, segments, c, rows, width);
        batch.start_vartime(out.len(), |index| &products[index]);
        for sums in by_bit.chunks(out.len()).rev() {
            batch.double_vartime();
            batch.add_points_vartime(sums, false);
        }
        batch.finish_vartime(|index, point| products[index] = point);
    }
    accumulate_vartime(batch, out, &products, false);
}

/// Takes 2^c buckets for each output. Gives, for each bit and then each output, the sum of the
/// buckets whose digit has that bit.
fn sum_by_bit_vartime<F: Field>(
    batch: &mut Batch<F>,
    segments: &mut Segments,
    c: u32,
    rows: &[Point],
    width: usize,
) -> Vec<Point> {
    let outputs = segments.ends.len() >> c;
    let filled = segments.drop_empty_vartime();
    let buckets = segments.sum_vartime(batch, rows, width);

    let low = c / 2;
    let sides = [(0, low), (low, c - low)];
    segments.clear();
    for (shift, bits) in sides {
        let entries = filled.iter().enumerate().map(|(bucket, list)| {
            let line = list >> shift & ((1 << bits) - 1);
            let key = if line == 0 {
                0
            } else {
                list >> c << bits | line
            };
            (key, Pick::new(bucket, false))
        });
        segments.push_sorted_vartime(outputs << bits, |_| Some(0), entries);
    }
    let grid = segments.sum_vartime(batch, &buckets, width);

    segments.clear();
    for ((_, bits), first) in sides.into_iter().zip([0, outputs << low]) {
        for bit in 0..bits {
            for output in 0..outputs {
                let lines = (0..1 << bits).filter(|line| line >> bit & 1 == 1);
                segments.push(lines.map(|line| first + (output << bits) + line));
            }
        }
    }
    segments.sum_vartime(batch, &grid, width)
}
