//! The inverse of one element, by the divsteps of Bernstein and Yang ("Fast constant-time gcd
//! computation and modular inversion", 2019).
//!
//! A divstep takes (δ, f, g), with f odd, to (1 − δ, g, (g − f)/2) if δ > 0 and g is odd, and
//! otherwise to (1 + δ, f, (g + (g mod 2)·f)/2). From (½, p, a), 590 of them reach g = 0 and f = ±1
//! for any a from 1 to p − 1, by Wuille's bound for 256 bits. The next n steps depend on the low n
//! bits alone, so they are found in one word, and then applied to the long numbers as a matrix.

use std::hint::black_box;

use super::portable::reduce;
use super::{C, Field, P, Portable, Words};

/// The steps that are taken in one word.
const STEPS: u32 = 15;
/// The steps of a round, and the bits of a limb.
const BITS: u32 = 4 * STEPS;
const LOW: i64 = (1 << BITS) - 1;
const ROUNDS: u32 = 590u32.div_ceil(BITS);
/// −1/p modulo 2⁶⁴, where p is −C.
const MINUS_P_INVERSE: u64 = 0xd838_091d_d225_3531;
const _: () = assert!(MINUS_P_INVERSE.wrapping_mul(C) == 1);

/// Least significant first. The last limb bears the sign, and the others are within `LOW`.
type Limbs = [i64; 5];
/// 2ⁿ times the map of n steps on (f, g). The sizes of a row's entries add up to at most 2ⁿ.
type Matrix = [[i64; 2]; 2];

#[inline(always)]
fn to_limbs([a, b, c, d]: Words) -> Limbs {
    let limbs = [
        a,
        a >> 60 | b << 4,
        b >> 56 | c << 8,
        c >> 52 | d << 12,
        d >> 48,
    ];
    limbs.map(|limb| limb as i64 & LOW)
}

/// Takes a number that is not negative.
#[inline(always)]
fn residue(limbs: Limbs) -> Portable {
    let [a, b, c, d, e] = limbs.map(|limb| limb as u64);
    let low = [
        a | b << 60,
        b >> 4 | c << 56,
        c >> 8 | d << 52,
        d >> 12 | e << 48,
    ];
    reduce([low[0], low[1], low[2], low[3], e >> 16, 0, 0, 0], [])
}

/// Takes `STEPS` steps. `zeta` is −δ − ½.
#[inline(always)]
fn steps(zeta: &mut i64, f: i64, g: i64) -> Matrix {
    // A word holds the low bits, with a row of the matrix above them, and a step moves all three.
    const FIELD: u32 = 20;
    let low = (1 << STEPS) - 1;
    let mut f = f & low | 1 << (STEPS + FIELD);
    let mut g = g & low | 1 << (STEPS + 2 * FIELD);
    // The barriers hide that a mask has only two values, so the compiler cannot branch on it.
    let (one, sign) = (black_box(1i64), black_box(63u32));
    for _ in 0..STEPS {
        let (positive, odd) = (*zeta >> sign, -(g & one));
        let (swap, term) = (positive & odd, (f ^ positive) - positive);
        *zeta = (*zeta ^ swap) - 1;
        f ^= (f ^ g) & swap;
        g = (g + (term & odd)) >> 1;
    }
    let above = |word: i64| (word + (1 << (FIELD - 1))) >> FIELD;
    [f, g].map(|word| {
        let second = above(above(word));
        [above(word) - (second << FIELD), second]
    })
}

/// Takes `BITS` steps, from the lowest limbs.
#[inline(always)]
fn round(zeta: &mut i64, mut f: i64, mut g: i64) -> Matrix {
    let mut all = [[1, 0], [0, 1]];
    for _ in 0..BITS / STEPS {
        let next = steps(zeta, f, g);
        [f, g] = next.map(|[u, v]| u.wrapping_mul(f).wrapping_add(v.wrapping_mul(g)) >> STEPS);
        all = next.map(|[u, v]| [u * all[0][0] + v * all[1][0], u * all[0][1] + v * all[1][1]]);
    }
    all
}

/// (u·a + v·b + m·p)/2⁶⁰, which must be whole.
#[inline(always)]
fn combine([u, v]: [i64; 2], a: &Limbs, b: &Limbs, m: i64) -> Limbs {
    let times = |x: i64, y: i64| i128::from(x) * i128::from(y);
    // p is 2²⁵⁶ − C.
    let mut sum = times(u, a[0]) + times(v, b[0]) - times(m, C as i64);
    debug_assert_eq!(sum as i64 & LOW, 0);
    let mut out = [0; 5];
    for index in 1..5 {
        sum = (sum >> BITS) + times(u, a[index]) + times(v, b[index]);
        if index == 4 {
            sum += i128::from(m) << 16;
        }
        out[index - 1] = sum as i64 & LOW;
    }
    out[4] = (sum >> BITS) as i64;
    out
}

/// (u·a + v·b)/2⁶⁰ modulo p. Its size passes that of the larger of a and b by less than p.
#[inline(always)]
fn combine_modulo_p([u, v]: [i64; 2], a: &Limbs, b: &Limbs) -> Limbs {
    let low = u.wrapping_mul(a[0]).wrapping_add(v.wrapping_mul(b[0]));
    combine([u, v], a, b, low.wrapping_mul(MINUS_P_INVERSE as i64) & LOW)
}

/// 1/a, or zero for zero, in the same time for all values.
pub fn inverse(a: Portable) -> Portable {
    // Throughout, f ≡ d·a and g ≡ e·a.
    let (mut f, mut g) = (to_limbs(P), to_limbs(a.0));
    let (mut d, mut e) = ([0; 5], [1, 0, 0, 0, 0]);
    let mut zeta = -1;
    for _ in 0..ROUNDS {
        let [upper, lower] = round(&mut zeta, f[0], g[0]);
        (f, g) = (combine(upper, &f, &g, 0), combine(lower, &f, &g, 0));
        (d, e) = (
            combine_modulo_p(upper, &d, &e),
            combine_modulo_p(lower, &d, &e),
        );
    }
    debug_assert_eq!(g, [0; 5]);
    // d is within ±11p. Adding 16·2²⁵⁶ makes it positive, and that much is 16·C modulo p.
    d[4] += 16 << 16;
    let d = residue(d).sub(Portable::small(16 * C));
    d.blend_secret((f[4] >> black_box(63u32)) as u64, d.neg())
}
