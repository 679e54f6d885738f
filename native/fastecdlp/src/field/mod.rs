//! Arithmetic modulo p = 2²⁵⁶ − 2³² − 977, on several elements at once.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod gcd;
#[cfg(target_arch = "x86_64")]
mod ifma;
#[cfg(target_arch = "x86_64")]
mod limb;
mod portable;
pub mod power;
#[cfg(test)]
mod tests;

pub use portable::Portable;
#[cfg(target_arch = "x86_64")]
pub use {avx2::Avx2, ifma::Ifma};

use crate::Point;

/// An integer below p, least significant word first.
pub type Words = [u64; 4];
/// One bit per lane.
pub type Mask = u8;

pub const MAX_LANES: usize = 8;
/// 2²⁵⁶ − p.
pub const C: u64 = 0x1_0000_03d1;
pub const P: Words = [C.wrapping_neg(), u64::MAX, u64::MAX, u64::MAX];

/// Reads the 64 hexadecimal digits of a constant.
pub const fn words(hex: &str) -> Words {
    let mut out = [0; 4];
    let mut index = 0;
    while index < 4 {
        let digits = hex.split_at(48 - 16 * index).1.split_at(16).0;
        out[index] = match u64::from_str_radix(digits, 16) {
            Ok(word) => word,
            Err(_) => panic!("not hexadecimal"),
        };
        index += 1;
    }
    out
}

/// Reads up to 32 big-endian bytes. The result may pass p.
pub fn words_from_bytes(bytes: &[u8]) -> Words {
    let mut out = [0; 4];
    for (word, chunk) in out.iter_mut().zip(bytes.as_rchunks().1.iter().rev()) {
        *word = u64::from_be_bytes(*chunk);
    }
    out
}

pub fn words_to_bytes(words: &Words) -> [u8; 32] {
    bytemuck::cast([3, 2, 1, 0].map(|index| words[index].to_be_bytes()))
}

/// `LANES` field elements. Arithmetic takes the same time for all values.
///
/// Callers wrap hot code in [`Field::enabled`] and mark all that it calls `#[inline(always)]`.
/// Code outside is correct too, but pays a call for each instruction.
pub trait Field: Copy + Send + Sync + 'static {
    const LANES: usize;
    const ALL: Mask = ((1u16 << Self::LANES) - 1) as Mask;

    /// Compiles `code` with this kernel's instructions.
    fn enabled<R>(code: impl FnOnce() -> R) -> R;

    fn splat(value: &Words) -> Self;
    /// The x and y of one point per lane.
    fn load<'a>(point: impl Fn(usize) -> &'a Point) -> (Self, Self);
    /// Hands each lane's point to `put`.
    fn store(x: Self, y: Self, put: impl FnMut(usize, Point));
    /// The low 64 bits of each lane.
    fn low_words(self) -> [u64; MAX_LANES];

    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn triple(self) -> Self;
    /// self · other − Σ terms, for up to three terms.
    fn mul_minus<const N: usize>(self, other: Self, terms: [Self; N]) -> Self;
    /// self² − Σ terms, for up to three terms.
    fn square_minus<const N: usize>(self, terms: [Self; N]) -> Self;

    /// The lanes that hold zero.
    fn zeros(self) -> Mask;
    /// Like [`Field::zeros`], but may stop as soon as it sees that there are none.
    fn zeros_vartime(self) -> Mask;
    /// `chosen` in the lanes of a public mask, and `self` elsewhere.
    fn blend(self, mask: Mask, chosen: Self) -> Self;
    /// `chosen` if `mask` is all ones and `self` if it is zero, reading both either way.
    fn blend_secret(self, mask: u64, chosen: Self) -> Self;

    #[inline(always)]
    fn small(value: u64) -> Self {
        Self::splat(&[value, 0, 0, 0])
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        self.mul_minus(other, [])
    }

    #[inline(always)]
    fn square(self) -> Self {
        self.square_minus([])
    }

    #[inline(always)]
    fn neg(self) -> Self {
        Self::small(0).sub(self)
    }

    /// The lanes that hold an odd number.
    #[inline(always)]
    fn odd(self) -> Mask {
        let low = self.low_words();
        (0..Self::LANES).fold(0, |mask, lane| mask | ((low[lane] & 1) as Mask) << lane)
    }
}
