//! Points that are added and doubled without an inversion.

use crate::field::Field;

/// The point (x/z², w/2z³). Carrying w = 2y saves two additions in each doubling.
#[derive(Clone, Copy)]
pub struct Jacobian<F> {
    pub x: F,
    pub w: F,
    pub z: F,
}

/// The x and y of a [`Jacobian`] point, given 1/2z.
#[inline(always)]
pub fn to_affine<F: Field>(x: F, w: F, half: F) -> (F, F) {
    let scale = half.add(half).square();
    (x.mul(scale), w.mul(scale).mul(half))
}

impl<F: Field> Jacobian<F> {
    #[inline(always)]
    pub fn from_affine(x: F, y: F) -> Self {
        let (w, z) = (y.add(y), F::small(1));
        Self { x, w, z }
    }

    /// Doubles `TIMES` times.
    pub fn double<const TIMES: usize>(&mut self) {
        F::enabled(
            #[inline(always)]
            || {
                for _ in 0..TIMES {
                    let (s, e) = (self.w.square(), self.x.square().triple());
                    let d = self.x.mul(s);
                    self.z = self.z.mul(self.w);
                    let s2 = s.square();
                    self.x = e.square_minus([d, d]);
                    self.w = e.add(e).mul_minus(d.sub(self.x), [s2]);
                }
            },
        );
    }

    /// Adds (x, y). If that has the same x as `self`, z becomes zero and stays so.
    pub fn add(&mut self, (x, y): &(F, F)) {
        F::enabled(
            #[inline(always)]
            || {
                let (zz, wz) = (self.z.square(), y.add(*y).mul(self.z));
                let h = x.mul_minus(zz, [self.x]);
                let r = wz.mul_minus(zz, [self.w]);
                let h2 = h.add(h);
                let i = h2.square();
                self.z = self.z.mul(h2);
                let (j, v) = (h.mul(i), self.x.mul(i));
                let wj = self.w.mul(j);
                self.x = r.square_minus([j, v, v]);
                self.w = r.add(r).mul_minus(v.sub(self.x), [wj, wj]);
            },
        );
    }

    /// Adds any point but the identity, to any sum. A sum whose z is zero is the identity.
    pub fn add_vartime(&mut self, term: &(F, F)) {
        const { assert!(F::LANES == 1) };
        let was_identity = self.z.zeros_vartime() != 0;
        self.add(term);
        if was_identity {
            *self = Self::from_affine(term.0, term.1);
        } else if self.z.zeros_vartime() & self.x.zeros_vartime() != 0 {
            // The two had the same x, and the same y too.
            *self = Self::from_affine(term.0, term.1);
            self.double::<1>();
        }
    }
}
