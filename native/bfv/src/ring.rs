//! Coefficients as three residues, their bytes, and polynomials under the number-theoretic transform.

use std::array::from_fn;

use tfhe_ntt::fastdiv::Div64;
use tfhe_ntt::prime::{exp_mod64, mul_mod64};
use tfhe_ntt::prime64::Plan;
use zeroize::Zeroize;

pub const DEGREE: usize = 8192;
/// The largest primes of 62 and of 51 bits that are 1 modulo 2N. The first is the plaintexts' t.
pub const PRIMES: [u64; 3] = [
    0x3fff_ffff_ffff_0001,
    0x7_ffff_fffe_0001,
    0x7_ffff_fffc_c001,
];
pub(crate) const DIVISORS: [Div64; 3] = [
    Div64::new(PRIMES[0]),
    Div64::new(PRIMES[1]),
    Div64::new(PRIMES[2]),
];
pub const COEFFICIENT_BYTES: usize = 21;
/// On the wire, the first residue has eight bytes, and the other two share thirteen.
const HALF_BITS: u32 = 52;

/// Each residue is below its prime.
pub type Coefficient = [u64; 3];

/// The inverse modulo the prime of that index.
pub(crate) const fn invert(value: u64, index: usize) -> u64 {
    exp_mod64(DIVISORS[index], value % PRIMES[index], PRIMES[index] - 2)
}

/// For a value that is smaller than the prime.
#[inline]
pub(crate) fn residue(value: i64, prime: u64) -> u64 {
    (value as u64).wrapping_add(prime & (value >> 63) as u64)
}

#[inline]
pub(crate) fn small(value: i64) -> Coefficient {
    PRIMES.map(|prime| residue(value, prime))
}

pub(crate) fn wide(value: i128) -> Coefficient {
    PRIMES.map(|prime| value.rem_euclid(prime.into()) as u64)
}

/// The representative of the smallest size.
pub(crate) fn centred(value: i128, modulus: i128) -> i128 {
    (value + modulus / 2).rem_euclid(modulus) - modulus / 2
}

#[inline]
pub(crate) fn sum(left: Coefficient, right: Coefficient) -> Coefficient {
    from_fn(|index| {
        let total = left[index] + right[index];
        total.min(total.wrapping_sub(PRIMES[index]))
    })
}

pub fn add(target: &mut [Coefficient], terms: &[Coefficient]) {
    assert_eq!(target.len(), terms.len());
    for (own, term) in target.iter_mut().zip(terms) {
        *own = sum(*own, *term);
    }
}

pub fn scale(target: &mut [Coefficient], factor: i64) {
    let factor = wide(factor.into());
    for own in target {
        *own = from_fn(|index| mul_mod64(DIVISORS[index], own[index], factor[index]));
    }
}

/// Since t divides q, sums and multiples of these wrap exactly, and make no noise.
pub fn embed(values: &[i64], out: &mut [Coefficient]) {
    assert_eq!(values.len(), out.len());
    for (value, own) in values.iter().zip(out) {
        *own = [value.rem_euclid(PRIMES[0] as i64) as u64, 0, 0];
    }
}

pub fn to_bytes(coefficients: &[Coefficient], out: &mut [u8]) {
    assert_eq!(out.len(), coefficients.len() * COEFFICIENT_BYTES);
    for (own, bytes) in coefficients
        .iter()
        .zip(out.chunks_exact_mut(COEFFICIENT_BYTES))
    {
        let rest = u128::from(own[1]) | u128::from(own[2]) << HALF_BITS;
        bytes[..8].copy_from_slice(&own[0].to_le_bytes());
        bytes[8..].copy_from_slice(&rest.to_le_bytes()[..COEFFICIENT_BYTES - 8]);
    }
}

/// Whether every residue was below its prime.
#[must_use]
pub fn from_bytes(data: &[u8], out: &mut [Coefficient]) -> bool {
    assert_eq!(data.len(), out.len() * COEFFICIENT_BYTES);
    let mut valid = true;
    for (own, bytes) in out.iter_mut().zip(data.chunks_exact(COEFFICIENT_BYTES)) {
        let rest = little_endian(&bytes[8..]);
        let low = rest as u64 & ((1 << HALF_BITS) - 1);
        *own = [
            little_endian(&bytes[..8]) as u64,
            low,
            (rest >> HALF_BITS) as u64,
        ];
        valid &= (0..3).all(|index| own[index] < PRIMES[index]);
    }
    valid
}

#[inline]
pub(crate) fn little_endian(bytes: &[u8]) -> u128 {
    let mut whole = [0; 16];
    whole[..bytes.len()].copy_from_slice(bytes);
    u128::from_le_bytes(whole)
}

/// The tables of the transform. They take a millisecond to build.
pub(crate) struct Ring([Plan; 3]);

/// A transformed polynomial. Its order of points is the library's, so it is never stored.
pub(crate) struct Spectrum([Vec<u64>; 3]);

impl Spectrum {
    pub fn zero() -> Self {
        Self(from_fn(|_| vec![0; DEGREE]))
    }
}

impl Drop for Spectrum {
    fn drop(&mut self) {
        self.0
            .iter_mut()
            .for_each(|points| points.as_mut_slice().zeroize());
    }
}

impl Ring {
    pub fn new() -> Self {
        Self(PRIMES.map(|prime| Plan::try_new(DEGREE, prime).expect("the prime is 1 modulo 2N")))
    }

    fn forward(&self, residues: impl Fn(usize) -> Vec<u64>) -> Spectrum {
        Spectrum(from_fn(|index| {
            let mut points = residues(index);
            self.0[index].fwd(&mut points);
            points
        }))
    }

    pub fn transform(&self, polynomial: &[Coefficient]) -> Spectrum {
        self.forward(|index| polynomial.iter().map(|own| own[index]).collect())
    }

    pub fn transform_small(&self, polynomial: &[i32]) -> Spectrum {
        self.forward(|index| {
            let to_residue = |&own: &i32| residue(own.into(), PRIMES[index]);
            polynomial.iter().map(to_residue).collect()
        })
    }

    pub fn accumulate(&self, total: &mut Spectrum, left: &Spectrum, right: &Spectrum) {
        for (index, plan) in self.0.iter().enumerate() {
            plan.mul_accumulate(&mut total.0[index], &left.0[index], &right.0[index]);
        }
    }

    /// Adds as many of the polynomial's coefficients as the target has.
    pub fn add_back(&self, mut spectrum: Spectrum, target: &mut [Coefficient]) {
        for (plan, points) in self.0.iter().zip(&mut spectrum.0) {
            plan.normalize(points);
            plan.inv(points);
        }
        for (place, own) in target.iter_mut().enumerate() {
            *own = sum(*own, from_fn(|index| spectrum.0[index][place]));
        }
    }

    pub fn add_product(&self, left: &Spectrum, right: &Spectrum, target: &mut [Coefficient]) {
        let mut product = Spectrum::zero();
        self.accumulate(&mut product, left, right);
        self.add_back(product, target);
    }
}
