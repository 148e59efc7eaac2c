//! Sieves the irreducible polynomials of degree 24, so that no process spends its start-up on it.

use std::{env, fs, io, path::Path};

const DEGREE: u32 = 24;

/// Only a polynomial with a constant term and an odd number of terms can be irreducible. Its bits 2 to 23
/// therefore identify it, and are its position in the bitmap.
fn main() -> io::Result<()> {
    let mut bitmap = vec![u8::MAX; 1 << (DEGREE - 2 - 3)];
    let mut divisors: Vec<u32> = Vec::new();
    for divisor in (0b111..2u32 << (DEGREE / 2)).step_by(2).filter(|divisor| divisor.count_ones() % 2 == 1) {
        if divisors.iter().any(|&smaller| remainder(divisor, smaller) == 0) {
            continue;
        }
        divisors.push(divisor);
        // The cofactors go by in Gray code order, so each multiple is one xor from the last.
        let spare = DEGREE - divisor.ilog2();
        let mut multiple = (divisor << spare) ^ divisor;
        for step in 1..=1u32 << (spare - 1) {
            if multiple.count_ones() % 2 == 1 {
                let position = (multiple ^ (1 << DEGREE)) >> 2;
                bitmap[position as usize / 8] &= !(1 << (position % 8));
            }
            multiple ^= divisor << (step.trailing_zeros() + 1);
        }
    }
    println!("cargo::rerun-if-changed=build.rs");
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("irreducibles"), bitmap)
}

fn remainder(mut dividend: u32, divisor: u32) -> u32 {
    while dividend != 0 && dividend.ilog2() >= divisor.ilog2() {
        dividend ^= divisor << (dividend.ilog2() - divisor.ilog2());
    }
    dividend
}
