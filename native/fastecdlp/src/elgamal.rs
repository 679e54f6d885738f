//! Exponential ElGamal. A ciphertext is r·G followed by r·pkᵢ + mᵢ·G for each of its lanes.
//!
//! Lanes share the nonce r, which is safe because their keys are drawn independently (Kurosawa,
//! "Multi-recipient public-key encryption with shortened ciphertext", 2002). For the same reason a
//! nonce may be kept, and used again under a new key. Its r·G is then known, and is left out.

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

/// Nonces that follow from a secret seed, from the one with the number `first` on.
///
/// The caller must see to it that no key gets one of them for two messages.
#[derive(Clone, Copy)]
pub struct Kept<'a> {
    pub seed: &'a [u8; 32],
    pub first: u64,
    /// Whether a ciphertext starts with r·G, or has its lanes alone.
    pub whole: bool,
}

impl Kept<'_> {
    /// As [`nonces`]. Each has its own part of the stream, however the work is cut into jobs.
    fn nonces(&self, skipped: usize, count: usize) -> Zeroizing<Vec<u16>> {
        let mut stream = ChaCha20Rng::from_seed(*self.seed);
        let first = u128::from(self.first) + skipped as u128;
        stream.set_word_pos(first * (size_of::<[u16; WINDOWS]>() / size_of::<u32>()) as u128);
        let mut by_nonce = Zeroizing::new(vec![0; WINDOWS * count]);
        stream.fill_bytes(bytemuck::cast_slice_mut(&mut by_nonce));
        let mut codes = Zeroizing::new(Vec::with_capacity(by_nonce.len()));
        for window in 0..WINDOWS {
            codes.extend(by_nonce.chunks_exact(WINDOWS).map(|nonce| nonce[window]));
        }
        codes
    }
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
        // Under a key and its opposite, two lanes would add up to the sum of their messages.
        let distinct = |index: usize| points[..index].iter().all(|p| p.x != points[index].x);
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

    /// Adds an encryption of zero to each ciphertext, under a kept nonce or else a new one.
    pub fn rerandomize_vartime(
        &self,
        engine: &Engine,
        lanes: usize,
        kept: Option<Kept>,
        cells: &mut [Point],
    ) -> Result<()> {
        require(
            (1..=self.lanes.len()).contains(&lanes),
            "the key lacks a lane",
        )?;
        require(
            kept.is_none() || self.first.is_none(),
            "a twisted key cannot take kept nonces",
        )?;
        let first = self.first.as_ref().unwrap_or(&GENERATOR);
        let first = kept.is_none_or(|kept| kept.whole).then_some(first);
        let bases: Vec<_> = first.into_iter().chain(&self.lanes[..lanes]).collect();
        let width = bases.len();
        require(
            cells.len().is_multiple_of(width),
            "a ciphertext is cut short",
        )?;
        let size = engine.job_size(cells.len() / width, 128, BATCH);
        let jobs = cells.chunks_mut(size * width).enumerate();
        with_field!(engine, F => engine.for_each(jobs, |batch, (job, cells)| {
            let count = cells.len() / width;
            let nonces = match kept {
                Some(kept) => kept.nonces(job * size, count),
                None => nonces(count)?,
            };
            add_multiples_vartime::<F>(batch, &bases, &nonces, cells);
            Ok(())
        }))
    }
}

/// Adds each ciphertext's nonce times the i-th base to its i-th point.
fn add_multiples_vartime<F: Field>(
    batch: &mut Batch<F>,
    bases: &[&FixedBase],
    nonces: &[u16],
    cells: &mut [Point],
) {
    let (width, count) = (bases.len(), cells.len() / bases.len());
    for (part, base) in bases.iter().enumerate() {
        batch.start_vartime(count, |index| &cells[index * width + part]);
        for (window, codes) in nonces.chunks(count).enumerate() {
            base.add_window_vartime(batch, window, codes.iter().copied());
        }
        batch.finish_vartime(|index, point| cells[index * width + part] = point);
    }
}

/// The ciphertexts with r = 0, which hide nothing until they are re-randomised. Unless they are
/// `whole`, they have their lanes alone.
pub fn embed_vartime(
    engine: &Engine,
    values: &[i64],
    lanes: usize,
    whole: bool,
    out: &mut [Point],
) -> Result<()> {
    let width = lanes + usize::from(whole);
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
        if whole {
            out.iter_mut().step_by(width).for_each(|first| *first = Point::IDENTITY);
            batch.finish_vartime(|index, point| out[index + index / lanes + 1] = point);
        } else {
            batch.finish_vartime(|index, point| out[index] = point);
        }
        Ok(())
    }))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use k256::ProjectivePoint;

    use super::*;
    use crate::Secret;
    use crate::oracle::{engines, projective, scalar, secret_scalar, times_g};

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
                embed_vartime(&engine, &values, lanes, true, &mut cells).unwrap();
                key.rerandomize_vartime(&engine, lanes, None, &mut cells)
                    .unwrap();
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
    fn a_kept_nonce_is_the_same_under_every_key_and_differs_from_all_others() {
        let encrypt = |engine: &Engine, secret: &Secret, first: usize, whole: bool| {
            let key = PublicKey::new_vartime(&[secret.public()]).unwrap();
            let values: Vec<i64> = (first as i64..2200).collect();
            let mut cells = vec![Point::GENERATOR; values.len() * (1 + usize::from(whole))];
            embed_vartime(engine, &values, 1, whole, &mut cells).unwrap();
            let kept = Kept {
                seed: &[7; 32],
                first: first as u64,
                whole,
            };
            key.rerandomize_vartime(engine, 1, Some(kept), &mut cells)
                .unwrap();
            cells
        };
        let whole = encrypt(&engines()[0], &Secret::random().unwrap(), 0, true);
        let firsts: Vec<_> = whole.iter().step_by(2).collect();
        let distinct: HashSet<_> = firsts.iter().map(|point| point.x).collect();
        assert_eq!(distinct.len(), firsts.len());
        for engine in engines() {
            let secret = Secret::random().unwrap();
            let lanes = encrypt(&engine, &secret, 37, false);
            for (row, point) in (37..).zip(&lanes).step_by(97) {
                let shared = projective(firsts[row]) * secret_scalar(&secret);
                let message = ProjectivePoint::GENERATOR * scalar(row as i128);
                assert_eq!(projective(point), shared + message);
            }
        }
    }

    #[test]
    fn no_two_kept_nonces_share_a_part_of_the_stream() {
        let kept = Kept {
            seed: &[7; 32],
            first: 0,
            whole: true,
        };
        let mut stream = vec![0u16; 300 * WINDOWS];
        ChaCha20Rng::from_seed(*kept.seed).fill_bytes(bytemuck::cast_slice_mut(&mut stream));
        for (row, codes) in stream.chunks(WINDOWS).enumerate() {
            assert_eq!(kept.nonces(row, 1)[..], *codes);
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
        assert!(PublicKey::new_vartime(&times_g(&[5, -5])).is_err());
    }
}
