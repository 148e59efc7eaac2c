//! Random documents and filters over so few names and values that they often match.

use netx_xpath::{Document, Expression, Filter, FilterSource, Limits};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

const ELEMENTS: &[&str] = &["a", "b", "c", "p:a"];
const ATTRIBUTES: &[&str] = &["k", "a", "p:k"];
const NUMBERS: &[&str] = &["0", "-0", "1", "2", "5", "5.0", "-3", "12.5", "1e2", "55", "1e999", "-1e999"];
const TEXTS: &[&str] = &[
    "",
    " ",
    "x",
    "X",
    "y",
    "xy",
    " x ",
    "x y",
    "x \n y",
    "05",
    "+5",
    " 5 ",
    "1E2",
    "-",
    ".",
    "k",
    "\u{212a}",
    "\u{130}",
    "i",
    "é",
    "É",
    "ß",
    "SS",
    "2016-01-01T00:00:00",
    "flood warning for the river",
    "warning for the",
    "flood",
];
const AXES: &[&str] = &[
    "ancestor",
    "ancestor-or-self",
    "descendant",
    "descendant-or-self",
    "following",
    "following-sibling",
    "parent",
    "preceding",
    "preceding-sibling",
    "self",
    "attribute",
    "namespace",
];

pub(crate) struct Random(pub(crate) StdRng);

impl Random {
    pub(crate) fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    pub(crate) fn below(&mut self, limit: usize) -> usize {
        self.0.random_range(0..limit)
    }

    pub(crate) fn pick(&mut self, options: &[&'static str]) -> &'static str {
        options.choose(&mut self.0).unwrap()
    }

    fn text(&mut self) -> String {
        match self.below(24) {
            0 => "x".repeat([127, 1023][self.below(2)] + self.below(3)),
            1 => format!("{}5", "0".repeat([126, 1020][self.below(2)] + self.below(8))),
            2 => format!("{0}x{0}", " ".repeat(140)),
            3..10 => self.pick(NUMBERS).into(),
            _ => self.pick(TEXTS).into(),
        }
    }

    pub(crate) fn document(&mut self) -> Document {
        let name = self.pick(ELEMENTS);
        let default = self.pick(&["", "", " xmlns='urn:d'"]);
        let attributes = self.attributes();
        let content = self.content(3);
        // So many values that the signature gives ANY for their name.
        let crowd = if self.below(12) == 0 { 600 } else { 0 };
        let crowd: String = (0..crowd).map(|number| format!("<b>{number}</b>")).collect();
        parse(&format!("<{name} xmlns:p='urn:p'{default}{attributes}>{content}{crowd}</{name}>"))
    }

    fn key(&mut self) -> String {
        if self.below(3) == 0 { self.text() } else { "x".into() }
    }

    fn attributes(&mut self) -> String {
        let attribute = |name: &&str| (self.below(3) == 0).then(|| format!(" {name}='{}'", self.key()));
        ATTRIBUTES.iter().filter_map(attribute).collect()
    }

    fn content(&mut self, depth: usize) -> String {
        if depth == 0 || depth < 3 && self.below(2) == 0 {
            return self.text();
        }
        let children = 1 + self.below(5);
        let child = |_| match self.below(12) {
            0 => "<!--x-->".into(),
            1 => "<?a x?>".into(),
            2 => format!("<![CDATA[{}]]>", self.text()),
            3 | 4 => self.text(),
            _ => {
                let name = self.pick(ELEMENTS);
                format!("<{name}{}>{}</{name}>", self.attributes(), self.content(depth - 1))
            }
        };
        (0..children).map(child).collect()
    }

    /// With its text, for the message of a failure.
    pub(crate) fn filter(&mut self) -> (String, Filter) {
        loop {
            let branches = 1 + self.below(10) / 9;
            let mut branch = |_| Expression {
                xpath: if self.below(2) == 0 {
                    format!("//{}", self.path(2))
                } else {
                    self.condition(2, true)
                },
                namespaces: [("p".into(), "urn:p".into())].into(),
                strict: self.below(3) == 0,
                words: None,
            };
            let source = FilterSource { any: (0..branches).map(&mut branch).collect() };
            // Relaxed mode refuses to order by a text that is no number.
            if let Ok(filter) = Filter::compile(&source, &Limits::default()) {
                return (source.to_json().to_string(), filter);
            }
        }
    }

    /// A filter that the matcher evaluates together with others.
    pub(crate) fn twig(&mut self) -> (String, Filter) {
        loop {
            let xpath = match self.below(8) {
                0 => format!("{} and //{}", self.twig_path(1), self.twig_condition(1)),
                1 => format!("/{}", self.twig_path(2)),
                _ => format!("//{}", self.twig_path(2)),
            };
            let namespaces = [("p".into(), "urn:p".into())].into();
            let source = Expression { xpath, namespaces, strict: self.below(5) == 0, words: None }.into();
            if let Ok(filter) = Filter::compile(&source, &Limits::default()) {
                return (source.to_string(), filter);
            }
        }
    }

    fn twig_path(&mut self, depth: usize) -> String {
        let mut path =
            self.pick(&["a", "b", "c", "a", "b", "*", "*", "p:a", "p:*", "@k", "@a", "text()"]).to_owned();
        while depth > 0 && self.below(3) == 0 {
            path += &format!("[{}]", self.twig_condition(depth - 1));
        }
        if self.below(3) == 0 {
            format!("{path}{}{}", self.pick(&["/", "//"]), self.twig_path(depth))
        } else {
            path
        }
    }

    fn twig_condition(&mut self, depth: usize) -> String {
        let how = self.pick(&["=", "=", "=", "!=", "<", ">="]);
        match self.below(10) {
            0 => format!("{} and {}", self.twig_condition(depth), self.twig_condition(depth)),
            1 => format!(".//{}", self.twig_path(depth)),
            2 => format!(". {how} {}", self.constant()),
            3 => format!("{} {how} {}", self.constant(), self.twig_path(depth)),
            4 | 5 => format!("{} {how} {}", self.twig_path(depth), self.constant()),
            _ => self.twig_path(depth),
        }
    }

    pub(crate) fn step(&mut self, depth: usize) -> String {
        let step = match self.below(20) {
            0 => return self.pick(&[".", ".."]).into(),
            1 | 2 => format!("{}::{}", self.pick(AXES), self.pick(&["a", "b", "k", "*", "node()", "text()"])),
            3 => self.pick(&["text()", "text()", "node()", "comment()", "processing-instruction()"]).into(),
            4 | 5 => self.pick(&["*", "*", "@*", "p:*", "*:a"]).into(),
            6 => {
                let test = self.pick(&[
                    "local-name()='a'",
                    "'k'=local-name(.)",
                    "name()='p:a'",
                    "local-name(..)='a'",
                ]);
                format!(
                    "{}[{test}{}]",
                    self.pick(&["*", "@*", "node()"]),
                    self.pick(&["", " or b", " and ."])
                )
            }
            7..10 => format!("@{}", self.pick(ATTRIBUTES)),
            10 | 11 => {
                format!("{}[@{} = '{}']", self.pick(&["a", "b", "*"]), self.pick(ATTRIBUTES), self.key())
            }
            _ => self.pick(ELEMENTS).into(),
        };
        match self.below(10) {
            0 => format!("{step}[{}]", self.pick(&["1", "2", "last()", "count(a)"])),
            1..6 if depth > 0 => format!("{step}[{}]", self.condition(depth - 1, false)),
            _ => step,
        }
    }

    pub(crate) fn path(&mut self, depth: usize) -> String {
        let first = self.step(depth);
        match self.below(8) {
            0 | 1 => format!("{first}/{}", self.path(depth)),
            2 => format!("{first}//{}", self.step(depth)),
            _ => first,
        }
    }

    pub(crate) fn nodes(&mut self, depth: usize, top: bool) -> String {
        match self.below(16) {
            0 => format!("({} | {})", self.nodes(0, top), self.nodes(0, top)),
            1 => format!("({}){}", self.nodes(depth, top), self.pick(&["[1]", "/a", "/..", "[@k]"])),
            2 => format!("/{}", self.path(depth)),
            3 => self.pick(&["(/)", "."]).into(),
            4 | 5 if !top => ".".into(),
            _ => format!("{}{}", if top { "//" } else { "" }, self.path(depth)),
        }
    }

    pub(crate) fn operand(&mut self, depth: usize, top: bool) -> String {
        let functions = &[
            "string",
            "normalize-space",
            "lower-case",
            "upper-case",
            "number",
            "string-length",
            "boolean",
            "round",
            "seconds",
            "timediff",
            "-",
        ];
        match self.below(20) {
            0..6 => format!("{}({})", self.pick(functions), self.operand(depth, top)),
            6 => format!("{}({})", self.pick(&["count", "sum", "name"]), self.nodes(depth, top)),
            7 => {
                self.pick(&["string()", "normalize-space()", "number()", "string-length()", "false()"]).into()
            }
            8 => format!("({} {} 1)", self.operand(depth, top), self.pick(&["+", "*", "mod"])),
            9 => {
                let function = self.pick(&["concat", "substring-after", "substring-before", "substring"]);
                format!("{function}({}, {})", self.operand(depth, top), self.constant())
            }
            _ => self.nodes(depth, top),
        }
    }

    pub(crate) fn constant(&mut self) -> String {
        if self.below(3) == 0 { self.pick(NUMBERS).into() } else { format!("'{}'", self.text()) }
    }

    pub(crate) fn condition(&mut self, depth: usize, top: bool) -> String {
        let order = self.pick(&["<", "<=", ">", ">="]);
        let how = self.pick(&["=", "=", "=", "=", "!=", order]);
        match self.below(20) {
            0..4 if depth > 0 => {
                let left = self.condition(depth - 1, top);
                let right = self.condition(depth - 1, top);
                format!("({left} {} {right})", self.pick(&["and", "or"]))
            }
            4 => format!("not({})", self.condition(depth, top)),
            5 => self.operand(depth, top),
            6 => format!("{} {how} {}", self.operand(depth, top), self.operand(depth, top)),
            7 => format!("{} {how} {}", self.constant(), self.operand(depth, top)),
            8..11 => {
                let function = self.pick(&["contains", "starts-with", "ends-with"]);
                format!("{function}({}, {})", self.operand(depth, top), self.constant())
            }
            11 | 12 => {
                let operand = self.operand(0, top);
                format!("({operand} {order} {} and {operand} <= {})", self.pick(NUMBERS), self.pick(NUMBERS))
            }
            _ => format!("{} {how} {}", self.operand(depth, top), self.constant()),
        }
    }
}

pub(crate) fn parse(xml: &str) -> Document {
    Document::parse(xml.as_bytes(), &Limits::default()).unwrap()
}

pub(crate) fn compile(xpath: &str) -> Filter {
    Filter::compile(&xpath.into(), &Limits::default()).unwrap()
}
