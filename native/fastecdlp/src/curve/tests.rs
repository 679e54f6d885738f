use k256::elliptic_curve::hash2curve::{ExpandMsgXmd, GroupDigest};
use k256::elliptic_curve::sec1::ToEncodedPoint;
use k256::{ProjectivePoint, Scalar, Secp256k1};
use rand_chacha::rand_core::RngCore;

use super::batch::Batch;
use super::fixed_base::{FixedBase, WINDOWS};
use crate::field::{P, words, words_to_bytes};
use crate::oracle::{engines, point, projective, rng, scalar, secret_scalar, times_g};
use crate::{Error, Point, Secret, compress_vartime, decompress_vartime, hash_to_curve_vartime};

#[test]
fn every_window_of_a_fixed_base_counts() {
    let base = times_g(&[987_654_321])[0];
    let mut rng = rng();
    let mut codes = vec![[0; WINDOWS], [4095; WINDOWS], [2048; WINDOWS]];
    codes.extend((0..10).map(|_| [(); WINDOWS].map(|()| rng.next_u32() as u16)));
    for engine in engines() {
        with_field!(engine, F => {
            let (table, mut batch) = (FixedBase::new(base), Batch::<F>::default());
            batch.start_vartime(codes.len(), |_| &Point::IDENTITY);
            for window in 0..WINDOWS {
                let codes = codes.iter().map(|codes| codes[window]);
                table.add_window_vartime(&mut batch, window, codes);
            }
            batch.finish_vartime(|index, sum| {
                let digits = codes[index].iter().map(|&code| scalar(i128::from(code % 4096) - 2048));
                let r = digits.rev().fold(Scalar::ZERO, |r, digit| r * scalar(4096) + digit);
                assert_eq!(sum, point(projective(&base) * r));
            });
        });
    }
}

#[test]
fn secret_products_match_k256() {
    let points = times_g(&[1, 0, -1, 2, 77, 0, 5, 5, i64::MAX, -9, 3]);
    let mut rng = rng();
    for _ in 0..40 {
        let secret = Secret::from_bytes(&[(); 32].map(|()| rng.next_u32() as u8)).unwrap();
        let times = |p: &Point| point(projective(p) * secret_scalar(&secret));
        let expected: Vec<_> = points.iter().map(times).collect();
        for engine in engines() {
            let mut out = points.clone();
            secret.multiply(&engine, &points, &mut out).unwrap();
            assert_eq!(out, expected);
        }
        // A single point takes a path of its own.
        let (engine, mut out) = (&engines()[0], [Point::GENERATOR]);
        for (point, expected) in points.iter().zip(expected) {
            secret.multiply(engine, &[*point], &mut out).unwrap();
            assert_eq!(out, [expected]);
        }
    }
}

#[test]
fn an_extreme_secret_is_either_right_or_refused() {
    let half = scalar(2).invert().unwrap();
    let mut accepted = 0;
    for centre in [
        Scalar::ZERO,
        half,
        scalar(i128::MAX),
        scalar(i128::MAX) * scalar(2),
    ] {
        for k in (-40..40).map(|offset| centre + scalar(offset)) {
            if let Ok(secret) = Secret::from_bytes(&k.to_bytes()) {
                assert_eq!(secret.public(), point(ProjectivePoint::GENERATOR * k));
                accepted += 1;
            }
        }
    }
    assert!(accepted > 240);
    assert!(Secret::from_bytes(&[0; 32]).is_err());
    assert!(Secret::from_bytes(&[255; 32]).is_err());
}

#[test]
fn the_wire_form_is_sec1_and_round_trips() {
    let points = times_g(&(-70..70).collect::<Vec<i64>>());
    let mut bytes = vec![0; 33 * points.len()];
    compress_vartime(&points, &mut bytes).unwrap();
    for (point, bytes) in points.iter().zip(bytes.chunks(33)) {
        let mut expected = projective(point).to_encoded_point(true).as_bytes().to_vec();
        expected.resize(33, 0);
        assert_eq!(bytes, expected);
    }
    for engine in engines() {
        let mut out = vec![Point::GENERATOR; points.len()];
        decompress_vartime(&engine, &bytes, &mut out).unwrap();
        assert_eq!(out, points);
    }
}

#[test]
fn bad_points_are_refused_by_position() {
    // x = 1 is on the curve, and so would p + 1 be if it were reduced. 0 and 5 are not.
    let past_p = [P[0] + 1, P[1], P[2], P[3]];
    let bad = [
        (2, [5, 0, 0, 0]),
        (3, [0; 4]),
        (2, past_p),
        (2, P),
        (4, [1, 0, 0, 0]),
        (0, [1, 0, 0, 0]),
    ];
    for engine in engines() {
        for (prefix, x) in bad {
            let mut points = vec![Point::GENERATOR; 100];
            let mut bytes = vec![0; 3300];
            compress_vartime(&points, &mut bytes).unwrap();
            bytes[77 * 33] = prefix;
            bytes[77 * 33 + 1..][..32].copy_from_slice(&words_to_bytes(&x));
            let outcome = decompress_vartime(&engine, &bytes, &mut points);
            assert!(matches!(outcome, Err(Error::InvalidPoint(77))));
        }
    }
}

#[test]
fn hashing_matches_rfc_9380_and_k256() {
    let tag = b"QUUX-V01-CS02-with-secp256k1_XMD:SHA-256_SSWU_RO_";
    let mut texts = vec![String::new(), "abc".into()];
    texts.extend((0..70).map(|length| "id".repeat(length)));
    let messages: Vec<_> = texts.iter().map(String::as_bytes).collect();
    for engine in engines() {
        let mut out = vec![Point::IDENTITY; messages.len()];
        hash_to_curve_vartime(&engine, tag, &messages, &mut out).unwrap();
        // Appendix J.8.1.
        assert_eq!(
            out[0].x,
            words("c1cae290e291aee617ebaef1be6d73861479c48b841eaba9b7b5852ddfeb1346")
        );
        assert_eq!(
            out[1].x,
            words("3377e01eab42db296b512293120c6cee72b6ecf9f9205760bd9ff11fb3cb2c4b")
        );
        for (message, hashed) in messages.iter().zip(out) {
            let expected =
                Secp256k1::hash_from_bytes::<ExpandMsgXmd<sha2::Sha256>>(&[message], &[tag]);
            assert_eq!(hashed, point(expected.unwrap()));
        }
    }
}
