//! From a hash to an irreducible polynomial, with no dictionary to share.

/// A bit for each polynomial of degree 24 that neither x nor x + 1 divides, set if it is irreducible.
static SIEVE: &[u8; 1 << 19] = include_bytes!(concat!(env!("OUT_DIR"), "/irreducibles"));

/// The first irreducible of degree 24 at or after the position that the hash's top 22 bits name.
pub(crate) fn irreducible(hash: u64) -> u32 {
    let (words, _) = SIEVE.as_chunks::<8>();
    let mut position = (hash >> 42) as usize;
    loop {
        let ahead = u64::from_le_bytes(words[position / 64]) >> (position % 64);
        if ahead != 0 {
            let terms = 1 << 24 | (position as u32 + ahead.trailing_zeros()) << 2 | 1;
            return terms | (!terms.count_ones() & 1) << 1;
        }
        position = (position / 64 + 1) % words.len() * 64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Polynomial;

    #[test]
    fn the_sieve_leaves_as_many_as_gauss_counted() {
        let necklaces = ((1 << 24) - (1 << 12) - (1 << 8) + (1 << 4)) / 24;
        assert_eq!(SIEVE.iter().map(|byte| byte.count_ones()).sum::<u32>(), necklaces);
    }

    #[test]
    fn what_a_hash_picks_passes_rabins_test() {
        let x = Polynomial::from_words(&[2]);
        for hash in (0..200u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15)).chain([u64::MAX]) {
            let modulus = Polynomial::from_words(&[irreducible(hash).into()]);
            assert_eq!(modulus.degree(), Some(24));
            let frobenius = |times| (0..times).fold(x.clone(), |power, _| &(&power * &power) % &modulus);
            assert_eq!(frobenius(24), x);
            assert!([8, 12].iter().all(|&times| (&frobenius(times) + &x).gcd(&modulus) == Polynomial::one()));
        }
    }
}
