//! Bounds the memory that a message's lists take once they are decoded.
//!
//! Its size does not: an item of six bytes on the wire can take hundreds in memory, and compresses to nothing.
//! So this wraps each part of a deserializer, and charges every item of a list or a map for its size.

use std::{cell::Cell, fmt};

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor,
};

/// The bytes that are left, or none once they have run out.
pub(super) type Budget = Cell<Option<usize>>;

pub(super) struct Metered<'a, T> {
    inner: T,
    budget: &'a Budget,
    /// Whether a sequence is a list. The fields of a struct or a tuple lie within what is already paid for.
    charges: bool,
}

pub(super) fn metered<T>(inner: T, budget: &Budget) -> Metered<'_, T> {
    Metered { inner, budget, charges: false }
}

/// The first node of a B-tree, which even one entry takes.
const MAP_BYTES: usize = 512;

fn pay<E: Error>(budget: &Budget, bytes: usize) -> Result<(), E> {
    budget.set(budget.get().and_then(|left| left.checked_sub(bytes)));
    budget.get().map(drop).ok_or_else(|| E::custom("out of budget"))
}

macro_rules! deserialize {
    ($charges:literal: $($method:ident($($name:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* inner: V) -> Result<V::Value, D::Error> {
            self.inner.$method($($name,)* Metered { inner, budget: self.budget, charges: $charges })
        }
    )*};
}

/// These hold no other value.
macro_rules! deserialize_leaf {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            self.inner.$method(visitor)
        }
    )*};
}

type Names = &'static [&'static str];

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Metered<'_, D> {
    type Error = D::Error;

    deserialize!(true: deserialize_seq() deserialize_any() deserialize_ignored_any());
    deserialize! { false:
        deserialize_option() deserialize_map()
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
        deserialize_tuple(length: usize)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_struct(name: &'static str, fields: Names)
        deserialize_enum(name: &'static str, variants: Names)
    }
    deserialize_leaf! {
        deserialize_bool deserialize_char deserialize_unit deserialize_identifier deserialize_f32 deserialize_f64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_str deserialize_string deserialize_bytes deserialize_byte_buf
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Metered<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    fn visit_unit<E: Error>(self) -> Result<V::Value, E> {
        self.inner.visit_unit()
    }

    fn visit_none<E: Error>(self) -> Result<V::Value, E> {
        self.inner.visit_none()
    }

    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(metered(inner, self.budget))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<V::Value, D::Error> {
        self.inner.visit_newtype_struct(metered(inner, self.budget))
    }

    #[inline]
    fn visit_seq<A: SeqAccess<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
        self.inner.visit_seq(Metered { inner, budget: self.budget, charges: self.charges })
    }

    fn visit_map<A: MapAccess<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
        pay(self.budget, if inner.size_hint() == Some(0) { 0 } else { MAP_BYTES })?;
        self.inner.visit_map(metered(inner, self.budget))
    }

    fn visit_enum<A: EnumAccess<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
        self.inner.visit_enum(metered(inner, self.budget))
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Metered<'_, S> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, inner: D) -> Result<S::Value, D::Error> {
        if self.charges {
            pay(self.budget, size_of::<S::Value>().max(1))?;
        }
        self.inner.deserialize(metered(inner, self.budget))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Metered<'_, A> {
    type Error = A::Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, inner: S) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_element_seed(Metered { inner, budget: self.budget, charges: self.charges })
    }

    fn size_hint(&self) -> Option<usize> {
        self.inner.size_hint()
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Metered<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, inner: S) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_key_seed(Metered { inner, budget: self.budget, charges: true })
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, inner: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(Metered { inner, budget: self.budget, charges: true })
    }
}

impl<'a, 'de, A: EnumAccess<'de>> EnumAccess<'de> for Metered<'a, A> {
    type Error = A::Error;
    type Variant = Metered<'a, A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self::Variant), A::Error> {
        self.inner.variant_seed(seed).map(|(which, inner)| (which, metered(inner, self.budget)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Metered<'_, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, inner: S) -> Result<S::Value, A::Error> {
        self.inner.newtype_variant_seed(metered(inner, self.budget))
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, inner: V) -> Result<V::Value, A::Error> {
        self.inner.tuple_variant(length, metered(inner, self.budget))
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, inner: V) -> Result<V::Value, A::Error> {
        self.inner.struct_variant(fields, metered(inner, self.budget))
    }
}
