//! Giant steps. A *tile* is the values of j whose distance from a centre lies in a *ring*.
//!
//! With Q = m·G − centre·G and T = j·2^ℓ₁·G, x(Q ± T) = ((y_Q ∓ y_T)/(x_Q − x_T))² − x_Q − x_T. Both
//! signs share the denominator, and no y is computed. Lanes hold different tiles, which may belong
//! to many points or to one, so a single search fills the vectors as well as a large batch does.

use std::ops::RangeInclusive;

use super::Table;
use crate::Point;
use crate::curve::batch::{BATCH, Batch};
use crate::curve::fixed_base::GENERATOR;
use crate::field::{Field, power::invert_unless_zero_vartime};

#[derive(Clone, Copy)]
pub struct Tile {
    /// The index of the point.
    pub target: usize,
    pub centre: i128,
}

pub struct Scanner<F> {
    batch: Batch<F>,
    inverses: Vec<F>,
    prefixes: Vec<F>,
}

impl<F> Default for Scanner<F> {
    fn default() -> Self {
        let (batch, inverses, prefixes) = Default::default();
        Self {
            batch,
            inverses,
            prefixes,
        }
    }
}

impl<F: Field> Scanner<F> {
    /// The logarithms within ±`limit` that lie in the tiles, each with its target.
    pub fn scan_vartime(
        &mut self,
        table: &Table,
        points: &[Point],
        tiles: &[Tile],
        ring: RangeInclusive<usize>,
        limit: i64,
    ) -> Vec<(usize, i64)> {
        self.subtract_vartime(points, tiles);
        let (mut guesses, (inner, reach)) = (Vec::new(), ring.into_inner());
        for (tag, i) in self.step_vartime(table, tiles.len(), inner, reach) {
            let (j, index) = (tag as usize / tiles.len(), tag as usize % tiles.len());
            let Tile { target, centre } = tiles[index];
            let giant = centre + ((j as i128 - reach as i128) << table.bits());
            let both = [giant + i128::from(i), giant - i128::from(i)];
            let within = both.into_iter().filter(|m| m.abs() <= limit.into());
            guesses.extend(within.map(|centre| Tile { target, centre }));
        }
        let mut found = Vec::new();
        for guesses in guesses.chunks(BATCH) {
            self.subtract_vartime(points, guesses);
            let right = (0..guesses.len()).filter(|&index| self.batch.is_identity(index));
            found.extend(right.map(|index| (guesses[index].target, guesses[index].centre as i64)));
        }
        found
    }

    /// Leaves each tile's Q in the batch.
    fn subtract_vartime(&mut self, points: &[Point], tiles: &[Tile]) {
        self.batch
            .start_vartime(tiles.len(), |index| &points[tiles[index].target]);
        GENERATOR.add_integers_vartime(&mut self.batch, tiles.iter().map(|tile| -tile.centre));
    }

    /// Pairs of (reach + j) · `tiles` + tile and i, for which Q may be (j·2^ℓ₁ ± i)·G.
    fn step_vartime(
        &mut self,
        table: &Table,
        tiles: usize,
        inner: usize,
        reach: usize,
    ) -> Vec<(u32, u32)> {
        F::enabled(
            #[inline(always)]
            || {
                let centres = &self.batch.sums;
                let mut lookups = table.lookups();
                let tag = |j: isize, vector: usize| {
                    (reach.wrapping_add_signed(j) * tiles + vector * F::LANES) as u32
                };
                let live = |vector: usize| F::LANES.min(tiles - vector * F::LANES);
                // The table has no entry for i = 0, so those cases show up as an identity or a
                // zero denominator. Such a lane then looks up nonsense, which does no harm.
                let mut exact = Vec::new();
                let mut note_exact = |lanes: u8, j: isize, vector: usize| {
                    let lanes = (0..live(vector)).filter(|lane| lanes >> lane & 1 == 1);
                    exact.extend(lanes.map(|lane| (tag(j, vector) + lane as u32, 0)));
                };
                for (vector, q) in centres.iter().enumerate().filter(|_| inner == 0) {
                    note_exact(q.identity, 0, vector);
                    lookups.ask_vartime(&q.x.low_words()[..live(vector)], tag(0, vector));
                }

                let per_inversion = (BATCH / F::LANES).div_ceil(centres.len());
                let skipped = inner.saturating_sub(1);
                for (block, giants) in table.giants[skipped..reach]
                    .chunks(per_inversion)
                    .enumerate()
                {
                    self.inverses.clear();
                    for giant in giants {
                        let x = F::splat(&giant.x);
                        for q in centres {
                            self.inverses.push(q.x.sub(x));
                        }
                    }
                    invert_unless_zero_vartime(&mut self.inverses, &mut self.prefixes);
                    let steps = giants.iter().zip(self.inverses.chunks(centres.len()));
                    for (j, (giant, inverses)) in
                        ((skipped + block * per_inversion + 1) as isize..).zip(steps)
                    {
                        let (x, y) = (F::splat(&giant.x), F::splat(&giant.y));
                        for (vector, (q, inverse)) in centres.iter().zip(inverses).enumerate() {
                            let vertical = inverse.zeros_vartime();
                            if vertical != 0 {
                                note_exact(vertical, j, vector);
                                note_exact(vertical, -j, vector);
                            }
                            let (down, up) = (q.y.add(y).mul(*inverse), q.y.sub(y).mul(*inverse));
                            let both = q.x.add(x);
                            let down = down.square_minus([both]).low_words();
                            let up = up.square_minus([both]).low_words();
                            lookups.ask_vartime(&down[..live(vector)], tag(j, vector));
                            lookups.ask_vartime(&up[..live(vector)], tag(-j, vector));
                        }
                    }
                }
                lookups.answer_all_but_vartime(0);
                exact.append(&mut lookups.matches);
                exact
            },
        )
    }
}
