//! Batched secp256k1 arithmetic, small discrete logarithms and exponential ElGamal.
//!
//! The unit of work is a slice of [`Point`]s. Every operation takes an [`Engine`], which picks the
//! field kernel and the threads. All code above `field` is generic over the kernel.
//!
//! # Constant and variable time
//!
//! A function's name ends in `_vartime` if the values of its operands may steer a branch or an
//! address, in it or in what it calls. Sizes and positions do not count: lengths, widths, ranges,
//! the table's size and the number of threads are public everywhere.
//!
//! The suffix says how a function behaves, and not what it is given. So one that is only ever given
//! public points has it too, and so has encryption, which is given nonces and plaintexts.
//!
//! The methods of [`Secret`] and their ladder are named for how they treat the key. They may vary
//! with the public points, and with whether a key is refused, but they hand nothing that comes from
//! the key to a `_vartime` function.
//!
//! `bin/constant_time.rs` checks that under valgrind. It holds for release builds, since debug
//! assertions look at values.

#[macro_use]
mod engine;
mod curve;
mod declassify;
pub mod dlog;
pub mod elgamal;
mod error;
mod field;
pub mod linear;
#[cfg(test)]
mod oracle;
mod prefetch;
pub mod single;

pub use curve::Point;
pub use curve::codec::{POINT_BYTES, compress_vartime, decompress_vartime};
pub use curve::hash::hash_to_curve_vartime;
pub use curve::secret::Secret;
pub use engine::{Engine, Kernel};
pub use error::{Error, Result};
