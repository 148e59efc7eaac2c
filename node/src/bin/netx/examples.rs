//! The examples at the end of each command's help.

use clap::Command;

/// Each is a comment and then a command.
const EXAMPLES: &str = include_str!("examples.txt");

fn all() -> Vec<[&'static str; 2]> {
    Vec::from_iter(EXAMPLES.lines()).as_chunks().0.into()
}

pub(crate) fn add_to(grammar: Command) -> Command {
    let all = all();
    grammar.mut_subcommands(|command| {
        let own = all.iter().filter(|[_, line]| line.split(' ').nth(1) == Some(command.get_name()));
        let text = String::from_iter(own.map(|[comment, line]| format!("\n  {comment}\n  {line}")));
        if text.is_empty() { command } else { command.after_help(format!("Examples:{text}")) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_is_a_valid_command() {
        for [comment, line] in all() {
            assert!(comment.starts_with("# "), "{comment}");
            let parsed = crate::grammar().try_get_matches_from(shlex::split(line).unwrap());
            assert!(parsed.is_ok(), "{line}: {parsed:?}");
        }
    }
}
