//! Rewrites a DOCTYPE without what the parser refuses: `%name;`, and `>` in an attribute's default.

use std::collections::HashMap;

use crate::{
    entities::{NESTING_MAX, parameter_declaration},
    split::markup::{Kind, Scanner},
};

/// The same document on the same lines, if it has an internal subset.
pub(crate) fn simplified(text: &str) -> Option<String> {
    let mut scanner = Scanner::new(text.as_bytes(), usize::MAX);
    let opening = std::iter::from_fn(|| scanner.next(None)).find(|markup| markup.kind != Kind::Other)?;
    let (prolog, rest) = text.split_at(opening.place.end as usize);
    if opening.kind != Kind::Declaration || !prolog.ends_with('[') {
        return None;
    }
    let mut subset = Subset { text: prolog.into(), parameters: HashMap::new() };
    let end = subset.copy(rest, 0)?;
    Some(subset.text + &rest[end..])
}

struct Subset {
    text: String,
    /// A value is taken when it is used. Declaring the same again would change nothing, and so nothing can swell.
    parameters: HashMap<String, Option<String>>,
}

impl Subset {
    /// Copies declarations up to the closing `]`, and returns where that is.
    fn copy(&mut self, dtd: &str, depth: usize) -> Option<usize> {
        let mut scanner = Scanner::new(dtd.as_bytes(), usize::MAX);
        let mut copied = 0;
        loop {
            let markup = scanner.next(None);
            let place = markup
                .as_ref()
                .map_or(dtd.len()..dtd.len(), |it| it.place.start as usize..it.place.end as usize);
            let is_declaration = markup.as_ref().is_some_and(|markup| markup.kind == Kind::Declaration);
            let is_remark =
                [&b"<!--"[..], b"<?"].iter().any(|it| dtd.as_bytes()[place.start..].starts_with(it));
            let closing = dtd.as_bytes()[place.clone()].iter().position(|&byte| byte == b']');
            if is_declaration || is_remark {
                self.expand(&dtd[copied..place.start], depth);
                self.declare(&dtd[place.clone()]);
                copied = place.end;
            } else if closing.is_some() || markup.is_none() {
                let end = place.start + closing.unwrap_or(0);
                self.expand(&dtd[copied..end], depth);
                return closing.map(|_| end);
            }
        }
    }

    fn declare(&mut self, markup: &str) {
        if let Some((name, value)) = parameter_declaration(markup) {
            self.parameters.entry(name.into()).or_insert(Some(value));
        }
        match markup.strip_suffix('>').filter(|_| markup.starts_with("<!ATTLIST")) {
            Some(open) => self.text.extend([&open.replace('>', "&gt;"), ">"]),
            None => self.text.push_str(markup),
        }
    }

    /// Copies what is between declarations, with those that each `%name;` stands for. An external one has none.
    fn expand(&mut self, between: &str, depth: usize) {
        let mut pieces = between.split('%');
        self.text.extend(pieces.next());
        for piece in pieces {
            let Some((name, after)) = piece.split_once(';') else {
                self.text.extend(["%", piece]);
                continue;
            };
            if let Some(value) = self.parameters.get_mut(name).and_then(Option::take)
                && depth < NESTING_MAX
            {
                self.copy(&value.replace('\n', " "), depth + 1);
            }
            self.text.push_str(after);
        }
    }
}
