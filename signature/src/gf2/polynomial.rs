//! The polynomial type and its ring operations.

use std::{
    fmt,
    ops::{Add, Mul, Rem},
};

use smallvec::{SmallVec, smallvec};

use super::kernel::Operation;

/// Holds a product of 32 factors without allocating.
type Words = SmallVec<[u64; 13]>;

/// A polynomial over GF(2). The default is zero. It prints as the hexadecimal of its coefficients.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Polynomial(Words);

impl Polynomial {
    /// The polynomial that divides everything.
    pub fn one() -> Self {
        Self(smallvec![1])
    }

    /// Bit `i` of word `j` is the coefficient of x^(64j + i).
    pub fn from_words(words: &[u64]) -> Self {
        Self::trimmed(Words::from_slice(words))
    }

    /// Bit `i` of byte `j` is the coefficient of x^(8j + i).
    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        Self::trimmed(bytes.chunks(8).map(word).collect())
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let length = self.degree().map_or(0, |degree| degree / 8 + 1);
        self.0.iter().flat_map(|word| word.to_le_bytes()).take(length).collect()
    }

    /// The product of polynomials of degree 24.
    pub(crate) fn product(factors: impl Iterator<Item = u32>) -> Self {
        let factors: SmallVec<[u32; 32]> = factors.collect();
        let mut product = smallvec![0; factors.len() * 24 / 64 + 1];
        Operation::Expand { factors: &factors, product: &mut product }.run();
        Self::trimmed(product)
    }

    fn trimmed(mut words: Words) -> Self {
        words.truncate(words.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1));
        Self(words)
    }

    /// None for zero.
    pub fn degree(&self) -> Option<usize> {
        self.0.last().map(|top| (self.0.len() - 1) * 64 + top.ilog2() as usize)
    }

    /// Whether every coefficient is zero.
    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    /// The quotient and the remainder. Dividing by zero leaves everything as the remainder.
    pub fn div_rem(&self, divisor: &Self) -> (Self, Self) {
        let mut quotient = smallvec![0; self.0.len()];
        let remainder = self.divide(divisor, &mut quotient);
        (Self::trimmed(quotient), remainder)
    }

    fn divide(&self, divisor: &Self, quotient: &mut [u64]) -> Self {
        let mut dividend = Words::from_slice(&self.0);
        if !divisor.is_zero() {
            Operation::Divide { dividend: &mut dividend, divisor: &divisor.0, quotient }.run();
        }
        Self::trimmed(dividend)
    }

    /// Whether `multiple` leaves no remainder.
    pub fn divides(&self, multiple: &Self) -> bool {
        (multiple % self).is_zero()
    }

    /// The greatest common divisor, by Euclid's algorithm.
    pub fn gcd(&self, other: &Self) -> Self {
        let mut a = self.clone();
        let mut b = other.clone();
        while !b.is_zero() {
            let remainder = &a % &b;
            a = b;
            b = remainder;
        }
        a
    }

    /// The least common multiple.
    pub fn lcm(&self, other: &Self) -> Self {
        &self.div_rem(&self.gcd(other)).0 * other
    }
}

impl Add for &Polynomial {
    type Output = Polynomial;

    fn add(self, other: Self) -> Polynomial {
        let word = |of: Self, index: usize| of.0.get(index).copied().unwrap_or(0);
        let length = self.0.len().max(other.0.len());
        Polynomial::trimmed((0..length).map(|index| word(self, index) ^ word(other, index)).collect())
    }
}

impl Mul for &Polynomial {
    type Output = Polynomial;

    #[expect(clippy::suspicious_arithmetic_impl, reason = "lengths add")]
    fn mul(self, other: Self) -> Polynomial {
        let mut sum = smallvec![0; self.0.len() + other.0.len()];
        Operation::Multiply { left: &self.0, right: &other.0, sum: &mut sum }.run();
        Polynomial::trimmed(sum)
    }
}

impl Rem for &Polynomial {
    type Output = Polynomial;

    fn rem(self, divisor: Self) -> Polynomial {
        self.divide(divisor, &mut [])
    }
}

impl fmt::Display for Polynomial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = self.0.iter().rev();
        write!(f, "{:#x}", words.next().unwrap_or(&0))?;
        words.try_for_each(|word| write!(f, "{word:016x}"))
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    fn random(rng: &mut StdRng) -> Polynomial {
        let words = (0..rng.random_range(0..6)).map(|_| rng.random::<u64>() >> rng.random_range(0..64));
        Polynomial::trimmed(words.collect())
    }

    #[test]
    fn the_worked_example_of_the_aes_standard() {
        let [a, b, modulus] = [0x57, 0x83, 0x11b].map(|word| Polynomial::from_words(&[word]));
        assert_eq!((&a * &b).to_string(), "0x2b79");
        assert_eq!((&(&a * &b) % &modulus).to_string(), "0xc1");
    }

    #[test]
    fn the_laws_of_a_euclidean_ring_hold() {
        let mut rng = StdRng::seed_from_u64(2);
        for _ in 0..300 {
            let [a, b, c] = &[(); 3].map(|()| random(&mut rng));
            assert_eq!(a * b, b * a);
            assert_eq!(&(a * b) * c, a * &(b * c));
            assert_eq!(a * &(b + c), &(a * b) + &(a * c));
            assert_eq!(&(a * &Polynomial::one()), a);

            let (quotient, remainder) = a.div_rem(b);
            assert_eq!(&(&(&quotient * b) + &remainder), a);
            assert!(b.is_zero() || remainder.degree() < b.degree());

            let gcd = a.gcd(b);
            let lcm = a.lcm(b);
            assert!(gcd.divides(a) && gcd.divides(b) && a.divides(&lcm) && b.divides(&lcm));
            assert_eq!(&gcd * &lcm, a * b);
            assert_eq!((a * c).gcd(&(b * c)), &gcd * c);
        }
    }

    #[test]
    fn modulo_an_irreducible_every_element_has_an_inverse() {
        let mut rng = StdRng::seed_from_u64(3);
        for _ in 0..50 {
            let modulus = &Polynomial::product([super::super::irreducible(rng.random())].into_iter());
            let element = Polynomial::from_words(&[rng.random_range(1..1 << 24)]);
            // By Fermat, the element to the power 2^24 - 1 is one.
            let power = (1..24).fold(element.clone(), |power, _| &(&(&power * &power) * &element) % modulus);
            assert_eq!(power, Polynomial::one());
        }
    }
}
