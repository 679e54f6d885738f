//! The scheme's distributions, drawn from ChaCha20. Stored keys depend on every step here.

use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::ring::{Coefficient, DEGREE, PRIMES, small, sum, wide};

/// An error is the difference of two counts of this many coins. Its deviation is 3.24.
pub const ERROR_BOUND: u32 = 21;
/// A flood is uniform from −2^this to 2^this.
pub const FLOOD_BITS: u32 = 97;

pub(crate) struct Sampler(ChaCha20Rng);

impl Sampler {
    /// Different purposes, seeds or numbers give independent streams.
    pub fn new(purpose: &str, seed: &[u8], number: u64) -> Self {
        let hash = Sha256::new_with_prefix("fastahe bfv ").chain_update(purpose);
        let key = hash.chain_update([0]).chain_update(seed).finalize();
        let mut stream = ChaCha20Rng::from_seed(key.into());
        stream.set_stream(number);
        Self(stream)
    }

    fn below(&mut self, bound: u64) -> u64 {
        loop {
            let drawn = self.0.next_u64() >> bound.leading_zeros();
            if drawn < bound {
                return drawn;
            }
        }
    }

    pub fn uniform(&mut self) -> Vec<Coefficient> {
        (0..DEGREE)
            .map(|_| PRIMES.map(|prime| self.below(prime)))
            .collect()
    }

    /// Uniform among −1, 0 and 1.
    pub fn ternary(&mut self) -> Zeroizing<Vec<i32>> {
        let words = std::iter::repeat_with(|| self.0.next_u32());
        let bytes = words.flat_map(u32::to_le_bytes).filter(|&byte| byte < 255);
        let mut digits = Zeroizing::new(Vec::with_capacity(DEGREE));
        digits.extend(bytes.take(DEGREE).map(|byte| i32::from(byte % 3) - 1));
        digits
    }

    pub fn add_errors(&mut self, target: &mut [Coefficient]) {
        let heads = |coins: u64| i64::from((coins & ((1 << ERROR_BOUND) - 1)).count_ones());
        for own in target {
            let coins = self.0.next_u64();
            *own = sum(*own, small(heads(coins) - heads(coins >> 32)));
        }
    }

    pub fn add_floods(&mut self, target: &mut [Coefficient]) {
        for own in target {
            let bits = i128::from(self.0.next_u64()) << 64 | i128::from(self.0.next_u64());
            *own = sum(*own, wide(bits >> (127 - FLOOD_BITS)));
        }
    }
}
