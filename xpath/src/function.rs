//! The functions that a filter may call, and their signatures.

use std::ops::RangeInclusive;

use crate::operators::Type;

macro_rules! functions {
    ($($variant:ident $name:literal ($arity:expr) -> $returns:ident;)*) => {
        /// A function of XPath, or one of netx's own.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Function {
            $(#[doc = concat!("`", $name, "()`")] $variant,)*
        }

        impl Function {
            pub(crate) fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    "current-dateTime" => Some(Self::Now),
                    _ => None,
                }
            }

            /// The name by which a filter calls it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The type of its result. Some give typed values in place of a number if their arguments are such.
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
    Lang "lang" (1..=2) -> Boolean;
    Number "number" (0..=1) -> Number;
    Sum "sum" (1..=2) -> Number;
    Floor "floor" (1..=1) -> Number;
    Ceiling "ceiling" (1..=1) -> Number;
    Round "round" (1..=2) -> Number;
    Matches "matches" (2..=3) -> Boolean;
    LowerCase "lower-case" (1..=1) -> String;
    UpperCase "upper-case" (1..=1) -> String;
    EndsWith "ends-with" (2..=2) -> Boolean;
    Seconds "seconds" (1..=1) -> Number;
    Timediff "timediff" (1..=2) -> Number;
    Now "now" (0..=0) -> Items;
    Band "band" (2..=2) -> Boolean;
    CompareIntegers "compare-integers" (2..=2) -> Number;
    Intersects "intersects" (2..=2) -> Boolean;
    Cone "cone" (3..=3) -> Boolean;
    Exists "exists" (1..=1) -> Boolean;
    Empty "empty" (1..=1) -> Boolean;
    DeepEqual "deep-equal" (2..=2) -> Boolean;
    Root "root" (0..=1) -> Nodes;
    StringJoin "string-join" (1..=2) -> String;
    Replace "replace" (3..=4) -> String;
    NormalizeUnicode "normalize-unicode" (1..=2) -> String;
    CodepointsToString "codepoints-to-string" (1..=1) -> String;
    EncodeForUri "encode-for-uri" (1..=1) -> String;
    IriToUri "iri-to-uri" (1..=1) -> String;
    EscapeHtmlUri "escape-html-uri" (1..=1) -> String;
    Tokenize "tokenize" (1..=3) -> Items;
    StringToCodepoints "string-to-codepoints" (1..=1) -> Items;
    Compare "compare" (2..=2) -> Items;
    CodepointEqual "codepoint-equal" (2..=2) -> Items;
    InScopePrefixes "in-scope-prefixes" (1..=1) -> Items;
    NamespaceUriForPrefix "namespace-uri-for-prefix" (2..=2) -> Items;
    Abs "abs" (1..=1) -> Items;
    RoundHalfToEven "round-half-to-even" (1..=2) -> Items;
    Avg "avg" (1..=1) -> Items;
    Min "min" (1..=1) -> Items;
    Max "max" (1..=1) -> Items;
    Data "data" (0..=1) -> Items;
    Head "head" (1..=1) -> Items;
    Tail "tail" (1..=1) -> Items;
    Reverse "reverse" (1..=1) -> Items;
    Unordered "unordered" (1..=1) -> Items;
    Subsequence "subsequence" (2..=3) -> Items;
    InsertBefore "insert-before" (3..=3) -> Items;
    Remove "remove" (2..=2) -> Items;
    IndexOf "index-of" (2..=2) -> Items;
    DistinctValues "distinct-values" (1..=1) -> Items;
    ZeroOrOne "zero-or-one" (1..=1) -> Items;
    OneOrMore "one-or-more" (1..=1) -> Items;
    ExactlyOne "exactly-one" (1..=1) -> Items;
    Error "error" (0..=0) -> Items;
    CurrentDate "current-date" (0..=0) -> Items;
    CurrentTime "current-time" (0..=0) -> Items;
    ImplicitTimezone "implicit-timezone" (0..=0) -> Items;
    DateTime "dateTime" (2..=2) -> Items;
    AdjustDateTimeToTimezone "adjust-dateTime-to-timezone" (1..=2) -> Items;
    AdjustDateToTimezone "adjust-date-to-timezone" (1..=2) -> Items;
    AdjustTimeToTimezone "adjust-time-to-timezone" (1..=2) -> Items;
    YearsFromDuration "years-from-duration" (1..=1) -> Items;
    MonthsFromDuration "months-from-duration" (1..=1) -> Items;
    DaysFromDuration "days-from-duration" (1..=1) -> Items;
    HoursFromDuration "hours-from-duration" (1..=1) -> Items;
    MinutesFromDuration "minutes-from-duration" (1..=1) -> Items;
    SecondsFromDuration "seconds-from-duration" (1..=1) -> Items;
    YearFromDateTime "year-from-dateTime" (1..=1) -> Items;
    MonthFromDateTime "month-from-dateTime" (1..=1) -> Items;
    DayFromDateTime "day-from-dateTime" (1..=1) -> Items;
    HoursFromDateTime "hours-from-dateTime" (1..=1) -> Items;
    MinutesFromDateTime "minutes-from-dateTime" (1..=1) -> Items;
    SecondsFromDateTime "seconds-from-dateTime" (1..=1) -> Items;
    TimezoneFromDateTime "timezone-from-dateTime" (1..=1) -> Items;
    YearFromDate "year-from-date" (1..=1) -> Items;
    MonthFromDate "month-from-date" (1..=1) -> Items;
    DayFromDate "day-from-date" (1..=1) -> Items;
    TimezoneFromDate "timezone-from-date" (1..=1) -> Items;
    HoursFromTime "hours-from-time" (1..=1) -> Items;
    MinutesFromTime "minutes-from-time" (1..=1) -> Items;
    SecondsFromTime "seconds-from-time" (1..=1) -> Items;
    TimezoneFromTime "timezone-from-time" (1..=1) -> Items;
}

impl Function {
    /// Which of its arguments must be a node-set, to which nothing else converts.
    pub(crate) fn nodes_argument(self) -> Option<usize> {
        match self {
            Self::LocalName | Self::NamespaceUri | Self::Name | Self::Root | Self::InScopePrefixes => Some(0),
            Self::Lang | Self::NamespaceUriForPrefix => Some(1),
            _ => None,
        }
    }

    /// Whether it reads the context item if it has so many arguments.
    pub(crate) fn reads_context(self, arguments: usize) -> bool {
        arguments == usize::from(self == Self::Lang) && arguments < *self.arity().end()
    }

    /// Whether the standard lets a collation follow its last argument.
    pub(crate) fn has_collation(self) -> bool {
        use Function::*;
        matches!(
            self,
            Contains
                | StartsWith
                | EndsWith
                | SubstringBefore
                | SubstringAfter
                | Compare
                | IndexOf
                | DistinctValues
                | DeepEqual
                | Min
                | Max
        )
    }

    /// Where its flags are, if its second argument is a regular expression.
    pub(crate) fn flags_argument(self) -> Option<usize> {
        match self {
            Self::Matches | Self::Tokenize => Some(2),
            Self::Replace => Some(3),
            _ => None,
        }
    }

    /// Whether it can fail on the values of XPath 1.0.
    pub(crate) fn may_fail(self) -> bool {
        matches!(self, Self::Matches | Self::Replace | Self::NormalizeUnicode | Self::CodepointsToString)
    }

    pub(crate) fn reads_clock(self) -> bool {
        matches!(self, Self::Now | Self::CurrentDate | Self::CurrentTime)
    }
}

/// What netx leaves out that a function of the standard belongs to.
pub(crate) fn left_out(name: &str) -> Option<&'static str> {
    let is_among = |names: &str| names.split(' ').any(|it| it == name);
    [
        ("doc doc-available collection uri-collection unparsed-text unparsed-text-lines unparsed-text-available json-doc environment-variable available-environment-variables", "a filter reads no file and no network"),
        ("base-uri document-uri static-base-uri resolve-uri", "documents have no base URI"),
        ("nilled idref element-with-id schema-element schema-attribute", "schemas are not supported"),
        ("function function-lookup function-name function-arity for-each for-each-pair filter fold-left fold-right apply sort", "function items are not supported"),
        ("map array parse-json", "maps and arrays are not supported"),
        ("default-collation collation-key", "collations are not supported"),
        ("QName resolve-QName node-name prefix-from-QName local-name-from-QName namespace-uri-from-QName", "the type xs:QName is not supported; use local-name() and namespace-uri()"),
    ]
    .into_iter()
    .find_map(|(names, cause)| is_among(names).then_some(cause))
}
