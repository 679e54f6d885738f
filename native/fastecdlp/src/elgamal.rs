//! Exponential ElGamal. A ciphertext is r·G followed by r·pkᵢ + mᵢ·G for each of its lanes.
//!
//! Lanes share the nonce r, which is safe because their keys are drawn independently (Kurosawa,
//! "Multi-recipient public-key encryption with shortened ciphertext", 2002).

use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use zeroize::Zeroizing;

use crate::curve::batch::{BATCH, Batch};
use crate::curve::fixed_base::{FixedBase, GENERATOR, WINDOWS};
use crate::error::require;
use crate::field::Field;
use crate::{Engine, Error, Point, Result};

pub struct PublicKey {
    /// What the nonce multiplies in the first point, if not G.
    first: Option<FixedBase>,
    lanes: Vec<FixedBase>,
}

/// For `count` nonces, the codes of one window after another.
///
/// Uniform digits make r uniform over 2²⁶⁴ consecutive integers. The generator is seeded anew by
/// the operating system each time, so neither a thread nor a forked process can repeat it.
fn nonces(count: usize) -> Result<Zeroizing<Vec<u16>>> {
    let mut seed = Zeroizing::new([0; 32]);
    getrandom::fill(&mut *seed).map_err(|_| Error::NoRandomness)?;
    let mut codes = Zeroizing::new(vec![0; WINDOWS * count]);
    ChaCha20Rng::from_seed(*seed).fill_bytes(bytemuck::cast_slice_mut(&mut codes));
    Ok(codes)
}

impl PublicKey {
    pub fn new_vartime(points: &[Point]) -> Result<Self> {
        let distinct = |index: usize| !points[..index].contains(&points[index]);
        require(!points.contains(&Point::IDENTITY), "a key is the identity")?;
        require((0..points.len()).all(distinct), "two lanes share a key")?;
        let lanes = points.iter().copied().map(FixedBase::new).collect();
        Ok(Self { first: None, lanes })
    }

    /// Twisted ElGamal: a ciphertext is r·`key` and r·`blinder` + m·G.
    pub fn twisted_vartime(key: Point, blinder: Point) -> Result<Self> {
        let mut lanes = Self::new_vartime(&[blinder, key])?.lanes;
        let first = lanes.pop();
        Ok(Self { first, lanes })
    }

    /// Adds a new encryption of zero to each ciphertext.
    pub fn rerandomize_vartime(
        &self,
        engine: &Engine,
        lanes: usize,
        cells: &mut [Point],
    ) -> Result<()> {
        require(
            (1..=self.lanes.len()).contains(&lanes),
            "the key lacks a lane",
        )?;
        let width = lanes + 1;
        require(
            cells.len().is_multiple_of(width),
            "a ciphertext is cut short",
        )?;
        let size = engine.job_size(cells.len() / width, 128, BATCH);
        with_field!(engine, F => engine.for_each(cells.chunks_mut(size * width), |batch, cells| {
            self.add_zeros_vartime::<F>(batch, width, cells)
        }))
    }

    fn add_zeros_vartime<F: Field>(
        &self,
        batch: &mut Batch<F>,
        width: usize,
        cells: &mut [Point],
    ) -> Result<()> {
        let count = cells.len() / width;
        let nonces = nonces(count)?;
        let bases = std::iter::once(self.first.as_ref().unwrap_or(&GENERATOR)).chain(&self.lanes);
        for (part, base) in bases.take(width).enumerate() {
            batch.start_vartime(count, |index| &cells[index * width + part]);
            for (window, codes) in nonces.chunks(count).enumerate() {
                base.add_window_vartime(batch, window, codes.iter().copied());
            }
            batch.finish_vartime(|index, point| cells[index * width + part] = point);
        }
        Ok(())
    }
}

/// The ciphertexts with r = 0, which hide nothing until they are re-randomised.
pub fn embed_vartime(
    engine: &Engine,
    values: &[i64],
    lanes: usize,
    out: &mut [Point],
) -> Result<()> {
    let width = lanes + 1;
    require(
        lanes > 0
            && values.len().is_multiple_of(lanes)
            && values.len() / lanes * width == out.len(),
        "lengths differ",
    )?;
    let size = engine.job_size(values.len() / lanes, 512, BATCH);
    let jobs = values
        .chunks(size * lanes)
        .zip(out.chunks_mut(size * width));
    with_field!(engine, F => engine.for_each(jobs, |batch: &mut Batch<F>, (values, out)| {
        batch.start_vartime(values.len(), |_| &Point::IDENTITY);
        GENERATOR.add_integers_vartime(batch, values.iter().map(|&value| value.into()));
        out.iter_mut().step_by(width).for_each(|first| *first = Point::IDENTITY);
        batch.finish_vartime(|index, point| out[index + index / lanes + 1] = point);
        Ok(())
    }))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use k256::ProjectivePoint;

    use super::*;
    use crate::Secret;
    use crate::oracle::{engines, projective, scalar, secret_scalar};

    #[test]
    fn ciphertexts_decrypt_under_k256_and_never_share_a_nonce() {
        let secrets = [Secret::random().unwrap(), Secret::random().unwrap()];
        let key = PublicKey::new_vartime(&[secrets[0].public(), secrets[1].public()]).unwrap();
        let mut values = vec![0, 1, -1, 2047, 2048, -2048, -2049, i64::MAX, i64::MIN, 7];
        values.extend(0..290);
        let mut seen = HashSet::new();
        for engine in engines() {
            for lanes in [1, 2] {
                let mut cells = vec![Point::GENERATOR; values.len() / lanes * (lanes + 1)];
                embed_vartime(&engine, &values, lanes, &mut cells).unwrap();
                key.rerandomize_vartime(&engine, lanes, &mut cells).unwrap();
                for (cell, values) in cells.chunks(lanes + 1).zip(values.chunks(lanes)) {
                    assert!(seen.insert(cell[0].x));
                    for (lane, &value) in values.iter().enumerate() {
                        let shared = projective(&cell[0]) * secret_scalar(&secrets[lane]);
                        let message = ProjectivePoint::GENERATOR * scalar(value.into());
                        assert_eq!(projective(&cell[lane + 1]), shared + message);
                    }
                }
            }
        }
    }

    #[test]
    fn every_bit_of_a_nonce_varies() {
        for window in nonces(200).unwrap().chunks(200) {
            assert_eq!(window.iter().fold(0, |seen, code| seen | code), u16::MAX);
            assert_eq!(window.iter().fold(u16::MAX, |seen, code| seen & code), 0);
        }
    }

    #[test]
    fn degenerate_keys_are_refused() {
        assert!(PublicKey::new_vartime(&[Point::IDENTITY]).is_err());
        assert!(PublicKey::new_vartime(&[Point::GENERATOR; 2]).is_err());
    }
}
