//! Histograms of rows.

use super::segments::{Segments, total_vartime};
use super::{accumulate_vartime, block_rows};
use crate::curve::batch::{Batch, Pick};
use crate::error::require;
use crate::field::Field;
use crate::{Engine, Point, Result};

/// Sums the n rows by bin for each feature: `bins` is n × features, and `out` is
/// features × `n_bins` rows.
pub fn bucket_sum_vartime<Bin: Copy + Into<u32> + Sync>(
    engine: &Engine,
    rows: &[Point],
    width: usize,
    bins: &[Bin],
    n_bins: usize,
    out: &mut [Point],
) -> Result<()> {
    require(width > 0 && n_bins > 0, "a row or a histogram is empty")?;
    let (n, features) = (rows.len() / width, out.len() / (n_bins * width));
    require(
        rows.len() == n * width
            && bins.len() == n * features
            && out.len() == features * n_bins * width,
        "lengths differ",
    )?;
    let largest = bins.iter().fold(0, |most, &bin| most.max(bin.into()));
    require((largest as usize) < n_bins, "a bin is out of range")?;
    out.fill(Point::IDENTITY);
    if features == 0 {
        return Ok(());
    }
    let block = block_rows(n, width);
    let group = engine.job_size(features, 1, ((1 << 19) / (block * width)).max(1));
    for (rows, bins) in rows
        .chunks(block * width)
        .zip(bins.chunks(block * features))
    {
        with_field!(engine, F => {
            let total = total_vartime(&mut Batch::<F>::default(), rows, width);
            let block = Block { rows, total, bins, features, n_bins };
            let jobs = out.chunks_mut(group * n_bins * width).enumerate();
            engine.for_each(jobs, |(batch, segments), (job, out)| {
                block.add_to_vartime::<F>(batch, segments, job * group, out);
                Ok(())
            })
        })?;
    }
    Ok(())
}

struct Block<'a, Bin> {
    rows: &'a [Point],
    total: Vec<Point>,
    bins: &'a [Bin],
    features: usize,
    n_bins: usize,
}

impl<Bin: Copy + Into<u32>> Block<'_, Bin> {
    /// Each feature's fullest bin is the total less the others, which makes sparse data cheap.
    fn add_to_vartime<F: Field>(
        &self,
        batch: &mut Batch<F>,
        segments: &mut Segments,
        first: usize,
        out: &mut [Point],
    ) {
        let (width, n_bins) = (self.total.len(), self.n_bins);
        let count = out.len() / (n_bins * width);
        let (mut fullest, mut column) = (Vec::new(), Vec::new());
        segments.clear();
        for feature in first..first + count {
            column.clear();
            column.extend(self.bins[feature..].iter().step_by(self.features).copied());
            let entries = column.iter().enumerate();
            let entries = entries.map(|(row, &bin)| (bin.into() as usize, Pick::new(row, false)));
            let skip = |sizes: &[usize]| {
                let bin = (0..n_bins).max_by_key(|&bin| sizes[bin]).unwrap_or(0);
                fullest.push((feature - first) * n_bins + bin);
                bin
            };
            segments.push_sorted_vartime(n_bins, skip, entries);
        }
        let mut sums = segments.sum_vartime(batch, self.rows, width);

        segments.clear();
        (0..count).for_each(|feature| segments.push(feature * n_bins..(feature + 1) * n_bins));
        let others = segments.sum_vartime(batch, &sums, width);
        let mut rest = self.total.repeat(count);
        accumulate_vartime(batch, &mut rest, &others, true);
        for (bin, row) in fullest.iter().zip(rest.chunks(width)) {
            sums[bin * width..][..width].copy_from_slice(row);
        }
        accumulate_vartime(batch, out, &sums, false);
    }
}
