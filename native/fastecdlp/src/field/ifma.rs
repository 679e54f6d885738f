//! The AVX-512 IFMA kernel: eight elements, each in five limbs of 52 bits.
//!
//! The multiplier reads only the low 52 bits of a limb, so a larger limb would lose bits in
//! silence. [`Ifma`] is therefore always *reduced*: limbs 0 to 3 are below 2⁵², and limb 4 is below
//! 2⁴⁸ + 2⁸. Such a number is below 2p and has one form, so zero is either 0 or p. Sums in
//! progress are [`Loose`], with limbs below 2⁵⁹, and only [`Loose::reduce`] turns them back.
//!
//! Since 2²⁵⁶ ≡ C, bits from 48 up in limb 4 fold into limb 0 times C, and limb 5 + i of a product
//! folds into limb i times 16·C.

use super::limb::{LOW_52, Limb};
use super::{C, Field, MAX_LANES, Mask, Words};
use crate::Point;

const LOW_48: u64 = (1 << 48) - 1;
const P: [u64; 5] = [LOW_52 + 1 - C, LOW_52, LOW_52, LOW_52, LOW_48];

/// Three perfect shuffles transpose eight rows of eight.
#[inline(always)]
fn transpose(mut rows: [Limb; 8]) -> [Limb; 8] {
    for _ in 0..3 {
        let old = rows;
        for index in 0..4 {
            rows[2 * index] = old[index].pick(old[index + 4], [0, 8, 1, 9, 2, 10, 3, 11]);
            rows[2 * index + 1] = old[index].pick(old[index + 4], [4, 12, 5, 13, 6, 14, 7, 15]);
        }
    }
    rows
}

#[derive(Clone, Copy)]
pub struct Ifma([Limb; 5]);

struct Loose([Limb; 5]);

impl Loose {
    /// −Σ terms. Each limb of 2p is above any reduced limb, so none goes negative.
    #[inline(always)]
    fn minus<const N: usize>(terms: [Ifma; N]) -> Self {
        const { assert!(N <= 3) };
        let mut out = [Limb::splat(0); 5];
        for index in 0..5 {
            out[index] = Limb::splat(2 * N as u64 * P[index]);
            for term in &terms {
                out[index] = out[index].sub(term.0[index]);
            }
        }
        Self(out)
    }

    #[inline(always)]
    fn plus(mut self, limbs: &[Limb]) -> Self {
        for (sum, limb) in self.0.iter_mut().zip(limbs) {
            *sum = sum.add(*limb);
        }
        self
    }

    /// Leaves limbs 0 to 3 below 2⁵², and adds less than 2⁸ to limb 4.
    #[inline(always)]
    fn carry(mut self) -> [Limb; 5] {
        for index in 0..4 {
            debug_assert_eq!(self.0[index].below(1 << 60), 0xff);
            self.0[index + 1] = self.0[index + 1].add(self.0[index].shr::<52>());
            self.0[index] = self.0[index].and(LOW_52);
        }
        self.0
    }

    #[inline(always)]
    fn reduce(mut self) -> Ifma {
        debug_assert_eq!(self.0[4].below(1 << 59), 0xff);
        self.0[0] = self.0[0].add_low(self.0[4].shr::<48>(), Limb::splat(C));
        self.0[4] = self.0[4].and(LOW_48);
        Ifma(self.carry()).checked()
    }
}

/// Takes the ten columns of a product of reduced numbers, each below 2⁵⁷ and the last below 2⁴⁶.
#[inline(always)]
fn reduce_product(mut t: [Limb; 10]) -> Ifma {
    let (c, c16) = (Limb::splat(C), Limb::splat(C << 4));
    // The bits that these carries leave behind are the ones that the multiplier ignores.
    for index in 5..9 {
        t[index + 1] = t[index + 1].add(t[index].shr::<52>());
    }
    debug_assert_eq!(t[9].below(1 << 47), 0xff);
    for index in 0..4 {
        t[index] = t[index].add_low(t[index + 5], c16);
        t[index + 1] = t[index + 1].add_high(t[index + 5], c16);
    }
    t[4] = t[4].add_low(t[9], c16);
    let fifth = Limb::splat(0).add_high(t[9], c16);
    let over = t[4].shr::<48>().add(fifth.shl::<4>());
    let (t0, t1) = (t[0].add_low(over, c), t[1].add_high(over, c));
    Ifma(Loose([t0, t1, t[2], t[3], t[4].and(LOW_48)]).carry()).checked()
}

impl Ifma {
    pub fn detected() -> bool {
        cfg!(test) || Limb::detected()
    }

    #[inline(always)]
    fn checked(self) -> Self {
        for index in 0..4 {
            debug_assert_eq!(self.0[index].below(1 << 52), 0xff);
        }
        debug_assert_eq!(self.0[4].below((1 << 48) + (1 << 8)), 0xff);
        self
    }

    #[inline(always)]
    fn from_words(w: [Limb; 4]) -> Self {
        Self([
            w[0].and(LOW_52),
            w[0].shr::<52>().or(w[1].shl::<12>()).and(LOW_52),
            w[1].shr::<40>().or(w[2].shl::<24>()).and(LOW_52),
            w[2].shr::<28>().or(w[3].shl::<36>()).and(LOW_52),
            w[3].shr::<16>(),
        ])
    }

    /// The words of the residue below p.
    #[inline(always)]
    fn to_words(self) -> [Limb; 4] {
        // The number is at least p exactly when adding C reaches 2²⁵⁶.
        let mut less_p = Loose(self.0).plus(&[Limb::splat(C)]).carry();
        let at_least_p = !less_p[4].below(1 << 48);
        less_p[4] = less_p[4].and(LOW_48);
        let l = self.blend(at_least_p, Self(less_p)).0;
        [
            l[0].or(l[1].shl::<52>()),
            l[1].shr::<12>().or(l[2].shl::<40>()),
            l[2].shr::<24>().or(l[3].shl::<28>()),
            l[3].shr::<36>().or(l[4].shl::<16>()),
        ]
    }

    /// The largest reduced number, and its limbs.
    #[cfg(test)]
    pub fn largest() -> (Self, [u64; 5]) {
        let limbs = [LOW_52, LOW_52, LOW_52, LOW_52, LOW_48 + (1 << 8)];
        (Self(limbs.map(Limb::splat)).checked(), limbs)
    }
}

impl Field for Ifma {
    const LANES: usize = 8;

    #[inline(always)]
    fn enabled<R>(code: impl FnOnce() -> R) -> R {
        Limb::enabled(code)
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
        let mut rows = [Limb::splat(0); 8];
        for (lane, row) in rows.iter_mut().enumerate() {
            *row = Limb::new(bytemuck::cast(*point(lane)));
        }
        let [a, b, c, d, e, f, g, h] = transpose(rows);
        (
            Self::from_words([a, b, c, d]),
            Self::from_words([e, f, g, h]),
        )
    }

    #[inline(always)]
    fn store(x: Self, y: Self, mut put: impl FnMut(usize, Point)) {
        let ([a, b, c, d], [e, f, g, h]) = (x.to_words(), y.to_words());
        for (lane, row) in transpose([a, b, c, d, e, f, g, h]).iter().enumerate() {
            put(lane, bytemuck::cast(row.lanes()));
        }
    }

    #[inline(always)]
    fn low_words(self) -> [u64; MAX_LANES] {
        self.to_words()[0].lanes()
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Loose(self.0).plus(&other.0).reduce()
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Loose::minus([other]).plus(&self.0).reduce()
    }

    #[inline(always)]
    fn triple(self) -> Self {
        Loose(self.0).plus(&self.0).plus(&self.0).reduce()
    }

    #[inline(always)]
    fn mul_minus<const N: usize>(self, other: Self, terms: [Self; N]) -> Self {
        let mut t = [Limb::splat(0); 10];
        t[..5].copy_from_slice(&Loose::minus(terms).0);
        // Spelt out, because the compiler would leave a loop and keep the columns in memory.
        macro_rules! rows {
            ($($i:literal)*) => {$(for j in 0..5 {
                t[$i + j] = t[$i + j].add_low(self.0[$i], other.0[j]);
                t[$i + j + 1] = t[$i + j + 1].add_high(self.0[$i], other.0[j]);
            })*};
        }
        rows!(4 3 2 1 0);
        reduce_product(t)
    }

    #[inline(always)]
    fn square_minus<const N: usize>(self, terms: [Self; N]) -> Self {
        let (a, mut t) = (self.0, [Limb::splat(0); 10]);
        macro_rules! rows {
            ($($i:literal)*) => {$(for j in $i + 1..5 {
                t[$i + j] = t[$i + j].add_low(a[$i], a[j]);
                t[$i + j + 1] = t[$i + j + 1].add_high(a[$i], a[j]);
            })*};
        }
        rows!(3 2 1 0);
        for i in 0..5 {
            t[2 * i] = t[2 * i].add(t[2 * i]).add_low(a[i], a[i]);
            t[2 * i + 1] = t[2 * i + 1].add(t[2 * i + 1]).add_high(a[i], a[i]);
        }
        let low = Loose::minus(terms).plus(&t[..5]);
        t[..5].copy_from_slice(&low.0);
        reduce_product(t)
    }

    #[inline(always)]
    fn zeros(self) -> Mask {
        let (mut zero, mut p) = (Self::ALL, Self::ALL);
        for (limb, of_p) in self.0.iter().zip(P) {
            zero &= limb.equals(0);
            p &= limb.equals(of_p);
        }
        zero | p
    }

    #[inline(always)]
    fn zeros_vartime(self) -> Mask {
        if self.0[0].equals(0) | self.0[0].equals(P[0]) == 0 {
            return 0;
        }
        self.zeros()
    }

    #[inline(always)]
    fn blend(mut self, mask: Mask, chosen: Self) -> Self {
        for index in 0..5 {
            self.0[index] = self.0[index].blend(mask, chosen.0[index]);
        }
        self
    }

    #[inline(always)]
    fn blend_secret(mut self, mask: u64, chosen: Self) -> Self {
        for index in 0..5 {
            self.0[index] = self.0[index].xor(self.0[index].xor(chosen.0[index]).and(mask));
        }
        self
    }
}
