//! The kernel for any CPU: one element in four 64-bit words, always below p.

use std::hint::black_box;

use super::{C, Field, MAX_LANES, Mask, Words};
use crate::Point;

#[derive(Clone, Copy)]
pub struct Portable(pub Words);

/// a · b + c + d as (low, high), which cannot overflow.
#[inline(always)]
fn mac(a: u64, b: u64, c: u64, d: u64) -> (u64, u64) {
    let wide = u128::from(a) * u128::from(b) + u128::from(c) + u128::from(d);
    (wide as u64, (wide >> 64) as u64)
}

#[inline(always)]
fn add_words(mut a: Words, b: Words) -> (Words, bool) {
    let mut carry = false;
    for index in 0..4 {
        let (sum, first) = a[index].overflowing_add(b[index]);
        let (sum, second) = sum.overflowing_add(u64::from(carry));
        (a[index], carry) = (sum, first | second);
    }
    (a, carry)
}

#[inline(always)]
fn sub_words(mut a: Words, b: Words) -> (Words, bool) {
    let mut borrow = false;
    for index in 0..4 {
        let (difference, first) = a[index].overflowing_sub(b[index]);
        let (difference, second) = difference.overflowing_sub(u64::from(borrow));
        (a[index], borrow) = (difference, first | second);
    }
    (a, borrow)
}

/// C if `flag` is set, else 0. The barrier keeps the compiler from branching on the flag.
#[inline(always)]
fn c_if(flag: bool) -> Words {
    [C & black_box(u64::from(flag).wrapping_neg()), 0, 0, 0]
}

/// Takes value + C as words and a carry, for a value below 2p. The carry tells that the value has
/// reached p, and then the words are its residue.
#[inline(always)]
fn settle((raised, carry): (Words, bool)) -> Portable {
    Portable(sub_words(raised, c_if(!carry)).0)
}

/// Takes any 512-bit number, and gives it minus the terms, modulo p.
#[inline(always)]
pub(super) fn reduce<const N: usize>(wide: [u64; 8], terms: [Portable; N]) -> Portable {
    let (mut low, mut carry) = ([0; 4], 0);
    for index in 0..4 {
        (low[index], carry) = mac(wide[index + 4], C, wide[index], carry);
    }
    let (fold_low, fold_high) = mac(carry, C, C, 0);
    let mut out = settle(add_words(low, [fold_low, fold_high, 0, 0]));
    for term in terms {
        out = out.sub(term);
    }
    out
}

impl Field for Portable {
    const LANES: usize = 1;

    #[inline(always)]
    fn enabled<R>(code: impl FnOnce() -> R) -> R {
        code()
    }

    #[inline(always)]
    fn splat(value: &Words) -> Self {
        Self(*value)
    }

    #[inline(always)]
    fn load<'a>(point: impl Fn(usize) -> &'a Point) -> (Self, Self) {
        let point = point(0);
        (Self(point.x), Self(point.y))
    }

    #[inline(always)]
    fn store(x: Self, y: Self, mut put: impl FnMut(usize, Point)) {
        put(0, Point { x: x.0, y: y.0 });
    }

    #[inline(always)]
    fn low_words(self) -> [u64; MAX_LANES] {
        [self.0[0]; MAX_LANES]
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        settle(add_words(add_words(self.0, [C, 0, 0, 0]).0, other.0))
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        let (difference, borrow) = sub_words(self.0, other.0);
        Self(sub_words(difference, c_if(borrow)).0)
    }

    #[inline(always)]
    fn triple(self) -> Self {
        self.add(self).add(self)
    }

    #[inline(always)]
    fn mul_minus<const N: usize>(self, other: Self, terms: [Self; N]) -> Self {
        let mut wide = [0; 8];
        for i in 0..4 {
            let mut carry = 0;
            for j in 0..4 {
                (wide[i + j], carry) = mac(self.0[i], other.0[j], wide[i + j], carry);
            }
            wide[i + 4] = carry;
        }
        reduce(wide, terms)
    }

    /// The compiler shares the symmetric products.
    #[inline(always)]
    fn square_minus<const N: usize>(self, terms: [Self; N]) -> Self {
        self.mul_minus(self, terms)
    }

    #[inline(always)]
    fn zeros(self) -> Mask {
        Mask::from(self.0[0] | self.0[1] | self.0[2] | self.0[3] == 0)
    }

    #[inline(always)]
    fn zeros_vartime(self) -> Mask {
        self.zeros()
    }

    #[inline(always)]
    fn blend(self, mask: Mask, chosen: Self) -> Self {
        self.blend_secret(u64::from(mask & 1).wrapping_neg(), chosen)
    }

    #[inline(always)]
    fn blend_secret(mut self, mask: u64, chosen: Self) -> Self {
        for index in 0..4 {
            self.0[index] ^= mask & (self.0[index] ^ chosen.0[index]);
        }
        self
    }
}
