//! k · P for one secret k and many public points.
//!
//! The curve has the map φ(x, y) = (βx, y) = λ · (x, y), so k = k₁ + k₂λ with both halves within
//! ±2¹²⁸ (Gallant, Lambert and Vanstone). Each half is made odd and written in 32 odd digits from
//! −15 to 15. No digit is zero, so every key costs the same doublings and additions, and each
//! lookup reads the whole table. A window's two multiples, d₁·P and d₂·φ(P), never share an x. So all
//! such pairs are added in affine form under one inversion, which takes 6 products in place of the
//! 11 of a Jacobian addition.
//!
//! The Jacobian addition fails on P ± P. That needs a running sum (a + bλ) · P whose (a, b) differs
//! from a pair of digits by a vector of the lattice a + bλ ≡ 0. Its shortest vector is near 2¹²⁸, so only
//! the last window can fail, and only for a few thousand of the 2²⁵⁶ keys. [`Secret::from_bytes`]
//! finds those by trying the generator, and refuses them.
//!
//! The only variable-time code here is [`Ladder::tabulate_vartime`], which sees the points and not
//! the key. The only fact about a key that steers a branch is whether it is refused.

use std::ops::Range;

use k256::Scalar;
use k256::elliptic_curve::bigint::{Limb, U256};
use k256::elliptic_curve::{PrimeField, ops::Reduce, scalar::IsHigh};
use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};
use zeroize::{Zeroize, Zeroizing};

use super::batch::Batch;
use super::jacobian::{Jacobian, to_affine};
use super::{Affine, Point};
use crate::declassify::declassify;
use crate::error::require;
use crate::field::power::invert_all;
use crate::field::{Field, Portable, Words, words};
use crate::{Engine, Error, Result};

const BETA: Words = words("7ae96a2b657c07106e64479eac3434e99cf0497512f58995c1396c28719501ee");
const LAMBDA: U256 =
    U256::from_be_hex("5363ad4cc05c30e0a5261c028812645a122e22ea20816678df02967c1b23bd72");
/// The second coordinates of the lattice basis are −B1 and B2, and Gᵢ is 2³⁸⁴/n times the other.
const B1: u128 = 0xe4437ed6010e88286f547fa90abfe4c3;
const B2: u128 = 0x3086d221a7d46bcde86c90e49284eb15;
const G1: U256 =
    U256::from_be_hex("3086d221a7d46bcde86c90e49284eb153daa8a1471e8ca7fe893209a45dbb031");
const G2: U256 =
    U256::from_be_hex("e4437ed6010e88286f547fa90abfe4c4221208ac9df506c61571b4ae8ac47f71");

const WINDOWS: usize = 32;
/// Points whose windows share an inversion.
const GROUP: usize = 32;

/// All ones or all zeros. `Choice` hides from the compiler that there are only two values.
fn mask(choice: Choice) -> u64 {
    u64::from(choice.unwrap_u8()).wrapping_neg()
}

/// One half of the scalar, ±(size), as (size | 1) = Σ (2 · nibbleᵢ − 15) · 16ⁱ.
#[derive(Clone, Copy, Default)]
struct Half {
    nibbles: u128,
    negative: u8,
    even: u8,
}

impl zeroize::DefaultIsZeroes for Half {}

impl Half {
    fn new(half: Scalar) -> Self {
        let negative = half.is_high();
        let bytes = Scalar::conditional_select(&half, &-half, negative).to_bytes();
        debug_assert_eq!(bytes[..16], [0; 16]);
        let size = u128::from_be_bytes(bytes[16..].try_into().expect("16 bytes"));
        Self {
            nibbles: size >> 1 | 1 << 127,
            negative: negative.unwrap_u8(),
            even: !size as u8 & 1,
        }
    }

    fn nibble(&self, window: usize) -> u8 {
        (self.nibbles >> (4 * window)) as u8 & 15
    }
}

/// A secret scalar, wiped when dropped.
pub struct Secret {
    scalar: Scalar,
    halves: [Half; 2],
}

impl Drop for Secret {
    fn drop(&mut self) {
        self.scalar.zeroize();
        self.halves.zeroize();
    }
}

impl Secret {
    /// Draws a scalar from the operating system.
    pub fn random() -> Result<Self> {
        let mut bytes = Zeroizing::new([0; 32]);
        loop {
            getrandom::fill(&mut *bytes).map_err(|_| Error::NoRandomness)?;
            if let Ok(secret) = Self::from_bytes(&*bytes) {
                return Ok(secret);
            }
        }
    }

    /// Reads 32 big-endian bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        const INVALID: Error = Error::InvalidArgument("not a usable secret scalar");
        let bytes: &[u8; 32] = bytes.try_into().map_err(|_| INVALID)?;
        let scalar = Scalar::from_repr((*bytes).into()).unwrap_or(Scalar::ZERO);
        if declassify(scalar.is_zero().unwrap_u8()) == 1 {
            return Err(INVALID);
        }
        let rounded = |g: &U256| {
            let high = U256::from(&scalar).mul_wide(g).1 >> 127;
            Scalar::reduce(high.adc(&U256::ONE, Limb::ZERO).0 >> 1)
        };
        let k2 = rounded(&G1) * Scalar::from_u128(B1) - rounded(&G2) * Scalar::from_u128(B2);
        let k1 = scalar - k2 * Scalar::reduce(LAMBDA);
        let halves = [Half::new(k1), Half::new(k2)];
        let secret = Self { scalar, halves };
        let failed = secret.public().y.ct_eq(&Point::IDENTITY.y);
        if declassify(failed.unwrap_u8()) == 1 {
            return Err(INVALID);
        }
        Ok(secret)
    }

    pub fn to_bytes(&self) -> Zeroizing<[u8; 32]> {
        Zeroizing::new(self.scalar.to_bytes().into())
    }

    /// 1/k.
    pub fn inverse(&self) -> Result<Self> {
        let inverse = Zeroizing::new(self.scalar.invert().unwrap_or(Scalar::ZERO));
        Self::from_bytes(&*Zeroizing::new(<[u8; 32]>::from(inverse.to_bytes())))
    }

    /// k · G.
    pub fn public(&self) -> Point {
        let mut out = [Point::IDENTITY];
        Ladder::<Portable>::default().multiply(self, &[Point::GENERATOR], &mut out);
        out[0]
    }

    /// k · P for every point.
    pub fn multiply(&self, engine: &Engine, points: &[Point], out: &mut [Point]) -> Result<()> {
        require(points.len() == out.len(), "lengths differ")?;
        if points.len() == 1 {
            // Idle lanes would cost more than the vectors save.
            Ladder::<Portable>::default().multiply(self, points, out);
            return Ok(());
        }
        let size = engine.job_size(points.len(), 16, 512);
        let jobs = points.chunks(size).zip(out.chunks_mut(size));
        with_field!(engine, F => engine.for_each(jobs, |ladder: &mut Ladder<F>, (points, out)| {
            ladder.multiply(self, points, out);
            Ok(())
        }))
    }
}

/// A multiple of P as x, the x of its image under φ, and y.
#[derive(Clone, Copy)]
struct Multiple<F> {
    x: [F; 2],
    y: F,
}

/// (2 · nibble − 15) · ±P for the first half, and its image under φ for the second.
fn lookup<F: Field>(table: &[Multiple<F>], side: usize, half: &Half, nibble: u8) -> (F, F) {
    F::enabled(
        #[inline(always)]
        || {
            let below_zero = (nibble >> 3) ^ 1;
            let position = (nibble ^ below_zero.wrapping_neg()) & 7;
            let (mut x, mut y) = (F::small(0), F::small(0));
            for (index, multiple) in (0u8..).zip(table) {
                let here = mask(index.ct_eq(&position));
                x = x.blend_secret(here, multiple.x[side]);
                y = y.blend_secret(here, multiple.y);
            }
            let negative = mask(Choice::from(below_zero ^ half.negative));
            (x, y.blend_secret(negative, y.neg()))
        },
    )
}

struct Ladder<F> {
    batch: Batch<F>,
    /// P, 3P, …, 15P for each vector.
    tables: Vec<[Multiple<F>; 8]>,
    /// For each vector of a group and each window: d₁·P, and later d₁·P + d₂·φ(P).
    terms: Vec<(F, F)>,
    /// The x of d₂·φ(P), and how far its y is above that of d₁·P.
    seconds: Vec<(F, F)>,
    inverses: Vec<F>,
    prefixes: Vec<F>,
}

impl<F> Default for Ladder<F> {
    fn default() -> Self {
        let (batch, tables, terms, seconds, inverses, prefixes) = Default::default();
        Self {
            batch,
            tables,
            terms,
            seconds,
            inverses,
            prefixes,
        }
    }
}

impl<F: Field> Ladder<F> {
    /// Uses `doubles` as scratch. Idle lanes get the generator, so that no denominator is zero.
    #[inline(always)]
    fn tabulate_vartime(&mut self, points: &[Point], doubles: &mut [Point]) {
        self.batch
            .start_vartime(points.len(), |index| &points[index]);
        self.batch.double_vartime();
        self.batch
            .finish_vartime(|index, point| doubles[index] = point);
        self.batch
            .start_vartime(points.len(), |index| &points[index]);
        let (zero, beta) = (F::small(0), F::splat(&BETA));
        let idle = Affine::<F>::gather_vartime(|_| &Point::GENERATOR);
        let blank = Multiple {
            x: [zero; 2],
            y: zero,
        };
        self.tables.resize(self.batch.sums.len(), [blank; 8]);
        if F::LANES == 1 && points.len() == 1 && points[0] != Point::IDENTITY {
            self.tabulate_alone(&points[0], &doubles[0]);
            return;
        }
        for position in 0..8 {
            if position > 0 {
                self.batch.add_points_vartime(doubles, false);
            }
            for (table, p) in self.tables.iter_mut().zip(&self.batch.sums) {
                let (x, y) = (p.x.blend(p.identity, idle.x), p.y.blend(p.identity, idle.y));
                table[position] = Multiple {
                    x: [x, x.mul(beta)],
                    y,
                };
            }
        }
    }

    /// One point has no others to share an inversion with, so its multiples share one.
    fn tabulate_alone(&mut self, point: &Point, double: &Point) {
        let ((x, y), double) = (F::load(|_| point), F::load(|_| double));
        let mut sums = [Jacobian::from_affine(x, y); 8];
        for position in 1..8 {
            sums[position] = sums[position - 1];
            sums[position].add(&double);
        }
        let mut halves = sums.map(|sum| sum.z.add(sum.z));
        invert_all(&mut halves, &mut self.prefixes);
        for (position, multiple) in self.tables[0].iter_mut().enumerate() {
            let (x, y) = to_affine(sums[position].x, sums[position].w, halves[position]);
            (multiple.x, multiple.y) = ([x, x.mul(F::splat(&BETA))], y);
        }
    }

    /// Fills `terms` for these vectors.
    fn pair_up(&mut self, vectors: Range<usize>, halves: &[Half; 2]) {
        F::enabled(
            #[inline(always)]
            || {
                self.terms.clear();
                self.seconds.clear();
                self.inverses.clear();
                for table in &self.tables[vectors] {
                    for window in 0..WINDOWS {
                        let (x1, y1) = lookup(table, 0, &halves[0], halves[0].nibble(window));
                        let (x2, y2) = lookup(table, 1, &halves[1], halves[1].nibble(window));
                        self.terms.push((x1, y1));
                        self.seconds.push((x2, y2.sub(y1)));
                        self.inverses.push(x2.sub(x1));
                    }
                }
                invert_all(&mut self.inverses, &mut self.prefixes);
                for (slope, (_, rise)) in self.inverses.iter_mut().zip(&self.seconds) {
                    *slope = slope.mul(*rise);
                }
                let chords = self.seconds.iter().zip(&self.inverses);
                for ((x1, y1), ((x2, _), slope)) in self.terms.iter_mut().zip(chords) {
                    let x3 = slope.square_minus([*x1, *x2]);
                    (*x1, *y1) = (x3, slope.mul_minus(x1.sub(x3), [*y1]));
                }
            },
        );
    }

    #[inline(always)]
    fn climb(table: &[Multiple<F>], terms: &[(F, F)], halves: &[Half; 2]) -> Jacobian<F> {
        let (x, y) = terms[WINDOWS - 1];
        let mut sum = Jacobian::from_affine(x, y);
        for term in terms[..WINDOWS - 1].iter().rev() {
            sum.double::<4>();
            sum.add(term);
        }
        // An even half was raised by one, which the digit −1 takes back.
        for (side, half) in halves.iter().enumerate() {
            let (mut lowered, even) = (sum, mask(Choice::from(half.even)));
            lowered.add(&lookup(table, side, half, 7));
            sum.x = sum.x.blend_secret(even, lowered.x);
            sum.w = sum.w.blend_secret(even, lowered.w);
            sum.z = sum.z.blend_secret(even, lowered.z);
        }
        sum
    }

    fn multiply(&mut self, secret: &Secret, points: &[Point], out: &mut [Point]) {
        F::enabled(
            #[inline(always)]
            || {
                self.tabulate_vartime(points, out);
                let (vectors, group) = (self.tables.len(), GROUP / F::LANES);
                let mut inverses = Vec::with_capacity(vectors);
                for first in (0..vectors).step_by(group) {
                    self.pair_up(first..vectors.min(first + group), &secret.halves);
                    for (vector, terms) in (first..).zip(self.terms.chunks(WINDOWS)) {
                        let sum = Self::climb(&self.tables[vector], terms, &secret.halves);
                        let p = &mut self.batch.sums[vector];
                        (p.x, p.y) = (sum.x, sum.w);
                        // Only a key on trial can fail, and that is tried on one lane.
                        let failed = if F::LANES == 1 {
                            declassify(sum.z.zeros())
                        } else {
                            0
                        };
                        p.identity |= failed;
                        inverses.push(sum.z.add(sum.z).blend(failed, F::small(1)));
                    }
                }
                invert_all(&mut inverses, &mut self.prefixes);
                let products = self.batch.sums.iter().zip(&inverses);
                for ((p, &half), out) in products.zip(out.chunks_mut(F::LANES)) {
                    let (x, y) = to_affine(p.x, p.y, half);
                    let x = x.blend(p.identity, F::small(0));
                    let y = y.blend(p.identity, F::small(0));
                    F::store(x, y, |lane, point| {
                        if let Some(out) = out.get_mut(lane) {
                            *out = point;
                        }
                    });
                }
            },
        );
    }
}
