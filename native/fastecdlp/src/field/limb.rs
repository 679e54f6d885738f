//! Eight 64-bit lanes, and safe names for the AVX-512 instructions on them.
//!
//! Beside each instruction stands its meaning in plain Rust. Tests run that on a CPU without IFMA,
//! so the kernel's arithmetic and all code for eight lanes are checked on every x86-64 machine.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::Mask;

#[derive(Clone, Copy)]
pub struct Limb(__m512i);

#[cfg(test)]
static EMULATED: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| !Limb::detected());

macro_rules! instructions {
    ($(fn $name:ident $(<const $n:ident: $kind:ty>)? ($($argument:tt)*) -> $out:ty $body:block else $meaning:block)*) => {$(
        #[cfg_attr(not(test), inline(always))]
        pub fn $name $(<const $n: $kind>)? ($($argument)*) -> $out {
            #[cfg(test)]
            if *EMULATED {
                return $meaning;
            }
            // SAFETY: these touch no memory, and `with_field!` reaches this kernel only after
            // `Limb::detected` has found the instructions.
            unsafe { $body }
        }
    )*};
}

impl Limb {
    pub fn detected() -> bool {
        is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512ifma")
            && is_x86_feature_detected!("bmi2")
    }

    /// Compiles `code` with these instructions.
    #[inline(always)]
    pub fn enabled<R>(code: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512vl,avx512dq,avx512bw,avx512ifma,bmi2")]
        #[inline(never)]
        fn run<R>(code: impl FnOnce() -> R) -> R {
            code()
        }
        #[cfg(test)]
        if *EMULATED {
            return code();
        }
        // SAFETY: `with_field!` reaches this kernel only after these features were found.
        unsafe { run(code) }
    }

    #[inline(always)]
    pub fn new(lanes: [u64; 8]) -> Self {
        // SAFETY: both are 64 bytes, of any bits.
        Self(unsafe { std::mem::transmute::<[u64; 8], __m512i>(lanes) })
    }

    #[inline(always)]
    pub fn lanes(self) -> [u64; 8] {
        // SAFETY: both are 64 bytes, of any bits.
        unsafe { std::mem::transmute::<__m512i, [u64; 8]>(self.0) }
    }

    instructions! {
        fn splat(value: u64) -> Self { Self(_mm512_set1_epi64(value as i64)) }
            else { Self::new([value; 8]) }
        fn add(self, other: Self) -> Self { Self(_mm512_add_epi64(self.0, other.0)) }
            else { self.zip(other, u64::wrapping_add) }
        fn sub(self, other: Self) -> Self { Self(_mm512_sub_epi64(self.0, other.0)) }
            else { self.zip(other, u64::wrapping_sub) }
        fn or(self, other: Self) -> Self { Self(_mm512_or_si512(self.0, other.0)) }
            else { self.zip(other, |a, b| a | b) }
        fn xor(self, other: Self) -> Self { Self(_mm512_xor_si512(self.0, other.0)) }
            else { self.zip(other, |a, b| a ^ b) }
        fn and(self, bits: u64) -> Self { Self(_mm512_and_si512(self.0, Self::splat(bits).0)) }
            else { self.zip(self, |a, _| a & bits) }
        fn shl<const N: u32>(self) -> Self { Self(_mm512_slli_epi64::<N>(self.0)) }
            else { self.zip(self, |a, _| a << N) }
        fn shr<const N: u32>(self) -> Self { Self(_mm512_srli_epi64::<N>(self.0)) }
            else { self.zip(self, |a, _| a >> N) }
        fn add_low(self, a: Self, b: Self) -> Self { Self(_mm512_madd52lo_epu64(self.0, a.0, b.0)) }
            else { self.add(a.zip(b, |a, b| product(a, b) as u64 & LOW_52)) }
        fn add_high(self, a: Self, b: Self) -> Self { Self(_mm512_madd52hi_epu64(self.0, a.0, b.0)) }
            else { self.add(a.zip(b, |a, b| (product(a, b) >> 52) as u64)) }
        fn equals(self, value: u64) -> Mask { _mm512_cmpeq_epu64_mask(self.0, Self::splat(value).0) }
            else { self.test(|a| a == value) }
        fn below(self, value: u64) -> Mask { _mm512_cmplt_epu64_mask(self.0, Self::splat(value).0) }
            else { self.test(|a| a < value) }
        fn blend(self, mask: Mask, chosen: Self) -> Self { Self(_mm512_mask_blend_epi64(mask, self.0, chosen.0)) }
            else { self.pick(chosen, std::array::from_fn(|lane| lane as u64 + 8 * u64::from(mask >> lane & 1))) }
        fn pick(self, other: Self, lanes: [u64; 8]) -> Self { Self(_mm512_permutex2var_epi64(self.0, Self::new(lanes).0, other.0)) }
            else { Self::new(lanes.map(|lane| [self, other][lane as usize / 8].lanes()[lane as usize % 8])) }
    }
}

pub const LOW_52: u64 = (1 << 52) - 1;

#[cfg(test)]
fn product(a: u64, b: u64) -> u128 {
    u128::from(a & LOW_52) * u128::from(b & LOW_52)
}

#[cfg(test)]
impl Limb {
    fn zip(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        let (a, b) = (self.lanes(), other.lanes());
        Self::new(std::array::from_fn(|lane| operation(a[lane], b[lane])))
    }

    fn test(self, holds: impl Fn(u64) -> bool) -> Mask {
        let lanes = self.lanes().into_iter().enumerate();
        lanes.fold(0, |mask, (lane, a)| mask | Mask::from(holds(a)) << lane)
    }
}
