//! A least common multiple, as it is stored and sent.

use serde::{Deserialize, Serialize};

use crate::{Polynomial, factors::Malformed};

/// At 24 bits a factor, this is 6 KB.
pub(super) const FACTORS_MAX: usize = 2048;
const FACTOR_DEGREE: usize = 24;

/// A polynomial that is a multiple of some products. One that would grow too large becomes zero, which all divide.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "serde_bytes::ByteBuf", into = "serde_bytes::ByteBuf")]
pub struct Lcm(pub(super) Polynomial);

impl Default for Lcm {
    fn default() -> Self {
        Self(Polynomial::one())
    }
}

impl Lcm {
    pub(super) fn product(factors: impl ExactSizeIterator<Item = u32>) -> Self {
        Self(if factors.len() > FACTORS_MAX { Polynomial::default() } else { Polynomial::product(factors) })
    }

    /// Takes the LCM with another. True if this one grew.
    pub fn absorb(&mut self, other: &Self) -> bool {
        let grows = !other.divides(self);
        if grows {
            let lcm = self.0.lcm(&other.0);
            let fits = lcm.degree() <= Some(FACTORS_MAX * FACTOR_DEGREE);
            self.0 = if fits { lcm } else { Polynomial::default() };
        }
        grows
    }

    /// Whether `multiple` leaves no remainder.
    pub fn divides(&self, multiple: &Self) -> bool {
        self.0.divides(&multiple.0)
    }
}

impl From<Lcm> for serde_bytes::ByteBuf {
    fn from(lcm: Lcm) -> Self {
        lcm.0.to_bytes().into()
    }
}

impl TryFrom<serde_bytes::ByteBuf> for Lcm {
    type Error = Malformed;

    fn try_from(bytes: serde_bytes::ByteBuf) -> Result<Self, Malformed> {
        if bytes.len() > FACTORS_MAX * FACTOR_DEGREE / 8 + 1 {
            return Err(Malformed::TooMany("factors", FACTORS_MAX));
        }
        Ok(Self(Polynomial::from_bytes(&bytes)))
    }
}
