use num_bigint::BigUint;
use rand_chacha::rand_core::RngCore;

use super::power::{invert_unless_zero_vartime, root_all};
use super::{C, Field, P, Portable, Words, gcd, words_to_bytes};
use crate::Point;
use crate::oracle::{engines, rng};

fn big(words: &Words) -> BigUint {
    BigUint::from_bytes_be(&words_to_bytes(words))
}

fn assert_is<F: Field>(value: F, expected: BigUint) {
    let expected = expected % big(&P);
    F::store(value, value, |_, point| assert_eq!(big(&point.x), expected));
    assert_eq!(value.zeros() == F::ALL, expected == BigUint::ZERO);
    assert_eq!(value.zeros_vartime(), value.zeros());
    assert_eq!(value.odd() == F::ALL, expected.bit(0));
}

fn element<F: Field>(number: BigUint) -> (F, BigUint) {
    let mut digits = number.to_u64_digits();
    digits.resize(4, 0);
    (F::splat(&digits.try_into().unwrap()), number)
}

/// Elements with limbs at their extremes in either radix, and some random ones.
fn samples<F: Field>() -> Vec<(F, BigUint)> {
    let (p, one) = (big(&P), BigUint::from(1u8));
    let mut numbers = vec![BigUint::ZERO, C.into(), (C - 1).into(), &p - C, &p >> 1];
    for bit in [
        0, 1, 29, 48, 52, 58, 64, 104, 128, 145, 156, 192, 208, 232, 255,
    ] {
        numbers.extend([&one << bit, (&one << bit) - 1u8, &p - (&one << bit)]);
    }
    let mut rng = rng();
    numbers.extend((0..20).map(|_| big(&[(); 4].map(|()| rng.next_u64())) % &p));
    numbers.into_iter().map(element).collect()
}

fn check_arithmetic<F: Field>(samples: &[(F, BigUint)]) {
    let spare = big(&P) * 8u8;
    for (a, x) in samples {
        assert_is(*a, x.clone());
        assert_is(a.triple(), x * 3u8);
        assert_is(a.square(), x * x);
        for (b, y) in samples {
            assert_is(a.add(*b), x + y);
            assert_is(a.sub(*b), x + &spare - y);
            assert_is(a.mul(*b), x * y);
            assert_is(a.mul_minus(*b, [*a, *b, *b]), x * y + &spare - x - y - y);
            assert_is(a.square_minus([*b; 3]), x * x + &spare - y * 3u8);
            assert_is(a.sub(*b).mul(a.add(*b)), x * x + &spare * &spare - y * y);
        }
    }
}

#[test]
fn arithmetic_matches_big_integers() {
    for engine in engines() {
        with_field!(engine, F => check_arithmetic(&samples::<F>()));
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn the_largest_reduced_limbs_lose_nothing() {
    fn check<F: Field, const N: usize>((largest, limbs): (F, [u64; N]), radix: u32) {
        let number = limbs
            .iter()
            .rfold(BigUint::ZERO, |sum, &limb| (sum << radix) + limb);
        let mut samples = samples();
        samples.push((largest, number));
        check_arithmetic(&samples);
    }
    check(super::Ifma::largest(), 52);
    if super::Avx2::detected() {
        check(super::Avx2::largest(), 29);
    }
}

#[test]
fn inverses_and_roots_match_big_integers() {
    let p = big(&P);
    for engine in engines() {
        with_field!(engine, F => {
            let (mut inverses, numbers): (Vec<F>, Vec<_>) = samples::<F>().into_iter().unzip();
            let mut roots = inverses.clone();
            invert_unless_zero_vartime(&mut inverses, &mut Vec::new());
            root_all(&mut roots);
            for (index, number) in numbers.iter().enumerate() {
                assert_is(inverses[index], number.modpow(&(&p - 2u8), &p));
                assert_is(roots[index], number.modpow(&((&p + 1u8) >> 2), &p));
            }
        });
    }
}

#[test]
fn one_inverse_matches_big_integers_at_every_length() {
    let (p, one) = (big(&P), BigUint::from(1u8));
    let mut rng = rng();
    let mut numbers: Vec<BigUint> = (1..300u32).map(BigUint::from).collect();
    for bit in 1..256 {
        numbers.extend([
            &one << bit,
            (&one << bit) - 1u8,
            (&one << bit) + 1u8,
            &p >> bit,
        ]);
        for _ in 0..20 {
            let random = big(&[(); 4].map(|()| rng.next_u64())) >> bit | &one;
            numbers.extend([&random << (bit - 1), random]);
        }
    }
    for number in numbers
        .into_iter()
        .flat_map(|number| [&p - &number, number])
    {
        let (a, number) = element::<Portable>(number);
        let inverse = gcd::inverse(a);
        assert!(big(&inverse.0) < p);
        assert_eq!(big(&inverse.0) * number % &p, one);
        assert_eq!(gcd::inverse(inverse).0, a.0);
    }
    assert_eq!(gcd::inverse(Portable::small(0)).0, [0; 4]);
}

#[test]
fn lanes_keep_their_places() {
    let mut rng = rng();
    let points: [Point; 8] = bytemuck::cast([(); 64].map(|()| rng.next_u64() >> 1));
    for engine in engines() {
        with_field!(engine, F => {
            let (x, y) = F::load(|lane| &points[lane]);
            F::store(x, y, |lane, point| assert_eq!(point, points[lane]));
        });
    }
}
