//! Square roots, and inverses of many elements at once.

use super::{Field, MAX_LANES, Portable, gcd};
use crate::Point;

/// a^(2^squarings) · b for each pair. Independent chains hide each other's latency.
fn shift_in<F: Field, const N: usize>(mut a: [F; N], squarings: usize, b: &[F; N]) -> [F; N] {
    F::enabled(
        #[inline(always)]
        || {
            for _ in 0..squarings {
                for value in &mut a {
                    *value = value.square();
                }
            }
            for (value, factor) in a.iter_mut().zip(b) {
                *value = value.mul(*factor);
            }
            a
        },
    )
}

/// a^((p − 3)/4). In binary that is 223 ones, a zero, 22 ones, and 00001011.
fn power<F: Field, const N: usize>(a: &[F; N]) -> [F; N] {
    let ones_2 = shift_in(*a, 1, a);
    let ones_3 = shift_in(ones_2, 1, a);
    let ones_5 = shift_in(ones_3, 2, &ones_2);
    let ones_11 = shift_in(shift_in(ones_5, 5, &ones_5), 1, a);
    let ones_22 = shift_in(ones_11, 11, &ones_11);
    let ones_44 = shift_in(ones_22, 22, &ones_22);
    let ones_88 = shift_in(ones_44, 44, &ones_44);
    let ones_220 = shift_in(shift_in(ones_88, 88, &ones_88), 44, &ones_44);
    let head = shift_in(shift_in(ones_220, 3, &ones_3), 23, &ones_22);
    shift_in(shift_in(head, 5, a), 3, &ones_2)
}

/// Replaces each a by a square root of a, or of −a if it has none.
pub fn root_all<F: Field>(values: &mut [F]) {
    let (groups, rest) = values.as_chunks_mut::<4>();
    for group in groups {
        *group = shift_in(power(group), 0, group);
    }
    for value in rest {
        [*value] = shift_in(power(&[*value]), 0, &[*value]);
    }
}

/// Inverts every lane, none of which may be zero, at the price of one scalar inversion.
pub fn invert<F: Field>(value: F) -> F {
    F::enabled(
        #[inline(always)]
        || {
            let mut lanes = [Point::IDENTITY; MAX_LANES];
            F::store(value, value, |lane, point| lanes[lane] = point);
            let mut product = Portable::small(1);
            for lane in &mut lanes[..F::LANES] {
                lane.y = product.0;
                product = product.mul(Portable(lane.x));
            }
            debug_assert_eq!(product.zeros(), 0);
            let mut inverse = gcd::inverse(product);
            for lane in lanes[..F::LANES].iter_mut().rev() {
                lane.y = inverse.mul(Portable(lane.y)).0;
                inverse = inverse.mul(Portable(lane.x));
            }
            F::load(|lane| &lanes[lane]).1
        },
    )
}

/// Inverts all values together, by Montgomery's trick. None may be zero.
pub fn invert_all<F: Field>(values: &mut [F], prefixes: &mut Vec<F>) {
    F::enabled(
        #[inline(always)]
        || {
            let mut running = F::small(1);
            prefixes.resize(values.len(), running);
            for (value, prefix) in values.iter().zip(prefixes.iter_mut()) {
                *prefix = running;
                running = running.mul(*value);
            }
            running = invert(running);
            for (value, prefix) in values.iter_mut().zip(prefixes.iter()).rev() {
                (*value, running) = (running.mul(*prefix), running.mul(*value));
            }
        },
    );
}

/// Like [`invert_all`], but zeros stay zero.
pub fn invert_unless_zero_vartime<F: Field>(values: &mut [F], prefixes: &mut Vec<F>) {
    F::enabled(
        #[inline(always)]
        || {
            let mut zeros = Vec::new();
            for (index, value) in values.iter_mut().enumerate() {
                let lanes = value.zeros_vartime();
                if lanes != 0 {
                    *value = value.blend(lanes, F::small(1));
                    zeros.push((index, lanes));
                }
            }
            invert_all(values, prefixes);
            for (index, lanes) in zeros {
                values[index] = values[index].blend(lanes, F::small(0));
            }
        },
    );
}
