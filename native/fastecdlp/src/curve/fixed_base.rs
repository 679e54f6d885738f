//! Multiples of a point that is known in advance, from a table of signed windows.

use once_cell::race::OnceBox;
use zeroize::Zeroizing;

use super::Point;
use super::batch::{Batch, Pick};
use crate::field::Field;

const WINDOW_BITS: usize = 12;
const HALF: usize = 1 << (WINDOW_BITS - 1);
/// Enough for 264 bits.
pub const WINDOWS: usize = 22;

/// `base`, 2 · `base`, …, `count` · `base`, for a count that is a power of two.
pub fn multiples_vartime<F: Field>(batch: &mut Batch<F>, base: Point, count: usize) -> Vec<Point> {
    let mut out = vec![base];
    while out.len() < count {
        batch.start_vartime(out.len(), |index| &out[index]);
        batch.add_to_all_vartime(&out[out.len() - 1]);
        batch.finish_vartime(|_, point| out.push(point));
    }
    out
}

/// The table is built on first use, without a lock that a forked process could inherit.
pub struct FixedBase {
    base: Point,
    table: OnceBox<Vec<Point>>,
}

pub static GENERATOR: FixedBase = FixedBase::new(Point::GENERATOR);

impl FixedBase {
    pub const fn new(base: Point) -> Self {
        let table = OnceBox::new();
        Self { base, table }
    }

    fn table_vartime<F: Field>(&self) -> &[Point] {
        self.table.get_or_init(|| {
            let mut batch = Batch::<F>::default();
            let mut table = Vec::with_capacity(WINDOWS * HALF);
            let mut base = self.base;
            for _ in 0..WINDOWS {
                table.extend(multiples_vartime(&mut batch, base, HALF));
                base = multiples_vartime(&mut batch, table[table.len() - 1], 2)[1];
            }
            Box::new(table)
        })
    }

    /// Adds d · 2^(12 · window) · base to each sum, where d is the code's low 12 bits less 2048.
    pub fn add_window_vartime<F: Field>(
        &self,
        batch: &mut Batch<F>,
        window: usize,
        codes: impl Iterator<Item = u16>,
    ) {
        let digits = codes.map(|code| i32::from(code) % (2 * HALF as i32) - HALF as i32);
        // A zero picks the place past the window, which stands for the identity.
        let place = |digit: i32| digit.unsigned_abs().wrapping_sub(1).min(HALF as u32) as usize;
        let picks: Vec<Pick> = digits
            .map(|digit| Pick::new(place(digit), digit < 0))
            .collect();
        let picks = Zeroizing::new(picks);
        if picks.iter().any(|pick| pick.index() < HALF) {
            batch.add_picks_vartime(&self.table_vartime::<F>()[window * HALF..][..HALF], &picks);
        }
    }

    /// Adds m · base to each sum, for m within ±2⁷⁰.
    pub fn add_integers_vartime<F: Field>(
        &self,
        batch: &mut Batch<F>,
        integers: impl Iterator<Item = i128> + Clone,
    ) {
        // With 2048 added in every window, the plain digits are the codes.
        const OFFSET: i128 = 0x800_800_800_800_800_800;
        let all_bits = (integers.clone()).fold(0, |bits, m| bits | m.unsigned_abs());
        // Two more bits make room for the sign and the carry.
        let bits = (u128::BITS - all_bits.leading_zeros() + 2) as usize;
        for window in 0..bits.div_ceil(WINDOW_BITS).min(6) {
            let code = |m: i128| ((m + OFFSET) >> (WINDOW_BITS * window)) as u16;
            self.add_window_vartime(batch, window, integers.clone().map(code));
        }
    }
}
