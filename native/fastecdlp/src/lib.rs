//! Batched secp256k1 arithmetic, small discrete logarithms and exponential ElGamal.
//!
//! The unit of work is a slice of [`Point`]s. Every operation takes an [`Engine`], which picks the
//! field kernel and the threads. All code above `field` is generic over the kernel.
//!
//! Only [`Secret`] takes the same path for every input. All else is variable-time.

#[macro_use]
mod engine;
mod curve;
pub mod dlog;
pub mod elgamal;
mod error;
mod field;
pub mod linear;
#[cfg(test)]
mod oracle;
mod prefetch;

pub use curve::Point;
pub use curve::codec::{POINT_BYTES, compress, decompress};
pub use curve::hash::hash_to_curve;
pub use curve::secret::Secret;
pub use engine::{Engine, Kernel};
pub use error::{Error, Result};
