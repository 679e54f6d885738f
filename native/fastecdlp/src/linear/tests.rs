//! Points are known multiples of G, so integer arithmetic tells what each result must be. Small
//! multiples plant the identity, doublings and opposites throughout every batch.

use rand_chacha::rand_core::RngCore;

use super::bucket_sum::transpose;
use super::bundles::Bins;
use super::levels::{MOST_LEVELS, find_levels_vartime};
use super::{
    add_vartime, bucket_sum_vartime, matmul_vartime, negate, running_sums_vartime, scale_vartime,
};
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
fn running_sums() {
    for (count, width) in [(0, 3), (1, 1), (9, 3), (4, 2100)] {
        let (mut expected, points) = random_points(count * width, 4);
        (width..count * width).for_each(|index| expected[index] += expected[index - width]);
        check(&expected, |engine, out| {
            out.copy_from_slice(&points);
            running_sums_vartime(engine, out, width)
        });
    }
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
fn histograms_of_columns_in_bundles() {
    let mut rng = rng();
    let sizes = [2, 32, 2, 3, 1, 2, 32, 5, 2, 2, 2, 17, 2, 2, 32, 2];
    let (n, n_bins, width) = (9000, 32, 2);
    let (logs, points) = random_points(n * width, 30);
    // In the second case most rows share one cell, which then comes from the total.
    for usual in [0, 5] {
        let mut draw = |index: usize| match sizes[index % sizes.len()] {
            size if rng.next_u32() % 6 < usual => size / 2,
            size => rng.next_u32() as u8 % size,
        };
        let values: Vec<u8> = (0..n * sizes.len()).map(&mut draw).collect();
        let bins = Bins {
            values: &transpose(&values, sizes.len()),
            rows: n,
        };
        let bundles = bins.bundles_vartime(&sizes.map(usize::from), width);
        assert!(bundles[0].len() > 4 && bundles.len() > 2);

        let mut expected = vec![0; sizes.len() * n_bins * width];
        for (index, &bin) in values.iter().enumerate() {
            for part in 0..width {
                let bucket = index % sizes.len() * n_bins + usize::from(bin);
                expected[bucket * width + part] += logs[index / sizes.len() * width + part];
            }
        }
        check(&expected, |engine, out| {
            bucket_sum_vartime(engine, &points, width, &values, n_bins, out)
        });
    }
}

#[test]
fn products_with_weights_of_few_values() {
    let (mut rng, n, width) = (rng(), 5000, 2);
    let (logs, points) = random_points(n * width, 30);
    // Each line has so many common values, and so many that only one row has.
    let kinds = [
        (2, 0),
        (2, 0),
        (1, 0),
        (3, 2),
        (900, 0),
        (2, 30),
        (2, 31),
        (12, 0),
        (2, 0),
    ];
    let mut weights = Vec::new();
    for (common, rare) in kinds {
        let mut line: Vec<i64> = (0..n).map(|_| (rng.next_u32() % common).into()).collect();
        line.iter_mut()
            .for_each(|weight| *weight = 437 * *weight - 181);
        (0..rare).for_each(|place| line[n - 1 - place] = i64::MIN + place as i64);
        let has_levels = find_levels_vartime(&line, &mut Vec::new()).is_some();
        assert_eq!(has_levels, common as usize + rare <= MOST_LEVELS);
        weights.extend(line);
    }
    let entry = |index: usize| {
        let line = &weights[index / width * n..][..n];
        let terms = line.iter().zip(logs[index % width..].iter().step_by(width));
        terms.map(|(&weight, log)| i128::from(weight) * log).sum()
    };
    let expected: Vec<i128> = (0..kinds.len() * width).map(entry).collect();
    check(&expected, |engine, out| {
        matmul_vartime(engine, &weights, &points, width, out)
    });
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
