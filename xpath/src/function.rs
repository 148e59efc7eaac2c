//! The functions that a filter may call, and their signatures.

use std::ops::RangeInclusive;

use crate::operators::Type;

macro_rules! functions {
    ($($variant:ident $name:literal ($arity:expr) -> $returns:ident;)*) => {
        /// A function of XPath 1.0, or one of netx's own.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Function {
            $(#[doc = concat!("`", $name, "()`")] $variant,)*
        }

        impl Function {
            pub(crate) fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The name by which a filter calls it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The type of its result.
            pub fn returns(self) -> Type {
                match self { $(Self::$variant => Type::$returns,)* }
            }

            pub(crate) fn arity(self) -> RangeInclusive<usize> {
                match self { $(Self::$variant => $arity,)* }
            }
        }
    };
}

functions! {
    Last "last" (0..=0) -> Number;
    Position "position" (0..=0) -> Number;
    Count "count" (1..=1) -> Number;
    Id "id" (1..=1) -> Nodes;
    LocalName "local-name" (0..=1) -> String;
    NamespaceUri "namespace-uri" (0..=1) -> String;
    Name "name" (0..=1) -> String;
    String "string" (0..=1) -> String;
    Concat "concat" (2..=usize::MAX) -> String;
    StartsWith "starts-with" (2..=2) -> Boolean;
    Contains "contains" (2..=2) -> Boolean;
    SubstringBefore "substring-before" (2..=2) -> String;
    SubstringAfter "substring-after" (2..=2) -> String;
    Substring "substring" (2..=3) -> String;
    StringLength "string-length" (0..=1) -> Number;
    NormalizeSpace "normalize-space" (0..=1) -> String;
    Translate "translate" (3..=3) -> String;
    Boolean "boolean" (1..=1) -> Boolean;
    Not "not" (1..=1) -> Boolean;
    True "true" (0..=0) -> Boolean;
    False "false" (0..=0) -> Boolean;
    Lang "lang" (1..=1) -> Boolean;
    Number "number" (0..=1) -> Number;
    Sum "sum" (1..=1) -> Number;
    Floor "floor" (1..=1) -> Number;
    Ceiling "ceiling" (1..=1) -> Number;
    Round "round" (1..=1) -> Number;
    Matches "matches" (2..=3) -> Boolean;
    LowerCase "lower-case" (1..=1) -> String;
    UpperCase "upper-case" (1..=1) -> String;
    EndsWith "ends-with" (2..=2) -> Boolean;
    Seconds "seconds" (1..=1) -> Number;
    Timediff "timediff" (1..=2) -> Number;
    Now "now" (0..=0) -> String;
    Band "band" (2..=2) -> Boolean;
    CompareIntegers "compare-integers" (2..=2) -> Number;
    Intersects "intersects" (2..=2) -> Boolean;
}

impl Function {
    /// Whether its argument must be a node-set, to which nothing else converts.
    pub(crate) fn takes_nodes(self) -> bool {
        matches!(self, Self::Count | Self::Sum | Self::LocalName | Self::NamespaceUri | Self::Name)
    }
}
