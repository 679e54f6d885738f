//! Histograms of rows, for a bundle of columns in each pass.

use super::bundles::{Bins, Bundle, Column, cells, usual_share};
use super::segments::{Segments, total_vartime};
use super::{accumulate_vartime, block_rows};
use crate::curve::batch::{Batch, Pick};
use crate::error::require;
use crate::field::Field;
use crate::{Engine, Point, Result};

/// Sums the n rows by bin for each feature: `bins` is n × features, and `out` is
/// features × `n_bins` rows.
pub fn bucket_sum_vartime<Bin: Copy + Ord + Default + Into<u32> + Sync>(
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
    out.fill(Point::IDENTITY);
    if features == 0 {
        return Ok(());
    }
    let sizes = bins_in_use(bins, features);
    require(
        sizes.iter().all(|&size| size <= n_bins),
        "a bin is out of range",
    )?;
    let block = block_rows(n, width);
    for (rows, values) in rows
        .chunks(block * width)
        .zip(bins.chunks(block * features))
    {
        let bins = Bins {
            values: &transpose(values, features),
            rows: rows.len() / width,
        };
        with_field!(engine, F => add_histograms_vartime::<F, _>(engine, rows, &bins, &sizes, out))?;
    }
    Ok(())
}

fn bins_in_use<Bin: Copy + Ord + Default + Into<u32>>(bins: &[Bin], features: usize) -> Vec<usize> {
    let mut largest = vec![Bin::default(); features];
    for row in bins.chunks_exact(features) {
        for (largest, &bin) in largest.iter_mut().zip(row) {
            *largest = bin.max(*largest);
        }
    }
    largest.iter().map(|&bin| bin.into() as usize + 1).collect()
}

/// From one row after another to one column after another.
pub fn transpose<Bin: Copy + Default>(bins: &[Bin], features: usize) -> Vec<Bin> {
    // So many rows stay in the cache from one column to the next.
    const TILE: usize = 64;
    let mut out = vec![Bin::default(); bins.len()];
    for (tile, rows) in bins.chunks(TILE * features).enumerate() {
        for (feature, column) in out.chunks_mut(bins.len() / features).enumerate() {
            for (bin, row) in column[tile * TILE..]
                .iter_mut()
                .zip(rows.chunks_exact(features))
            {
                *bin = row[feature];
            }
        }
    }
    out
}

/// Adds the histograms of one block of rows to `out`, which has an equal part for each column.
pub fn add_histograms_vartime<F: Field, Bin: Copy + Into<u32> + Sync>(
    engine: &Engine,
    rows: &[Point],
    bins: &Bins<Bin>,
    sizes: &[usize],
    out: &mut [Point],
) -> Result<()> {
    let width = rows.len() / bins.rows;
    let bundles = bins.bundles_vartime(sizes, width);
    // A bundle's fullest cell is the total less the others, which makes sparse data cheap.
    let fullest: f64 = bundles.iter().map(|bundle| usual_share(bundle)).sum();
    let total_pays = (fullest - 1.0) * bins.rows as f64 > sizes.iter().sum::<usize>() as f64;
    let total = total_pays.then(|| total_vartime(&mut Batch::<F>::default(), rows, width));
    let block = Block { rows, bins, total };

    let mut parts: Vec<_> = out.chunks_mut(out.len() / sizes.len()).map(Some).collect();
    let group = engine.job_size(bundles.len(), 1, ((1 << 19) / rows.len()).max(1));
    let jobs = bundles.chunks(group).map(|bundles| {
        let own = bundles.iter().flatten().map(|column| {
            let part = parts[column.index].take().expect("a column has one bundle");
            &mut part[..column.size * width]
        });
        (bundles, own.collect::<Vec<_>>())
    });
    engine.for_each(jobs, |(batch, segments), (bundles, mut parts)| {
        let mut sums = block.histograms_vartime::<F>(batch, segments, bundles);
        accumulate_vartime(batch, &mut sums, &parts.concat(), false);
        let points = parts.iter_mut().flat_map(|part| part.iter_mut());
        points.zip(sums).for_each(|(point, sum)| *point = sum);
        Ok(())
    })
}

struct Block<'a, Bin> {
    rows: &'a [Point],
    bins: &'a Bins<'a, Bin>,
    total: Option<Vec<Point>>,
}

impl<Bin: Copy + Into<u32>> Block<'_, Bin> {
    /// The bins in use of one column after another.
    fn histograms_vartime<F: Field>(
        &self,
        batch: &mut Batch<F>,
        segments: &mut Segments,
        bundles: &[Bundle],
    ) -> Vec<Point> {
        let width = self.rows.len() / self.bins.rows;
        let (mut keys, mut left_out) = (Vec::new(), Vec::new());
        segments.clear();
        for bundle in bundles {
            self.bins.find_cells(bundle, &mut keys);
            let entries = keys.iter().enumerate();
            let entries = entries.map(|(row, &cell)| (cell as usize, Pick::new(row, false)));
            let skip = |sizes: &[usize]| {
                self.total.as_ref()?;
                let fullest = (0..sizes.len()).max_by_key(|&cell| sizes[cell])?;
                left_out.push(fullest);
                Some(fullest)
            };
            segments.push_sorted_vartime(cells(bundle), skip, entries);
        }
        let tables = bundles.iter().map(Vec::as_slice).collect();
        let mut sums = margins_vartime(batch, segments, tables, self.rows, width);
        if let Some(total) = &self.total {
            restore_vartime(batch, segments, bundles, &left_out, total, &mut sums);
        }
        sums
    }
}

/// Takes a list of rows for each cell of each table, and gives each column's histogram.
///
/// A table is summed into two smaller ones, for the two halves of its columns, and so on.
fn margins_vartime<F: Field>(
    batch: &mut Batch<F>,
    segments: &mut Segments,
    tables: Vec<&[Column]>,
    rows: &[Point],
    width: usize,
) -> Vec<Point> {
    if tables.iter().all(|table| table.len() == 1) {
        return segments.sum_vartime(batch, rows, width);
    }
    let filled = segments.drop_empty_vartime();
    let sums = segments.sum_vartime(batch, rows, width);

    segments.clear();
    let (mut halves, mut first) = (Vec::new(), 0);
    for table in tables {
        let position = |list: usize| filled.partition_point(|&other| other < list);
        let own = position(first)..position(first + cells(table));
        let (high, low) = table.split_at(table.len().div_ceil(2));
        for (half, below) in [(high, cells(low)), (low, 1)] {
            if half.is_empty() {
                continue;
            }
            let size = cells(half);
            let key = |row: usize| (filled[row] - first) / below % size;
            let entries = own.clone().map(|row| (key(row), Pick::new(row, false)));
            segments.push_sorted_vartime(size, |_| None, entries);
            halves.push(half);
        }
        first += cells(table);
    }
    margins_vartime(batch, segments, halves, &sums, width)
}

/// Adds the cell that each bundle has left out. It is what a histogram lacks of the total.
fn restore_vartime<F: Field>(
    batch: &mut Batch<F>,
    segments: &mut Segments,
    bundles: &[Bundle],
    left_out: &[usize],
    total: &[Point],
    sums: &mut [Point],
) {
    let (width, mut first, mut lacking) = (total.len(), 0, Vec::new());
    segments.clear();
    for (bundle, &cell) in bundles.iter().zip(left_out) {
        for (place, column) in bundle.iter().enumerate() {
            let bin = first + cell / cells(&bundle[place + 1..]) % column.size;
            segments.push((first..first + column.size).filter(|&other| other != bin));
            lacking.push(bin);
            first += column.size;
        }
    }
    let others = segments.sum_vartime(batch, sums, width);
    let mut rest = total.repeat(lacking.len());
    accumulate_vartime(batch, &mut rest, &others, true);
    for (bin, row) in lacking.iter().zip(rest.chunks(width)) {
        sums[bin * width..][..width].copy_from_slice(row);
    }
}
