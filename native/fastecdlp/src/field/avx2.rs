//! The portable kernel on AVX2: four elements, each in nine limbs of 29 bits.
//!
//! The multiplier takes 32 bits of a lane and gives 64, so the nine products of a column add up
//! with no carry between them. [`Avx2`] is always *reduced*: limbs 0 to 7 are below 2²⁹ + 2²⁶, and
//! limb 8 is below 2²⁴ + 2⁴. Such a number is below 2p, so zero is 0 or p, each in several forms.
//! Limbs i and i + 5 share a lane, which nearly halves the cost of sums, copies and lookups.
//!
//! Since 2²⁵⁶ ≡ 8·2²⁹ + 977, bits from 24 up in limb 8 fold into limbs 0 and 1, and limb 9 + i of a
//! product folds into limbs i and i + 1 times 32 as much.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{Field, MAX_LANES, Mask, Words};
use crate::Point;

const LOW_29: u64 = (1 << 29) - 1;
const LOW_24: u64 = (1 << 24) - 1;
const P: [u64; 9] = [
    LOW_29 - 976,
    LOW_29 - 8,
    LOW_29,
    LOW_29,
    LOW_29,
    LOW_29,
    LOW_29,
    LOW_29,
    LOW_24,
];

/// One limb of four elements.
#[derive(Clone, Copy)]
struct Limb(__m256i);

macro_rules! intrinsics {
    ($(fn $name:ident $(<const $n:ident: $kind:ty>)? ($($argument:tt)*) -> $out:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name $(<const $n: $kind>)? ($($argument)*) -> $out {
            // SAFETY: these touch no memory, and `with_field!` reaches this kernel only after
            // `Avx2::detected` has found the instructions.
            unsafe { $body }
        }
    )*};
}

impl Limb {
    intrinsics! {
        fn splat(value: u64) -> Self { Self(_mm256_set1_epi64x(value as i64)) }
        fn add(self, other: Self) -> Self { Self(_mm256_add_epi64(self.0, other.0)) }
        fn sub(self, other: Self) -> Self { Self(_mm256_sub_epi64(self.0, other.0)) }
        fn shr_halves(self, bits: Self) -> Self { Self(_mm256_srlv_epi32(self.0, bits.0)) }
        fn mul(self, other: Self) -> Self { Self(_mm256_mul_epu32(self.0, other.0)) }
        fn or(self, other: Self) -> Self { Self(_mm256_or_si256(self.0, other.0)) }
        fn xor(self, other: Self) -> Self { Self(_mm256_xor_si256(self.0, other.0)) }
        fn and(self, other: Self) -> Self { Self(_mm256_and_si256(self.0, other.0)) }
        fn shl(self, bits: usize) -> Self { Self(_mm256_sllv_epi64(self.0, Self::splat(bits as u64).0)) }
        fn shr(self, bits: usize) -> Self { Self(_mm256_srlv_epi64(self.0, Self::splat(bits as u64).0)) }
        fn equal(self, other: Self) -> Self { Self(_mm256_cmpeq_epi64(self.0, other.0)) }
        fn signs(self) -> Mask { _mm256_movemask_pd(_mm256_castsi256_pd(self.0)) as Mask }
        fn evens(self, other: Self) -> Self { Self(_mm256_unpacklo_epi64(self.0, other.0)) }
        fn odds(self, other: Self) -> Self { Self(_mm256_unpackhi_epi64(self.0, other.0)) }
        fn halves<const N: i32>(self, other: Self) -> Self { Self(_mm256_permute2x128_si256::<N>(self.0, other.0)) }
        fn new(lanes: Words) -> Self { Self(std::mem::transmute::<Words, __m256i>(lanes)) }
        fn lanes(self) -> Words { std::mem::transmute::<__m256i, Words>(self.0) }
    }

    #[inline(always)]
    fn low(self, bits: u64) -> Self {
        self.and(Self::splat(bits))
    }

    #[inline(always)]
    fn times(self, factor: u64) -> Self {
        self.mul(Self::splat(factor))
    }

    #[inline(always)]
    fn is_below(self, bound: u64) -> bool {
        self.lanes().iter().all(|&lane| lane < bound)
    }
}

#[inline(always)]
fn transpose([a, b, c, d]: [Limb; 4]) -> [Limb; 4] {
    let (ab0, ab1, cd0, cd1) = (a.evens(b), a.odds(b), c.evens(d), c.odds(d));
    [
        ab0.halves::<0x20>(cd0),
        ab1.halves::<0x20>(cd1),
        ab0.halves::<0x31>(cd0),
        ab1.halves::<0x31>(cd1),
    ]
}

/// Runs the block for each index, spelt out, since the compiler would leave a loop and keep the
/// limbs in memory.
macro_rules! each {
    ($index:ident in $($value:literal)* => $body:block) => {$({
        let $index: usize = $value;
        $body
    })*};
}

#[derive(Clone, Copy)]
pub struct Avx2([Limb; 5]);

/// The value of a lane whose halves hold limbs `index` and `index` + 5.
const fn pair(limbs: [u64; 9], index: usize) -> u64 {
    limbs[index] | if index < 4 { limbs[index + 5] << 32 } else { 0 }
}

/// Pair `index` of −Σ terms. Each limb of 2p is above any reduced limb, so none goes negative.
#[inline(always)]
fn minus<const N: usize>(terms: &[&Avx2; N], index: usize) -> Limb {
    const { assert!(N <= 3) };
    let mut out = Limb::splat(2 * N as u64 * pair(P, index));
    for term in terms {
        out = out.sub(term.0[index]);
    }
    out
}

/// Takes limbs 0 to 7 below 2²⁹ + 8, and limb 8 below 2⁴⁰.
#[inline(always)]
fn fold_top(mut limbs: [Limb; 9]) -> Avx2 {
    debug_assert!(limbs[8].is_below(1 << 40));
    let over = limbs[8].shr(24);
    limbs[0] = limbs[0].add(over.times(977));
    limbs[1] = limbs[1].add(over.shl(3));
    limbs[8] = limbs[8].low(LOW_24);
    Avx2::pack(limbs)
}

/// Takes pairs of limbs that are below 2³², and carries each limb one step.
#[inline(always)]
fn reduce_sum(sums: impl Fn(usize) -> Limb) -> Avx2 {
    const WIDTHS: [u64; 9] = [29, 29, 29, 29, 29, 29, 29, 29, 24];
    const MASKS: [u64; 9] = [
        LOW_29, LOW_29, LOW_29, LOW_29, LOW_29, LOW_29, LOW_29, LOW_29, LOW_24,
    ];
    let (mut out, mut carries) = ([Limb::splat(0); 5], [Limb::splat(0); 5]);
    each!(index in 0 1 2 3 4 => {
        let sum = sums(index);
        out[index] = sum.low(pair(MASKS, index));
        carries[index] = sum.shr_halves(Limb::splat(pair(WIDTHS, index)));
    });
    let over = carries[3].shr(32);
    Avx2([
        out[0].add(over.times(977)).add(carries[4].shl(32)),
        out[1].add(over.shl(3)).add(carries[0]),
        out[2].add(carries[1]),
        out[3].add(carries[2]),
        out[4].add(carries[3].low(u32::MAX.into())),
    ])
    .checked()
}

/// Takes the 17 columns of a product of reduced numbers, each below 2⁶² and the last below 2⁴⁹.
#[inline(always)]
fn reduce_product<const N: usize>(column: impl Fn(usize) -> Limb, terms: [&Avx2; N]) -> Avx2 {
    const FOLD: u64 = 32 * 977;
    // Limbs 8 to 16, and in `carry` limb 17, which is below 2²⁰.
    let (mut high, mut carry) = ([Limb::splat(0); 9], Limb::splat(0));
    each!(index in 0 1 2 3 4 5 6 7 8 => {
        let sum = column(8 + index).add(carry);
        (high[index], carry) = (sum.low(LOW_29), sum.shr(29));
    });
    // Limb 17 folds into limb 8 and into limb 9, which then stays below 2³⁰.
    let last = high[0].add(carry.times(FOLD)).add(high[8].shl(8));
    high[1] = high[1].add(carry.shl(8));
    let mut out = [Limb::splat(0); 9];
    let less = |index: usize| match index {
        ..5 => minus(&terms, index).low(u32::MAX.into()),
        _ => minus(&terms, index - 5).shr(32),
    };
    carry = Limb::splat(0);
    each!(index in 0 1 2 3 4 5 6 7 => {
        let mut sum = column(index).add(high[index + 1].times(FOLD)).add(less(index));
        if index > 0 {
            sum = sum.add(high[index].shl(8)).add(carry);
        }
        (out[index], carry) = (sum.low(LOW_29), sum.shr(29));
    });
    out[8] = last.add(less(8)).add(carry);
    fold_top(out)
}

/// A function of its own. Mixed with other code, the compiler loses track of which lanes have only
/// 32 bits, and then multiplies all 64.
#[inline(never)]
#[target_feature(enable = "avx2")]
fn product<const N: usize>(a: &Avx2, b: &Avx2, terms: [&Avx2; N]) -> Avx2 {
    let (a, b) = (a.factors(), b.factors());
    reduce_product(
        #[inline(always)]
        |column| {
            let mut sum = Limb::splat(0);
            each!(i in 0 1 2 3 4 5 6 7 8 => {
                if let Some(limb) = b.get(column.wrapping_sub(i)) {
                    sum = sum.add(a[i].mul(*limb));
                }
            });
            sum
        },
        terms,
    )
}

#[inline(never)]
#[target_feature(enable = "avx2")]
fn square<const N: usize>(a: &Avx2, terms: [&Avx2; N]) -> Avx2 {
    let a = a.factors();
    reduce_product(
        #[inline(always)]
        |column| {
            let mut sum = Limb::splat(0);
            each!(i in 0 1 2 3 4 5 6 7 8 => {
                if let Some(&limb) = a.get(column.wrapping_sub(i)).filter(|_| 2 * i <= column) {
                    let factor = if 2 * i < column { a[i].add(a[i]) } else { limb };
                    sum = sum.add(factor.mul(limb));
                }
            });
            sum
        },
        terms,
    )
}

impl Avx2 {
    pub fn detected() -> bool {
        is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2")
    }

    #[inline(always)]
    fn checked(self) -> Self {
        debug_assert!(
            self.limbs()[..8]
                .iter()
                .all(|limb| limb.is_below((1 << 29) + (1 << 26)))
        );
        debug_assert!(self.limbs()[8].is_below((1 << 24) + (1 << 4)));
        self
    }

    #[inline(always)]
    fn pack(limbs: [Limb; 9]) -> Self {
        let mut pairs = [limbs[4]; 5];
        each!(index in 0 1 2 3 => { pairs[index] = limbs[index].or(limbs[index + 5].shl(32)) });
        Self(pairs).checked()
    }

    /// The limbs, some with other bits above the 32 that the multiplier reads.
    #[inline(always)]
    fn factors(&self) -> [Limb; 9] {
        let [a, b, c, d, e] = self.0;
        [a, b, c, d, e, a.shr(32), b.shr(32), c.shr(32), d.shr(32)]
    }

    #[inline(always)]
    fn limbs(self) -> [Limb; 9] {
        let mut limbs = self.factors();
        each!(index in 0 1 2 3 => { limbs[index] = limbs[index].low(u32::MAX.into()) });
        limbs
    }

    #[inline(always)]
    fn from_words(words: [Limb; 4]) -> Self {
        let mut out = [Limb::splat(0); 9];
        each!(index in 0 1 2 3 4 5 6 7 => {
            let (word, bit) = (29 * index / 64, 29 * index % 64);
            out[index] = words[word].shr(bit);
            if bit > 64 - 29 {
                out[index] = out[index].or(words[word + 1].shl(64 - bit));
            }
            out[index] = out[index].low(LOW_29);
        });
        out[8] = words[3].shr(40);
        Self::pack(out)
    }

    /// The words of the residue below p.
    #[inline(always)]
    fn to_words(self) -> [Limb; 4] {
        let limbs = self.limbs();
        // The number is at least p exactly when adding 2²⁵⁶ − p reaches 2²⁵⁶.
        let mut carry = limbs[0].add(Limb::splat(977)).shr(29).add(Limb::splat(8));
        each!(index in 1 2 3 4 5 6 7 => { carry = limbs[index].add(carry).shr(29) });
        let at_least_p = limbs[8].add(carry).shr(24);
        let mut words = [Limb::splat(0); 4];
        let mut sum = limbs[0].add(at_least_p.times(977)).add(at_least_p.shl(32));
        each!(index in 0 1 2 3 4 5 6 7 8 => {
            if index > 0 {
                sum = limbs[index].add(sum.shr(29));
            }
            let (word, bit) = (29 * index / 64, 29 * index % 64);
            words[word] = words[word].or(sum.low(LOW_29).shl(bit));
            if bit > 64 - 29 && word < 3 {
                words[word + 1] = sum.low(LOW_29).shr(64 - bit);
            }
        });
        words
    }

    #[inline(always)]
    fn select(mut self, lanes: Limb, chosen: Self) -> Self {
        each!(index in 0 1 2 3 4 => {
            self.0[index] = self.0[index].xor(self.0[index].xor(chosen.0[index]).and(lanes));
        });
        self
    }

    /// The largest reduced number, and its limbs.
    #[cfg(test)]
    pub fn largest() -> (Self, [u64; 9]) {
        let mut limbs = [LOW_29 + (1 << 26); 9];
        limbs[8] = LOW_24 + (1 << 4);
        (Self::pack(limbs.map(Limb::splat)), limbs)
    }
}

impl Field for Avx2 {
    const LANES: usize = 4;

    #[inline(always)]
    fn enabled<R>(code: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,bmi2")]
        #[inline(never)]
        fn run<R>(code: impl FnOnce() -> R) -> R {
            code()
        }
        // SAFETY: `with_field!` reaches this kernel only after `detected` has found these features.
        unsafe { run(code) }
    }

    #[inline(always)]
    fn splat(value: &Words) -> Self {
        let [a, b, c, d] = *value;
        Self::from_words([
            Limb::splat(a),
            Limb::splat(b),
            Limb::splat(c),
            Limb::splat(d),
        ])
    }

    #[inline(always)]
    fn load<'a>(point: impl Fn(usize) -> &'a Point) -> (Self, Self) {
        let (mut xs, mut ys) = ([Limb::splat(0); 4], [Limb::splat(0); 4]);
        for lane in 0..4 {
            let point = point(lane);
            (xs[lane], ys[lane]) = (Limb::new(point.x), Limb::new(point.y));
        }
        (
            Self::from_words(transpose(xs)),
            Self::from_words(transpose(ys)),
        )
    }

    #[inline(always)]
    fn store(x: Self, y: Self, mut put: impl FnMut(usize, Point)) {
        let (xs, ys) = (transpose(x.to_words()), transpose(y.to_words()));
        for lane in 0..4 {
            let (x, y) = (xs[lane].lanes(), ys[lane].lanes());
            put(lane, Point { x, y });
        }
    }

    #[inline(always)]
    fn low_words(self) -> [u64; MAX_LANES] {
        let [a, b, c, d] = self.to_words()[0].lanes();
        [a, b, c, d, 0, 0, 0, 0]
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        reduce_sum(
            #[inline(always)]
            |index| self.0[index].add(other.0[index]),
        )
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        reduce_sum(
            #[inline(always)]
            |index| self.0[index].add(minus(&[&other], index)),
        )
    }

    #[inline(always)]
    fn triple(self) -> Self {
        reduce_sum(
            #[inline(always)]
            |index| self.0[index].add(self.0[index]).add(self.0[index]),
        )
    }

    #[inline(always)]
    fn mul_minus<const N: usize>(self, other: Self, terms: [Self; N]) -> Self {
        // SAFETY: `with_field!` reaches this kernel only after `detected` has found AVX2.
        unsafe { product(&self, &other, terms.each_ref()) }
    }

    #[inline(always)]
    fn square_minus<const N: usize>(self, terms: [Self; N]) -> Self {
        // SAFETY: `with_field!` reaches this kernel only after `detected` has found AVX2.
        unsafe { square(&self, terms.each_ref()) }
    }

    #[inline(always)]
    fn zeros(self) -> Mask {
        let [a, b, c, d] = self.to_words();
        a.or(b).or(c).or(d).equal(Limb::splat(0)).signs()
    }

    #[inline(always)]
    fn zeros_vartime(self) -> Mask {
        // In every form, the low 29 bits are those of 0 or of p.
        let (zero, low) = (Limb::splat(0), self.0[0].low(LOW_29));
        if low.equal(zero).or(low.equal(Limb::splat(P[0]))).signs() == 0 {
            return 0;
        }
        Self::enabled(
            #[inline(always)]
            || self.zeros(),
        )
    }

    #[inline(always)]
    fn blend(self, mask: Mask, chosen: Self) -> Self {
        let bits = Limb::new([1, 2, 4, 8]);
        self.select(Limb::splat(mask.into()).and(bits).equal(bits), chosen)
    }

    #[inline(always)]
    fn blend_secret(self, mask: u64, chosen: Self) -> Self {
        self.select(Limb::splat(mask), chosen)
    }
}
