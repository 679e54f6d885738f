//! Linear maps of points by plain integers. A *row* is `width` points that go through together.

mod bucket_sum;
mod bundles;
mod elementwise;
mod levels;
mod matmul;
mod segments;
#[cfg(test)]
mod tests;

pub use bucket_sum::bucket_sum_vartime;
pub use elementwise::{add_vartime, negate, running_sums_vartime, scale_vartime};
pub use matmul::matmul_vartime;

use crate::Point;
use crate::curve::batch::{BATCH, Batch};
use crate::field::Field;

/// Adds `terms` to `sums` on this thread.
fn accumulate_vartime<F: Field>(
    batch: &mut Batch<F>,
    sums: &mut [Point],
    terms: &[Point],
    subtract: bool,
) {
    for (sums, terms) in sums.chunks_mut(BATCH).zip(terms.chunks(BATCH)) {
        batch.start_vartime(sums.len(), |index| &sums[index]);
        batch.add_points_vartime(terms, subtract);
        batch.finish_vartime(|index, point| sums[index] = point);
    }
}

/// Rows per block: gathers from a block stay within the cache and its address translation.
fn block_rows(rows: usize, width: usize) -> usize {
    let most = ((1 << 18) / width).max(1 << 10);
    rows.div_ceil(rows.div_ceil(most).max(1)).max(1)
}
