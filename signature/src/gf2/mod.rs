//! Polynomials over GF(2). Bit `i` of a little-endian run of words is the coefficient of x^i.

mod irreducible;
mod kernel;
mod polynomial;

pub(crate) use irreducible::irreducible;
pub use polynomial::Polynomial;
