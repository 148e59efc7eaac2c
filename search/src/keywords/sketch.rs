//! Sketches of a sum over nodes, to which a node can be added any number of times.
//!
//! It is Flajolet and Martin's idea in the form of Mosk-Aoyama and Shah. A node with n to add draws, for each
//! register, the least of n exponential variables. The least over all nodes is then exponential at the rate
//! of the sum. A register keeps its negated logarithm, so that merging takes the maximum.

use std::sync::LazyLock;

/// Steps of a register for each doubling, and the step that stands for 1. Zero is an empty register.
const STEPS: f64 = 4.0;
const ONE: f64 = 32.0;

static DRAWS: LazyLock<[f64; 256]> =
    LazyLock::new(|| std::array::from_fn(|register| ((ONE - 0.5 - register as f64) / STEPS).exp2()));

/// SplitMix64's finaliser.
pub(super) fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Adds a node's count. The draws depend on the seed alone, so a larger count replaces a smaller.
pub(super) fn add(registers: &mut [u8], seed: u64, count: u64) {
    for (register, turn) in registers.iter_mut().zip(1u64..).filter(|_| count > 0) {
        let bits = mix(seed.wrapping_add(turn.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        let draw = -(((bits >> 12) as f64 + 0.5) / (1u64 << 52) as f64).ln();
        *register = ((ONE + STEPS * (count as f64 / draw).log2()) as u8).max(1).max(*register);
    }
}

pub(super) fn merge(registers: &mut [u8], others: &[u8]) {
    registers.iter_mut().zip(others).for_each(|(register, &other)| *register = other.max(*register));
}

/// The sum, with a relative error of about one over the root of the number of registers.
pub(super) fn estimate(registers: &[u8]) -> u64 {
    let draws = &*DRAWS;
    ((registers.len() - 1) as f64 / registers.iter().map(|&it| draws[usize::from(it)]).sum::<f64>()).round()
        as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_estimate_is_near_the_sum_however_often_a_node_is_added() {
        for (nodes, count) in [(1, 20), (1000, 1), (30, 1 << 40)] {
            let mut registers = [0; 256];
            assert_eq!(estimate(&registers), 0);
            (0..3 * nodes).for_each(|turn| add(&mut registers, mix(turn % nodes), count));
            assert!((estimate(&registers) as f64 / (nodes * count) as f64 - 1.0).abs() < 0.2);
        }
    }
}
