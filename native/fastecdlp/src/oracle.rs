//! What the tests compare with: the k256 crate.

use std::sync::LazyLock;

use k256::elliptic_curve::PrimeField;
use k256::elliptic_curve::sec1::{FromEncodedPoint, ToEncodedPoint};
use k256::{EncodedPoint, ProjectivePoint, Scalar};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::SeedableRng;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::field::{words_from_bytes, words_to_bytes};
use crate::{Engine, Kernel, Point, Secret};

/// Every kernel on one thread, and the last on three.
pub fn engines() -> Vec<Engine<'static>> {
    static POOL: LazyLock<ThreadPool> =
        LazyLock::new(|| ThreadPoolBuilder::new().num_threads(2).build().unwrap());
    let mut engines: Vec<_> = Kernel::available()
        .into_iter()
        .map(Engine::serial)
        .collect();
    let pool = Some(&*POOL);
    engines.push(Engine {
        pool,
        ..engines[engines.len() - 1]
    });
    engines
}

pub fn rng() -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(1)
}

pub fn scalar(value: i128) -> Scalar {
    let size = Scalar::from_u128(value.unsigned_abs());
    if value < 0 { -size } else { size }
}

pub fn secret_scalar(secret: &Secret) -> Scalar {
    Scalar::from_repr((*secret.to_bytes()).into()).unwrap()
}

pub fn point(point: ProjectivePoint) -> Point {
    let encoded = point.to_encoded_point(false);
    match (encoded.x(), encoded.y()) {
        (Some(x), Some(y)) => Point {
            x: words_from_bytes(x),
            y: words_from_bytes(y),
        },
        _ => Point::IDENTITY,
    }
}

/// Panics unless the point is on the curve.
pub fn projective(point: &Point) -> ProjectivePoint {
    if *point == Point::IDENTITY {
        return ProjectivePoint::IDENTITY;
    }
    let (x, y) = (
        words_to_bytes(&point.x).into(),
        words_to_bytes(&point.y).into(),
    );
    ProjectivePoint::from_encoded_point(&EncodedPoint::from_affine_coordinates(&x, &y, false))
        .unwrap()
}

/// m·G for each m.
pub fn times_g<M: Copy + Into<i128>>(values: &[M]) -> Vec<Point> {
    let times = |&m: &M| point(ProjectivePoint::GENERATOR * scalar(m.into()));
    values.iter().map(times).collect()
}
