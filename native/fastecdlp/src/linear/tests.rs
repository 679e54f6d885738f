//! Points are known multiples of G, so integer arithmetic tells what each result must be. Small
//! multiples plant the identity, doublings and opposites throughout every batch.

use rand_chacha::rand_core::RngCore;

use super::{add_vartime, bucket_sum_vartime, matmul_vartime, negate, scale_vartime};
use crate::oracle::{engines, rng, times_g};
use crate::{Engine, Error, Point};

/// `count` logarithms within ±`size`, and their points.
fn random_points(count: usize, size: i128) -> (Vec<i128>, Vec<Point>) {
    let known = times_g(&(-size..=size).collect::<Vec<_>>());
    let mut rng = rng();
    let draws = (0..count).map(|_| rng.next_u32() as usize % known.len());
    draws.map(|draw| (draw as i128 - size, known[draw])).unzip()
}

fn check(expected: &[i128], operation: impl Fn(&Engine, &mut [Point]) -> crate::Result<()>) {
    let expected = times_g(expected);
    for engine in engines() {
        let mut out = vec![Point::GENERATOR; expected.len()];
        operation(&engine, &mut out).unwrap();
        assert!(out == expected, "{:?}", engine.kernel);
    }
}

#[test]
fn sums_and_differences() {
    for count in [0, 1, 9, 2100] {
        let (logs, points) = random_points(2 * count, 4);
        let (a, b) = points.split_at(count);
        for sign in [1, -1] {
            let expected: Vec<_> = (0..count)
                .map(|i| logs[i] + sign * logs[count + i])
                .collect();
            check(&expected, |engine, out| {
                add_vartime(engine, a, b, sign < 0, out)
            });
        }
    }
    let mut points = times_g(&[0, 5]);
    negate(&mut points);
    assert_eq!(points, times_g(&[0, -5]));
}

#[test]
fn scaling() {
    let factors = [0, 1, -1, 2, 3, -255, 1 << 40, i64::MAX, i64::MIN];
    let (logs, points) = random_points(3 * factors.len(), 4);
    let expected: Vec<_> = (0..logs.len())
        .map(|i| logs[i] * i128::from(factors[i / 3]))
        .collect();
    check(&expected, |engine, out| {
        scale_vartime(engine, &points, 3, &factors, out)
    });
}

#[test]
fn matrix_products() {
    let mut rng = rng();
    let shapes = [
        (2, 0, 2),
        (0, 3, 2),
        (1, 1, 1),
        (7, 50, 3),
        (4, 3000, 2),
        (1, 1500, 130),
    ];
    for (k, n, width) in shapes {
        let (logs, points) = random_points(n * width, 30);
        for (bits, sparse) in [(1, false), (12, false), (12, true), (64, false), (64, true)] {
            if width > 100 && bits == 64 {
                continue;
            }
            let mut draw = |_| match rng.next_u64() as i64 {
                random if sparse && random % 4 != 0 => i64::MIN >> (64 - bits),
                random => random >> (64 - bits),
            };
            let weights: Vec<i64> = (0..k * n).map(&mut draw).collect();
            let entry = |index: usize| {
                let (line, part) = (index / width, index % width);
                (0..n)
                    .map(|i| i128::from(weights[line * n + i]) * logs[i * width + part])
                    .sum()
            };
            let expected: Vec<i128> = (0..k * width).map(entry).collect();
            check(&expected, |engine, out| {
                matmul_vartime(engine, &weights, &points, width, out)
            });
        }
    }
}

#[test]
fn histograms() {
    let mut rng = rng();
    let shapes = [
        (0, 2, 3, 2),
        (5, 0, 3, 2),
        (1, 1, 1, 2),
        (40, 5, 64, 3),
        (70_000, 3, 9, 2),
    ];
    for (n, features, n_bins, width) in shapes {
        let (logs, points) = random_points(n * width, 30);
        // Each feature is more skewed than the one before.
        let mut draw = |index| {
            (0..=index % features)
                .map(|_| rng.next_u32() % n_bins)
                .min()
                .unwrap()
        };
        let bins: Vec<u32> = (0..n * features).map(&mut draw).collect();
        let n_bins = n_bins as usize;
        let mut expected = vec![0; features * n_bins * width];
        for (index, &bin) in bins.iter().enumerate() {
            for part in 0..width {
                let bucket = index % features * n_bins + bin as usize;
                expected[bucket * width + part] += logs[index / features * width + part];
            }
        }
        check(&expected, |engine, out| {
            bucket_sum_vartime(engine, &points, width, &bins, n_bins, out)
        });
    }
}

#[test]
fn a_bad_bin_and_an_interruption_are_errors() {
    let (points, mut out) = ([Point::GENERATOR], [Point::IDENTITY]);
    for engine in engines() {
        assert!(bucket_sum_vartime(&engine, &points, 1, &[1u8], 1, &mut out).is_err());
        let engine = Engine {
            interrupted: &|| true,
            ..engine
        };
        assert!(matches!(
            add_vartime(&engine, &points, &points, false, &mut out),
            Err(Error::Interrupted)
        ));
    }
}
