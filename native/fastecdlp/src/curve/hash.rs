//! Hashing to the curve: the suite secp256k1_XMD:SHA-256_SSWU_RO_ of RFC 9380, in its letters.

use sha2::{Digest, Sha256};

use super::batch::Batch;
use super::{Affine, Point};
use crate::error::require;
use crate::field::power::{invert, invert_unless_zero_vartime, root_all};
use crate::field::{Field, Words, words, words_from_bytes};
use crate::{Engine, Result};

/// The isogenous curve is y² = x³ + Ax + B, and the map's non-square is Z = −11.
const A: Words = words("3f8731abdd661adca08a5558f0f5d272e953d363cb6f0e5d405447c01a444533");
const B: u64 = 1771;
const ROOT_OF_11: Words = words("31fdf302724013e57ad13fb38f842afeec184f00a74789dd286729c8303c4a59");

/// The isogeny's polynomials, from the highest power down (appendix E.1).
const X_NUMERATOR: [Words; 4] = [
    words("8e38e38e38e38e38e38e38e38e38e38e38e38e38e38e38e38e38e38daaaaa88c"),
    words("534c328d23f234e6e2a413deca25caece4506144037c40314ecbd0b53d9dd262"),
    words("07d3d4c80bc321d5b9f315cea7fd44c5d595d2fc0bf63b92dfff1044f17c6581"),
    words("8e38e38e38e38e38e38e38e38e38e38e38e38e38e38e38e38e38e38daaaaa8c7"),
];
const X_DENOMINATOR: [Words; 3] = [
    [1, 0, 0, 0],
    words("edadc6f64383dc1df7c4b2d51b54225406d36b641f5e41bbc52a56612a8c6d14"),
    words("d35771193d94918a9ca34ccbb7b640dd86cd409542f8487d9fe6b745781eb49b"),
];
const Y_NUMERATOR: [Words; 4] = [
    words("2f684bda12f684bda12f684bda12f684bda12f684bda12f684bda12f38e38d84"),
    words("29a6194691f91a73715209ef6512e576722830a201be2018a765e85a9ecee931"),
    words("c75e0c32d5cb7c0fa9d0a54b12a0a6d5647ab046d686da6fdffc90fc201d71a3"),
    words("4bda12f684bda12f684bda12f684bda12f684bda12f684bda12f684b8e38e23c"),
];
const Y_DENOMINATOR: [Words; 4] = [
    [1, 0, 0, 0],
    words("6484aa716545ca2cf3a70c3fa8fe337e0a3d21162f0d6299a7bf8192bfd2a76f"),
    words("7a06534bb8bdb49fd5e9e6632722c2989467c1bfc8e8d978dfb425d2685c2573"),
    words("fffffffffffffffffffffffffffffffffffffffffffffffffffffffefffff93b"),
];

/// Hashes each message under the domain separation tag.
pub fn hash_to_curve_vartime(
    engine: &Engine,
    tag: &[u8],
    messages: &[&[u8]],
    out: &mut [Point],
) -> Result<()> {
    require(messages.len() == out.len(), "lengths differ")?;
    require((1..256).contains(&tag.len()), "a tag has 1 to 255 bytes")?;
    let size = engine.job_size(out.len(), 32, 1024);
    let jobs = messages.chunks(size).zip(out.chunks_mut(size));
    with_field!(engine, F => engine.for_each(jobs, |batch: &mut Batch<F>, (messages, out)| {
        let (mut first, mut second): (Vec<_>, Vec<_>) =
            messages.iter().map(|message| expand(tag, message)).unzip();
        map_to_curve_vartime::<F>(&mut first);
        map_to_curve_vartime::<F>(&mut second);
        batch.start_vartime(out.len(), |index| &first[index]);
        batch.add_points_vartime(&second, false);
        batch.finish_vartime(|index, point| out[index] = point);
        Ok(())
    }))
}

/// expand_message_xmd to two numbers of 48 bytes, each as x · 2¹⁹² + y.
fn expand(tag: &[u8], message: &[u8]) -> (Point, Point) {
    let finish = |hash: Sha256, counter: u8| -> [u8; 32] {
        let hash = hash.chain_update([counter]).chain_update(tag);
        hash.chain_update([tag.len() as u8]).finalize().into()
    };
    let start = Sha256::new_with_prefix([0; 64]).chain_update(message);
    let b0 = finish(start.chain_update([0, 96]), 0);
    let (mut uniform, mut block) = ([0; 96], [0; 32]);
    for (counter, out) in (1..).zip(uniform.chunks_mut(32)) {
        let mixed: [u8; 32] = std::array::from_fn(|index| b0[index] ^ block[index]);
        block = finish(Sha256::new_with_prefix(mixed), counter);
        out.copy_from_slice(&block);
    }
    let number = |bytes: &[u8]| Point {
        x: words_from_bytes(&bytes[..24]),
        y: words_from_bytes(&bytes[24..]),
    };
    (number(&uniform[..48]), number(&uniform[48..]))
}

fn polynomial<F: Field>(coefficients: &[Words], x: F) -> F {
    F::enabled(
        #[inline(always)]
        || {
            let mut value = F::splat(&coefficients[0]);
            for coefficient in &coefficients[1..] {
                value = value.mul(x).add(F::splat(coefficient));
            }
            value
        },
    )
}

/// Replaces each number from [`expand`] by its point: simplified SWU, then the isogeny.
fn map_to_curve_vartime<F: Field>(numbers: &mut [Point]) {
    const G: [Words; 4] = [[1, 0, 0, 0], [0; 4], A, [B, 0, 0, 0]];
    F::enabled(
        #[inline(always)]
        || {
            let z = F::small(11).neg();
            let b_over_za = F::small(B).mul(invert(z.mul(F::splat(&A))));
            let minus_b_over_a = b_over_za.mul(F::small(11));
            let z_root = z.mul(F::splat(&ROOT_OF_11));
            let [mut us, mut xs, mut ys, mut inverses, mut scratch] = [const { Vec::new() }; 5];

            for chunk in numbers.chunks(F::LANES) {
                let parts = Affine::<F>::load_vartime(chunk, 0);
                let u = parts.x.mul(F::splat(&[0, 0, 0, 1])).add(parts.y);
                let zuu = z.mul(u.square());
                us.push(u);
                inverses.push(zuu.square().add(zuu));
            }
            invert_unless_zero_vartime(&mut inverses, &mut scratch);
            for tv1 in &inverses {
                let x1 = minus_b_over_a.mul(tv1.add(F::small(1)));
                let x1 = x1.blend(tv1.zeros_vartime(), b_over_za);
                xs.push(x1);
                ys.push(polynomial(&G, x1));
            }
            root_all(&mut ys);
            for (index, &u) in us.iter().enumerate() {
                // If y₁² = −g(x₁), then g(x₂) = Z³u⁶ · g(x₁) has the root y₁ · u³ · Z√−Z.
                let (x1, y1, uu) = (xs[index], ys[index], u.square());
                let square = y1.square_minus([polynomial(&G, x1)]).zeros_vartime();
                let x = z.mul(uu).mul(x1).blend(square, x1);
                let y = y1.mul(uu).mul(u).mul(z_root).blend(square, y1);
                let y = y.blend(y.odd() ^ u.odd(), y.neg());
                let (x_den, y_den) = (polynomial(&X_DENOMINATOR, x), polynomial(&Y_DENOMINATOR, x));
                xs[index] = polynomial(&X_NUMERATOR, x).mul(y_den);
                ys[index] = polynomial(&Y_NUMERATOR, x).mul(x_den).mul(y);
                inverses[index] = x_den.mul(y_den);
            }
            // A zero denominator gives (0, 0), the identity, as the RFC asks.
            invert_unless_zero_vartime(&mut inverses, &mut scratch);
            for (index, chunk) in numbers.chunks_mut(F::LANES).enumerate() {
                let (x, y) = (
                    xs[index].mul(inverses[index]),
                    ys[index].mul(inverses[index]),
                );
                F::store(x, y, |lane, point| {
                    if let Some(out) = chunk.get_mut(lane) {
                        *out = point;
                    }
                });
            }
        },
    );
}
