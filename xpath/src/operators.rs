//! XPath's types, axes and operators.

/// The type of an expression, which XPath 1.0 fixes before evaluation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// A node-set.
    Nodes,
    /// True or false.
    Boolean,
    /// A double.
    Number,
    /// Text.
    String,
}

macro_rules! spelled {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`")] $variant,)*
        }

        impl $name {
            /// How XPath spells it.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            pub(crate) fn spelled(text: &str) -> Option<Self> {
                match text {
                    $($text => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

spelled! {
    /// The direction of a step.
    Axis {
        Ancestor "ancestor",
        AncestorOrSelf "ancestor-or-self",
        Attribute "attribute",
        Child "child",
        Descendant "descendant",
        DescendantOrSelf "descendant-or-self",
        Following "following",
        FollowingSibling "following-sibling",
        Namespace "namespace",
        Parent "parent",
        Preceding "preceding",
        PrecedingSibling "preceding-sibling",
        SelfNode "self",
    }
}

spelled! {
    /// A comparison.
    Comparison { Equal "=", NotEqual "!=", Less "<", LessOrEqual "<=", Greater ">", GreaterOrEqual ">=", }
}

spelled! {
    /// An arithmetic operator.
    Operator { Add "+", Subtract "-", Multiply "*", Divide "div", Modulo "mod", }
}

impl Comparison {
    /// The comparison that says the same with its operands swapped.
    pub fn flipped(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            symmetric => symmetric,
        }
    }

    /// Whether it is true of two numbers.
    #[inline]
    pub fn holds(self, left: f64, right: f64) -> bool {
        match self {
            Self::Equal => left == right,
            Self::NotEqual => left != right,
            Self::Less => left < right,
            Self::LessOrEqual => left <= right,
            Self::Greater => left > right,
            Self::GreaterOrEqual => left >= right,
        }
    }

    /// Whether it is `=` or `!=`. The others always compare numbers.
    pub fn is_equality(self) -> bool {
        matches!(self, Self::Equal | Self::NotEqual)
    }
}
