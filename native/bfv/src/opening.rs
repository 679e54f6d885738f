//! Requests for openings, switched from the modulus q to 2⁸⁰, which halves their size.
//!
//! A switched coefficient is x/q as a binary fraction. Rounding adds at most (N + 1)·2⁻⁸¹ to a
//! phase, and noise under 2¹⁰⁰ about 2⁻⁶⁴. Plaintexts lie 1/t apart, so 2⁻⁶³ would be too much.

use tfhe_ntt::prime::mul_mod64;

use crate::ring::{Coefficient, DEGREE, DIVISORS, PRIMES, invert, little_endian};

pub const SWITCHED_BYTES: usize = 10;
/// Fractions are worked on at the top of 128 bits, where they wrap by themselves.
const DROPPED_BITS: usize = 128 - 8 * SWITCHED_BYTES;

/// The product of the two other primes, modulo the one of that index.
const fn cofactor(index: usize) -> u64 {
    let others = PRIMES[(index + 1) % 3] as u128 * PRIMES[(index + 2) % 3] as u128;
    (others % PRIMES[index] as u128) as u64
}

/// What a residue of 1 adds to x/q by the Chinese remainder theorem, as a fraction of 128 + 64 bits.
fn share(index: usize) -> (u128, u128) {
    let prime = u128::from(PRIMES[index]);
    let mut rest = u128::from(invert(cofactor(index), index));
    let [high, middle, low] = [(); 3].map(|()| {
        let digit = (rest << 64) / prime;
        rest = (rest << 64) % prime;
        digit
    });
    (high << 64 | middle, low)
}

pub fn switch(coefficients: &[Coefficient], out: &mut [u8]) {
    assert_eq!(out.len(), coefficients.len() * SWITCHED_BYTES);
    let shares = [0, 1, 2].map(share);
    for (own, bytes) in coefficients
        .iter()
        .zip(out.chunks_exact_mut(SWITCHED_BYTES))
    {
        let mut fraction = 1_u128 << (DROPPED_BITS - 1);
        for (residue, (high, low)) in own.map(u128::from).into_iter().zip(shares) {
            let part = residue
                .wrapping_mul(high)
                .wrapping_add((residue * low) >> 64);
            fraction = fraction.wrapping_add(part);
        }
        bytes.copy_from_slice(&fraction.to_le_bytes()[DROPPED_BITS / 8..]);
    }
}

pub(crate) fn open_one(secret: &[i32], ciphertext: &[u8], out: &mut [u64]) {
    let read = |bytes| little_endian(bytes) << DROPPED_BITS;
    let fractions: Vec<u128> = ciphertext.chunks_exact(SWITCHED_BYTES).map(read).collect();
    let (first, second) = fractions.split_at(DEGREE);
    let dot = |terms: &[u128], digits: &[i32]| {
        let pairs = terms.iter().rev().zip(digits);
        pairs.fold(0_u128, |total, (term, &digit)| {
            total.wrapping_add(term.wrapping_mul(digit as u128))
        })
    };
    for (place, value) in out.iter_mut().enumerate() {
        let (straight, wrapped) = first.split_at(place + 1);
        let (early, late) = secret.split_at(place + 1);
        let product = dot(straight, early).wrapping_sub(dot(wrapped, late));
        let (phase, t) = (second[place].wrapping_add(product), u128::from(PRIMES[0]));
        let times_t = (phase >> 64) * t + ((u128::from(phase as u64) * t) >> 64);
        let rounded = ((times_t + (1 << 63)) >> 64) as u64;
        *value = mul_mod64(DIVISORS[0], rounded, cofactor(0));
    }
}
