//! Point by point.

use crate::curve::batch::{BATCH, Batch, Pick};
use crate::error::require;
use crate::field::{Field, Portable};
use crate::{Engine, Point, Result};

/// a + b, or a − b.
pub fn add_vartime(
    engine: &Engine,
    a: &[Point],
    b: &[Point],
    subtract: bool,
    out: &mut [Point],
) -> Result<()> {
    require(
        a.len() == out.len() && b.len() == out.len(),
        "lengths differ",
    )?;
    let size = engine.job_size(out.len(), BATCH / 2, BATCH);
    let jobs = a.chunks(size).zip(b.chunks(size)).zip(out.chunks_mut(size));
    with_field!(engine, F => engine.for_each(jobs, |batch: &mut Batch<F>, ((a, b), out)| {
        batch.start_vartime(a.len(), |index| &a[index]);
        batch.add_points_vartime(b, subtract);
        batch.finish_vartime(|index, point| out[index] = point);
        Ok(())
    }))
}

/// Replaces each row by the sum of all rows up to it.
pub fn running_sums_vartime(engine: &Engine, rows: &mut [Point], width: usize) -> Result<()> {
    require(
        width > 0 && rows.len().is_multiple_of(width),
        "lengths differ",
    )?;
    let size = engine.job_size(width, 64, BATCH);
    let mut strips: Vec<Vec<&mut [Point]>> = (0..width).step_by(size).map(|_| vec![]).collect();
    for row in rows.chunks_mut(width) {
        for (strip, part) in strips.iter_mut().zip(row.chunks_mut(size)) {
            strip.push(part);
        }
    }
    with_field!(engine, F => engine.for_each(strips.into_iter(), |batch: &mut Batch<F>, mut strip| {
        if let Some((first, rest)) = strip.split_first_mut() {
            batch.start_vartime(first.len(), |index| &first[index]);
            for part in rest {
                batch.add_points_vartime(part, false);
                batch.finish_vartime(|index, point| part[index] = point);
            }
        }
        Ok(())
    }))
}

pub fn negate(points: &mut [Point]) {
    for point in points {
        point.y = Portable(point.y).neg().0;
    }
}

/// Each row times its own factor, by doubling and adding.
pub fn scale_vartime(
    engine: &Engine,
    rows: &[Point],
    width: usize,
    factors: &[i64],
    out: &mut [Point],
) -> Result<()> {
    require(
        width > 0 && rows.len() == factors.len() * width && rows.len() == out.len(),
        "lengths differ",
    )?;
    let size = engine.job_size(factors.len(), 64, BATCH.div_ceil(width));
    let jobs = rows.chunks(size * width).zip(factors.chunks(size));
    let jobs = jobs.zip(out.chunks_mut(size * width));
    with_field!(engine, F => engine.for_each(jobs, |batch: &mut Batch<F>, ((rows, factors), out)| {
        let all_bits = factors.iter().fold(0, |bits, factor| bits | factor.unsigned_abs());
        batch.start_vartime(rows.len(), |_| &Point::IDENTITY);
        for bit in (0..u64::BITS - all_bits.leading_zeros()).rev() {
            batch.double_vartime();
            if all_bits >> bit & 1 == 1 {
                batch.add_picks_vartime(rows, &picks_with_bit_vartime(factors, width, bit));
            }
        }
        batch.finish_vartime(|index, point| out[index] = point);
        Ok(())
    }))
}

fn picks_with_bit_vartime(factors: &[i64], width: usize, bit: u32) -> Vec<Pick> {
    let mut picks = vec![Pick::NONE; factors.len() * width];
    for (row, factor) in factors.iter().enumerate() {
        if factor.unsigned_abs() >> bit & 1 == 1 {
            for (index, pick) in picks.iter_mut().enumerate().skip(row * width).take(width) {
                *pick = Pick::new(index, *factor < 0);
            }
        }
    }
    picks
}
