//! FastECDLP (Tang et al., 2023): finds a small m from m·G.
//!
//! Write m = j·2^ℓ₁ ± i with 0 ≤ i ≤ 2^(ℓ₁−1). The [`Table`] maps the x of i·G to i, which serves
//! both signs. A search tries values of j until the x of m·G − j·2^ℓ₁·G is in the table, and then
//! checks the candidate against the whole point, so a wrong table can never give a wrong answer.

mod cuckoo;
mod scan;
mod search;
mod table;
#[cfg(test)]
mod tests;

pub use search::{Partial, solve_bounded_vartime, solve_outward_vartime};
pub use table::Table;
