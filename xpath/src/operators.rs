//! XPath's types, axes and operators.

use std::cmp::Ordering;

/// The type of an expression, as far as it is known before evaluation. The first four are those of XPath 1.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A node-set.
    Nodes,
    /// True or false.
    Boolean,
    /// A double.
    Number,
    /// Text.
    String,
    /// A sequence of nodes and typed values.
    Items,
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
    Operator { Add "+", Subtract "-", Multiply "*", Divide "div", Modulo "mod", Quotient "idiv", }
}

spelled! {
    /// The type that a cast gives.
    Target {
        String "string",
        Boolean "boolean",
        Integer "integer",
        Decimal "decimal",
        Double "double",
        Date "date",
        DateTime "dateTime",
        Time "time",
        YearMonthDuration "yearMonthDuration",
        DayTimeDuration "dayTimeDuration",
    }
}

spelled! {
    /// What gives a variable its values.
    Binder { For "for", Let "let", Some "some", Every "every", }
}

spelled! {
    /// A comparison of two nodes' places.
    Order { Is "is", Before "<<", After ">>", }
}

/// Where a variable's value is kept, which is how many others are in scope.
pub type Slot = u8;

/// What XPath 2.0 and 3.0 add to the expressions of 1.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Construct {
    /// `(a, b, ...)`
    Sequence,
    /// `a to b`
    Range,
    /// `a eq b`, `a lt b` and the like.
    CompareValues(Comparison),
    /// `a is b`, `a << b` or `a >> b`
    CompareNodes(Order),
    /// `a intersect b`
    Intersect,
    /// `a except b`
    Except,
    /// `if (a) then b else c`
    If,
    /// Its operands are the variable's name, its values and what uses it.
    Bind(Binder, Slot),
    /// Its operand is its name, which is `.` for a context item that may be no node.
    Variable(Slot),
    /// `a cast as T`, with whether `a` may be empty, as it may in `T(a)`.
    Cast(Target, bool),
    /// `a castable as T`, likewise.
    Castable(Target, bool),
    /// `+a`
    Plus,
    /// `a/b`, where `b` is no step on an axis.
    Step,
    /// `a ! b`, with the slot of the context item unless `a` is a node-set.
    Map(Option<Slot>),
    /// `a[b][c]...`, where `a` is no node-set, with the slot of the context item.
    Select(Slot),
    /// Its operand's items, which must be nodes, as a node-set.
    Nodes,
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

    /// Its name as a comparison of two single values.
    pub fn word(self) -> &'static str {
        ["eq", "ne", "lt", "le", "gt", "ge"][self as usize]
    }

    pub(crate) fn of_word(word: &str) -> Option<Self> {
        use Comparison::*;
        [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual]
            .into_iter()
            .find(|how| how.word() == word)
    }

    /// Whether it is true of two values in this order. NaN has none.
    pub(crate) fn accepts(self, order: Option<Ordering>) -> bool {
        self.holds(order.map_or(f64::NAN, |order| (order as i8).into()), 0.0)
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
