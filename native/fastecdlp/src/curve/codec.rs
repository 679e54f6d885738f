//! The wire form of a point: SEC 1 compressed, with 33 zero bytes for the identity.

use super::{Affine, Point};
use crate::error::require;
use crate::field::{Field, Mask, P, power::root_all, words_from_bytes, words_to_bytes};
use crate::{Engine, Error, Result};

pub const POINT_BYTES: usize = 33;
type Encoded = [u8; POINT_BYTES];

pub fn compress_vartime(points: &[Point], out: &mut [u8]) -> Result<()> {
    require(out.len() == points.len() * POINT_BYTES, "lengths differ")?;
    for (point, out) in points.iter().zip(out.as_chunks_mut::<POINT_BYTES>().0) {
        let finite = point.y != [0; 4];
        out[0] = u8::from(finite) * (2 + (point.y[0] & 1) as u8);
        out[1..].copy_from_slice(&words_to_bytes(&point.x));
    }
    Ok(())
}

/// Accepts only the one encoding of each point on the curve.
pub fn decompress_vartime(engine: &Engine, bytes: &[u8], out: &mut [Point]) -> Result<()> {
    require(bytes.len() == out.len() * POINT_BYTES, "lengths differ")?;
    let size = engine.job_size(out.len(), 64, 512);
    let jobs = bytes.as_chunks().0.chunks(size).zip(out.chunks_mut(size));
    with_field!(engine, F => engine.for_each(jobs.enumerate(), |roots, (job, (encoded, out))| {
        lift_vartime::<F>(roots, encoded, out)
            .map_err(|index| Error::InvalidPoint(job * size + index))
    }))
}

#[inline(always)]
fn y_squared<F: Field>(x: F) -> F {
    x.square().mul(x).add(F::small(7))
}

/// Fails with the index of a bad point.
fn lift_vartime<F: Field>(
    roots: &mut Vec<F>,
    encoded: &[Encoded],
    out: &mut [Point],
) -> std::result::Result<(), usize> {
    for (index, (bytes, point)) in encoded.iter().zip(out.iter_mut()).enumerate() {
        let x = words_from_bytes(&bytes[1..]);
        *point = match bytes[0] {
            0 if x == [0; 4] => Point::IDENTITY,
            // For now, y is any number with the parity that is asked for.
            2 | 3 if x.iter().rev().lt(P.iter().rev()) => Point {
                x,
                y: [bytes[0].into(), 0, 0, 0],
            },
            _ => return Err(index),
        };
    }
    F::enabled(
        #[inline(always)]
        || {
            roots.clear();
            for points in out.chunks(F::LANES) {
                roots.push(y_squared(Affine::<F>::load_vartime(points, 0).x));
            }
            root_all(roots);
            for (vector, (points, &y)) in out.chunks_mut(F::LANES).zip(roots.iter()).enumerate() {
                let asked = Affine::<F>::load_vartime(points, 0);
                let valid: Mask =
                    y.square_minus([y_squared(asked.x)]).zeros_vartime() | asked.identity;
                if valid != F::ALL {
                    return Err(vector * F::LANES + valid.trailing_ones() as usize);
                }
                let lifted = Affine { y, ..asked }.negate_vartime(y.odd() ^ asked.y.odd());
                lifted.store_vartime(|lane, point| {
                    if let Some(out) = points.get_mut(lane) {
                        *out = point;
                    }
                });
            }
            Ok(())
        },
    )
}
