//! Points of secp256k1, y² = x³ + 7, as they are stored and as they are computed on.

pub mod batch;
pub mod codec;
pub mod fixed_base;
pub mod hash;
pub mod jacobian;
pub mod secret;
#[cfg(test)]
mod tests;

use bytemuck::{Pod, Zeroable};

use crate::field::{Field, Mask, Words, words};

/// An affine point in one cache line, the same for every kernel. (0, 0) is the identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Point {
    pub(crate) x: Words,
    pub(crate) y: Words,
}

impl Point {
    pub const IDENTITY: Self = Self {
        x: [0; 4],
        y: [0; 4],
    };
    pub const GENERATOR: Self = Self {
        x: words("79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798"),
        y: words("483ada7726a3c4655da4fbfc0e1108a8fd17b448a68554199c47d08ffb10d4b8"),
    };
}

/// One point per lane. The coordinates of an identity lane mean nothing.
#[derive(Clone, Copy)]
pub struct Affine<F> {
    pub x: F,
    pub y: F,
    pub identity: Mask,
}

impl<F: Field> Affine<F> {
    #[inline(always)]
    pub fn gather_vartime<'a>(point: impl Fn(usize) -> &'a Point) -> Self {
        let (x, y) = F::load(point);
        // The group has odd order, so no point on the curve has y = 0.
        let identity = y.zeros_vartime();
        Self { x, y, identity }
    }

    /// The `vector`-th group of lanes of `points`, filled up with the identity.
    #[inline(always)]
    pub fn load_vartime(points: &[Point], vector: usize) -> Self {
        Self::gather_vartime(|lane| {
            let point = points.get(vector * F::LANES + lane);
            point.unwrap_or(&Point::IDENTITY)
        })
    }

    #[inline(always)]
    pub fn negate_vartime(mut self, lanes: Mask) -> Self {
        if F::LANES == 1 || lanes != 0 {
            self.y = self.y.blend(lanes, self.y.neg());
        }
        self
    }

    #[inline(always)]
    pub fn store_vartime(mut self, put: impl FnMut(usize, Point)) {
        if self.identity != 0 {
            self.x = self.x.blend(self.identity, F::small(0));
            self.y = self.y.blend(self.identity, F::small(0));
        }
        F::store(self.x, self.y, put);
    }
}
