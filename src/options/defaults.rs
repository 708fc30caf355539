//! `CONSAN_OPTIONS`: default options, of which each command takes those that it has.

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::error::Error;
use crate::terminal;

pub const VARIABLE: &str = "CONSAN_OPTIONS";

/// The words of `defaults` that apply beside the command line that gave `matches`.
pub fn applicable(defaults: &str, root: &Command, matches: &ArgMatches) -> Result<Vec<OsString>, Error> {
    let Some((command, given)) =
        matches.subcommand().and_then(|(name, given)| Some((root.find_subcommand(name)?, given)))
    else {
        return Ok(Vec::new());
    };
    let words = shlex::split(defaults).ok_or_else(|| Error::Usage(format!("{VARIABLE} has an unclosed quote")))?;
    let mut words = words.into_iter().peekable();
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        let Some(known) = root.get_subcommands().find_map(|command| option(command, &word)) else {
            terminal::say(format_args!("warning: ignoring `{word}` in {VARIABLE}: no command has such an option"));
            words.next_if(|value| !value.starts_with('-'));
            continue;
        };
        let has_own_value = if word.starts_with("--") { word.contains('=') } else { word.len() > 2 };
        let mut value = None;
        if known.get_action().takes_values() && !has_own_value {
            value = Some(words.next().ok_or_else(|| Error::Usage(format!("`{word}` in {VARIABLE} needs a value")))?);
        }
        if option(command, &word).is_some_and(|option| !is_overridden(option, command, given)) {
            kept.extend([Some(word), value].into_iter().flatten().map(OsString::from));
        }
    }
    Ok(kept)
}

fn option<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|option| match word.strip_prefix("--") {
        Some(long) => option.get_long() == long.split('=').next(),
        None => option.get_short().is_some_and(|short| word.starts_with(&format!("-{short}"))),
    })
}

/// Repeatable options add up. Any other gives way to itself, or to one that it conflicts with.
fn is_overridden(option: &Arg, command: &Command, given: &ArgMatches) -> bool {
    let excludes = |one: &Arg, other: &Arg| command.get_arg_conflicts_with(one).contains(&other);
    let is_repeatable = matches!(option.get_action(), ArgAction::Append);
    command
        .get_arguments()
        .filter(|other| given.value_source(other.get_id().as_str()) == Some(ValueSource::CommandLine))
        .any(|other| (other == option && !is_repeatable) || excludes(option, other) || excludes(other, option))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn kept(defaults: &str, line: &str) -> Result<Vec<OsString>, Error> {
        let matches = crate::Cli::command().get_matches_from(line.split(' '));
        applicable(defaults, &crate::Cli::command(), &matches)
    }

    #[test]
    fn a_command_takes_only_its_own_options() {
        let defaults = "--seed 3 --strict -ot.bin --kernel 'a b' --shard=0/2 --unheard-of 1";
        assert_eq!(kept(defaults, "consan replay t").unwrap(), ["--kernel", "a b", "--shard=0/2"]);
        assert_eq!(kept(defaults, "consan sim gfx942 -- true").unwrap(), ["--seed", "3", "--strict"]);
    }

    #[test]
    fn the_command_line_wins() {
        let line = "consan run --gpu --seed 1 --kernel b -- true";
        assert_eq!(kept("--sim gfx90a --seed 2 --kernel a", line).unwrap(), ["--kernel", "a"]);
        assert!(kept("--gpu", "consan run --sim gfx942 -- true").unwrap().is_empty());
    }

    #[test]
    fn malformed_defaults_are_bad_usage() {
        for defaults in ["--kernel 'a", "--strict --seed"] {
            assert!(matches!(kept(defaults, "consan replay t"), Err(Error::Usage(_))), "{defaults}");
        }
    }
}
