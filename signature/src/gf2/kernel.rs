//! Word-level multiplication and division, written once over a 64-bit carry-less multiply and compiled for
//! each way of doing that.

/// One call's worth of arithmetic, so that the processor is asked about once and the multiply is inlined.
pub(super) enum Operation<'a> {
    /// Adds `left * right` to `sum`, which has room for it.
    Multiply { left: &'a [u64], right: &'a [u64], sum: &'a mut [u64] },
    /// Sets `product`, which is zero and has room for it, to the product of factors of degree at most 31.
    Expand { factors: &'a [u32], product: &'a mut [u64] },
    /// Leaves the remainder in `dividend`, and as many words of the quotient as fit in `quotient`.
    /// The divisor's last word is not zero.
    Divide { dividend: &'a mut [u64], divisor: &'a [u64], quotient: &'a mut [u64] },
}

impl Operation<'_> {
    /// Runs on the processor's carry-less multiply, if it has one.
    #[allow(unsafe_code)]
    pub(super) fn run(self) {
        #[cfg(target_arch = "x86_64")]
        if std::arch::is_x86_feature_detected!("pclmulqdq") {
            // SAFETY: the processor has just reported the one feature that the function needs.
            return unsafe { self.run_on_pclmulqdq() };
        }
        #[cfg(target_arch = "aarch64")]
        if std::arch::is_aarch64_feature_detected!("aes") {
            // SAFETY: the processor has just reported `aes`, which includes PMULL.
            return unsafe { self.run_on_pmull() };
        }
        self.run_portably();
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "pclmulqdq")]
    fn run_on_pclmulqdq(self) {
        use std::arch::x86_64::{_mm_clmulepi64_si128, _mm_cvtsi64_si128, _mm_cvtsi128_si64, _mm_srli_si128};
        self.run_with(|a, b| {
            let product = _mm_clmulepi64_si128::<0>(_mm_cvtsi64_si128(a as i64), _mm_cvtsi64_si128(b as i64));
            (_mm_cvtsi128_si64(product) as u64, _mm_cvtsi128_si64(_mm_srli_si128::<8>(product)) as u64)
        });
    }

    #[cfg(target_arch = "aarch64")]
    #[target_feature(enable = "neon,aes")]
    fn run_on_pmull(self) {
        self.run_with(|a, b| halves(std::arch::aarch64::vmull_p64(a, b)));
    }

    fn run_portably(self) {
        self.run_with(|a, mut b| {
            let mut product = 0;
            while b != 0 {
                product ^= u128::from(a) << b.trailing_zeros();
                b &= b - 1;
            }
            halves(product)
        });
    }

    #[inline(always)]
    fn run_with(self, clmul: impl Clmul) {
        match self {
            Self::Multiply { left, right, sum } => {
                for (shift, &word) in left.iter().enumerate() {
                    add_multiple(&mut sum[shift..], right, word, clmul);
                }
            }
            Self::Expand { factors, product } => expand(factors, product, clmul),
            Self::Divide { dividend, divisor, quotient } => divide(dividend, divisor, quotient, clmul),
        }
    }
}

/// The low and high words of a carry-less product.
trait Clmul: Fn(u64, u64) -> (u64, u64) + Copy {}

impl<F: Fn(u64, u64) -> (u64, u64) + Copy> Clmul for F {}

fn halves(product: u128) -> (u64, u64) {
    (product as u64, (product >> 64) as u64)
}

#[inline(always)]
fn add_multiple(sum: &mut [u64], words: &[u64], multiplier: u64, clmul: impl Clmul) {
    let mut carry = 0;
    for (sum, &word) in sum.iter_mut().zip(words) {
        let (low, high) = clmul(word, multiplier);
        *sum ^= low ^ carry;
        carry = high;
    }
    if carry != 0 {
        sum[words.len()] ^= carry;
    }
}

#[inline(always)]
fn expand(factors: &[u32], product: &mut [u64], clmul: impl Clmul) {
    product[0] = 1;
    let mut length = 1;
    for pair in factors.chunks(2) {
        let (multiplier, _) = clmul(pair[0].into(), pair.get(1).map_or(1, |&second| second.into()));
        let mut carry = 0;
        for word in &mut product[..length] {
            let (low, high) = clmul(*word, multiplier);
            *word = low ^ carry;
            carry = high;
        }
        if carry != 0 {
            product[length] = carry;
            length += 1;
        }
    }
}

/// Long division that finds 64 bits of the quotient at a time, by Barrett's method.
#[inline(always)]
fn divide(dividend: &mut [u64], divisor: &[u64], quotient: &mut [u64], clmul: impl Clmul) {
    let top = divisor.len() - 1;
    let lead = divisor[top].ilog2();
    let window = |low: u64, high: u64| ((u128::from(high) << 64 | u128::from(low)) >> lead) as u64;

    // Read the divisor as 1 + t, with t a fraction. Then 1 / (1 + t) = (1 + t)(1 + t^2)(1 + t^4)...
    let mut power = window(top.checked_sub(1).map_or(0, |below| divisor[below]), divisor[top]);
    let mut reciprocal = power;
    for _ in 0..6 {
        power = clmul(power, power).1;
        reciprocal ^= power ^ clmul(reciprocal, power).1;
    }

    for shift in (0..dividend.len().saturating_sub(top)).rev() {
        let leading = window(dividend[shift + top], dividend.get(shift + top + 1).copied().unwrap_or(0));
        let digit = leading ^ clmul(leading, reciprocal).1;
        add_multiple(&mut dividend[shift..], divisor, digit, clmul);
        if let Some(word) = quotient.get_mut(shift) {
            *word = digit;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn the_processor_and_the_portable_twin_agree() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..500 {
            let mut words = || -> Vec<u64> {
                (0..rng.random_range(1..9))
                    .map(|_| rng.random::<u64>() >> rng.random_range(0..64) | 1)
                    .collect()
            };
            let left = &words();
            let right = &words();
            let factors: &Vec<u32> = &left.iter().map(|&word| word as u32).collect();
            let results = |run: fn(Operation)| {
                let mut sum = [0; 16];
                let mut product = [0; 8];
                let mut quotient = [0; 8];
                let mut rest = left.clone();
                run(Operation::Multiply { left, right, sum: &mut sum });
                run(Operation::Expand { factors, product: &mut product });
                run(Operation::Divide { dividend: &mut rest, divisor: right, quotient: &mut quotient });
                (sum, product, quotient, rest)
            };
            assert_eq!(results(|operation| operation.run()), results(|operation| operation.run_portably()));
        }
    }
}
