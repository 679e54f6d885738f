//! One value from a few ElGamal ciphertexts, which are too few to share inversions in a batch.

use crate::curve::jacobian::{Jacobian, to_affine};
use crate::field::power::invert_unless_zero_vartime;
use crate::field::{Field, Portable};
use crate::{Engine, Point, Result, Secret};

/// A ciphertext (c₁, c₂) and its weight.
pub type Term = ([Point; 2], i64);

/// The weighted sum of c₁ or of c₂, by doubling and adding.
fn part_vartime(terms: &[Term], part: usize) -> Jacobian<Portable> {
    let zero = Portable::small(0);
    let mut sum = Jacobian {
        x: zero,
        w: zero,
        z: zero,
    };
    let all_bits = terms
        .iter()
        .fold(0, |bits, (_, weight)| bits | weight.unsigned_abs());
    for bit in (0..u64::BITS - all_bits.leading_zeros()).rev() {
        sum.double::<1>();
        for (points, weight) in terms {
            if weight.unsigned_abs() >> bit & 1 == 1 && points[part] != Point::IDENTITY {
                let (x, y) = Portable::load(|_| &points[part]);
                sum.add_vartime(&(x, if *weight < 0 { y.neg() } else { y }));
            }
        }
    }
    sum
}

/// The identity stays without an inverse, and so comes out as (0, 0).
fn point_vartime(sum: Jacobian<Portable>) -> Point {
    let mut half = [sum.z.add(sum.z)];
    invert_unless_zero_vartime(&mut half, &mut Vec::new());
    let (x, y) = to_affine(sum.x, sum.w, half[0]);
    Point { x: x.0, y: y.0 }
}

/// c₂ − k·c₁ for the weighted sum of the ciphertexts. Only [`Secret::multiply`] sees the key.
pub fn unmask_vartime(engine: &Engine, secret: &Secret, terms: &[Term]) -> Result<Point> {
    let first = match terms {
        [([first, _], 1)] => *first,
        _ => point_vartime(part_vartime(terms, 0)),
    };
    let mut share = [Point::IDENTITY];
    secret.multiply(engine, &[first], &mut share)?;
    let mut rest = part_vartime(terms, 1);
    if share[0] != Point::IDENTITY {
        rest.add_vartime(&(Portable(share[0].x), Portable(share[0].y).neg()));
    }
    Ok(point_vartime(rest))
}

#[cfg(test)]
mod tests {
    use k256::ProjectivePoint;
    use rand_chacha::rand_core::RngCore;

    use super::*;
    use crate::oracle::{engines, point, projective, rng, scalar, secret_scalar, times_g};

    /// Small multiples of G and a small key make sums meet, cancel and start anew.
    #[test]
    fn sums_match_k256_where_points_meet_and_cancel() {
        let points = times_g(&[0, 1, -1, 2, -2, 3, 4, 1_000_003]);
        let weights = [1, 1, 1, -1, -1, 0, 2, -3, 65_536, i64::MAX, i64::MIN];
        let (engine, mut rng) = (&engines()[0], rng());
        let mut below = |count: usize| rng.next_u32() as usize % count;
        for key in [scalar(2).to_bytes().into(), [0x5a; 32]] {
            let secret = Secret::from_bytes(&key).unwrap();
            for round in 0..1000 {
                let terms: Vec<Term> = (0..round % 5)
                    .map(|_| {
                        let pair = [(); 2].map(|()| points[below(points.len())]);
                        (pair, weights[below(weights.len())])
                    })
                    .collect();
                let each = terms.iter().map(|([first, second], weight)| {
                    let plain = projective(second) - projective(first) * secret_scalar(&secret);
                    plain * scalar((*weight).into())
                });
                let expected = point(each.sum::<ProjectivePoint>());
                assert_eq!(unmask_vartime(engine, &secret, &terms).unwrap(), expected);
            }
        }
    }
}
