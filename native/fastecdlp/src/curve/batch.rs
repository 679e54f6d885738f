//! The workhorse: many independent affine additions that share one inversion.
//!
//! With λ = (y₂ − y₁)/(x₂ − x₁), the sum is x₃ = λ² − x₁ − x₂ and y₃ = λ(x₁ − x₃) − y₁. A forward
//! pass multiplies the denominators together and a backward pass peels their inverses off, so an
//! addition costs five products and a square. Lanes that hold the identity, P + P or P − P are
//! settled in the forward pass, and put no zero into the shared product.

use super::{Affine, Point};
use crate::field::{Field, MAX_LANES, Mask, power::invert};
use crate::prefetch::prefetch;

/// Points per batch: enough to pay for the inversion, and few enough to stay in the L2 cache.
pub const BATCH: usize = 2048;

/// A position in a slice of points, with a sign.
#[derive(Clone, Copy, Default)]
pub struct Pick(u32);

/// Picks may spell out a nonce.
impl zeroize::DefaultIsZeroes for Pick {}

impl Pick {
    /// Picks the identity.
    pub const NONE: Self = Self(u32::MAX << 1);
    /// Slices to pick from are shorter than this.
    pub const LIMIT: usize = (u32::MAX >> 1) as usize;

    #[inline(always)]
    pub fn new(index: usize, negative: bool) -> Self {
        debug_assert!(index < Self::LIMIT);
        Self((index as u32) << 1 | u32::from(negative))
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        (self.0 >> 1) as usize
    }

    #[inline(always)]
    pub fn is_negative(self) -> bool {
        self.0 & 1 == 1
    }
}

/// Loads one vector of picks, and prefetches a later one.
#[inline(always)]
fn gather_vartime<F: Field>(points: &[Point], picks: &[Pick], vector: usize) -> Affine<F> {
    const AHEAD: usize = 24;
    let rest = &picks[vector * F::LANES..];
    if let Some(later) = rest.get(AHEAD..AHEAD + F::LANES) {
        let place = |pick: &Pick| points.as_ptr().wrapping_add(pick.index());
        later.iter().map(place).for_each(prefetch);
        // In a `Vec`, a point may lie across two cache lines.
        if !points.as_ptr().addr().is_multiple_of(size_of::<Point>()) {
            for point in later.iter().map(place) {
                prefetch(point.wrapping_add(1));
            }
        }
    }
    let mut padded = [Pick::NONE; MAX_LANES];
    let own = rest.get(..F::LANES).unwrap_or_else(|| {
        padded[..rest.len()].copy_from_slice(rest);
        &padded[..F::LANES]
    });
    let pick = |lane: usize| own[lane];
    let negative = (0..F::LANES).fold(0, |mask, lane| {
        mask | Mask::from(pick(lane).is_negative()) << lane
    });
    Affine::gather_vartime(|lane| points.get(pick(lane).index()).unwrap_or(&Point::IDENTITY))
        .negate_vartime(negative)
}

struct Slope<F> {
    vector: usize,
    /// The numerator times all earlier denominators, and later λ.
    rise: F,
    run: F,
    /// Lanes whose sum is already in place.
    settled: Mask,
    doubled: Mask,
}

/// Running sums.
pub struct Batch<F> {
    pub sums: Vec<Affine<F>>,
    len: usize,
    slopes: Vec<Slope<F>>,
}

impl<F> Default for Batch<F> {
    fn default() -> Self {
        Self {
            sums: Vec::new(),
            len: 0,
            slopes: Vec::new(),
        }
    }
}

impl<F: Field> Batch<F> {
    #[inline(always)]
    fn fill(&mut self, len: usize, mut vector: impl FnMut(usize) -> Affine<F>) {
        self.len = len;
        self.sums.clear();
        self.sums.reserve(len.div_ceil(F::LANES));
        for index in 0..len.div_ceil(F::LANES) {
            self.sums.push(vector(index));
        }
    }

    /// Starts `len` sums at the given points.
    pub fn start_vartime<'a>(&mut self, len: usize, point: impl Fn(usize) -> &'a Point) {
        F::enabled(
            #[inline(always)]
            || {
                self.fill(
                    len,
                    #[inline(always)]
                    |vector| {
                        Affine::gather_vartime(|lane| match vector * F::LANES + lane {
                            index if index < len => point(index),
                            _ => &Point::IDENTITY,
                        })
                    },
                );
            },
        );
    }

    pub fn start_picks_vartime(&mut self, points: &[Point], picks: &[Pick]) {
        F::enabled(
            #[inline(always)]
            || {
                self.fill(
                    picks.len(),
                    #[inline(always)]
                    |vector| gather_vartime(points, picks, vector),
                );
            },
        );
    }

    /// Hands every sum to `put`.
    pub fn finish_vartime(&self, mut put: impl FnMut(usize, Point)) {
        F::enabled(
            #[inline(always)]
            || {
                for (vector, sum) in self.sums.iter().enumerate() {
                    sum.store_vartime(|lane, point| {
                        if vector * F::LANES + lane < self.len {
                            put(vector * F::LANES + lane, point);
                        }
                    });
                }
            },
        );
    }

    pub fn is_identity(&self, index: usize) -> bool {
        self.sums[index / F::LANES].identity >> (index % F::LANES) & 1 == 1
    }

    /// Adds one pick to each of the first `picks.len()` sums.
    pub fn add_picks_vartime(&mut self, points: &[Point], picks: &[Pick]) {
        self.add_vartime(
            picks.len(),
            #[inline(always)]
            |vector, _| gather_vartime(points, picks, vector),
        );
    }

    /// Adds or subtracts point by point.
    pub fn add_points_vartime(&mut self, points: &[Point], subtract: bool) {
        let negative = if subtract { F::ALL } else { 0 };
        self.add_vartime(
            points.len(),
            #[inline(always)]
            |vector, _| Affine::load_vartime(points, vector).negate_vartime(negative),
        );
    }

    /// Adds the same point to every sum.
    pub fn add_to_all_vartime(&mut self, point: &Point) {
        let term = F::enabled(
            #[inline(always)]
            || Affine::gather_vartime(|_| point),
        );
        self.add_vartime(self.len, |_, _| term);
    }

    pub fn double_vartime(&mut self) {
        self.add_vartime(self.len, |_, sum| *sum);
    }

    /// Adds `term(vector, sum)` to the vectors that hold the first `len` sums.
    fn add_vartime(&mut self, len: usize, mut term: impl FnMut(usize, &Affine<F>) -> Affine<F>) {
        F::enabled(
            #[inline(always)]
            || {
                self.slopes.clear();
                self.slopes.reserve(self.sums.len());
                let mut product = F::small(1);
                for (vector, p) in self.sums[..len.div_ceil(F::LANES)].iter_mut().enumerate() {
                    let q = term(vector, p);
                    let mut slope = Slope {
                        vector,
                        rise: q.y.sub(p.y),
                        run: q.x.sub(p.x),
                        settled: 0,
                        doubled: 0,
                    };
                    if slope.run.zeros_vartime() | p.identity | q.identity != 0 {
                        settle_vartime(p, &q, &mut slope);
                        if slope.settled == F::ALL {
                            continue;
                        }
                    }
                    slope.rise = slope.rise.mul(product);
                    product = product.mul(slope.run);
                    self.slopes.push(slope);
                }
                if !self.slopes.is_empty() {
                    self.apply_vartime(invert(product));
                }
            },
        );
    }

    /// The backward pass. Short loops let the processor overlap their rounds.
    fn apply_vartime(&mut self, mut inverse: F) {
        F::enabled(
            #[inline(always)]
            || {
                for slopes in self.slopes.rchunks_mut(8) {
                    for slope in slopes.iter_mut().rev() {
                        slope.rise = slope.rise.mul(inverse);
                        inverse = inverse.mul(slope.run);
                    }
                    for slope in slopes.iter_mut() {
                        let x1 = self.sums[slope.vector].x;
                        if slope.doubled != 0 {
                            slope.run = slope.run.blend(slope.doubled, F::small(0));
                        }
                        slope.run = slope.rise.square_minus([x1, x1, slope.run]);
                    }
                    for slope in slopes.iter() {
                        let p = &mut self.sums[slope.vector];
                        let mut x3 = slope.run;
                        let mut y3 = slope.rise.mul_minus(p.x.sub(x3), [p.y]);
                        if slope.settled != 0 {
                            x3 = x3.blend(slope.settled, p.x);
                            y3 = y3.blend(slope.settled, p.y);
                        }
                        (p.x, p.y) = (x3, y3);
                    }
                }
            },
        );
    }
}

/// Deals with the lanes where the chord is undefined.
#[inline(always)]
fn settle_vartime<F: Field>(p: &mut Affine<F>, q: &Affine<F>, slope: &mut Slope<F>) {
    let same_x = slope.run.zeros_vartime() & !p.identity & !q.identity;
    slope.doubled = same_x & slope.rise.zeros_vartime();
    let opposite = same_x & !slope.doubled;
    slope.settled = p.identity | q.identity | opposite;
    if slope.doubled != 0 {
        slope.rise = slope.rise.blend(slope.doubled, p.x.square().triple());
        slope.run = slope.run.blend(slope.doubled, p.y.add(p.y));
    }
    slope.run = slope.run.blend(slope.settled, F::small(1));
    p.x = p.x.blend(p.identity, q.x);
    p.y = p.y.blend(p.identity, q.y);
    p.identity = p.identity & q.identity | opposite;
}
