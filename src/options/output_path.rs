//! Output paths, with `%p`, `%h` and `%q{VAR}` expanded.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::{env, fs, process};

use clap::builder::{OsStringValueParser, TypedValueParser};

/// For `#[arg(value_parser = output_path())]` on a `PathBuf`.
pub fn output_path() -> impl TypedValueParser<Value = PathBuf> {
    OsStringValueParser::new().try_map(|pattern| expand(&pattern))
}

/// A `%` that starts none of the patterns stands for itself.
pub fn expand(pattern: &OsStr) -> Result<PathBuf, String> {
    let mut path = Vec::new();
    let mut rest = pattern.as_bytes();
    loop {
        let (expansion, after): (OsString, _) = match rest {
            [] if path.is_empty() => return Err("the path is empty".into()),
            [] => return Ok(OsString::from_vec(path).into()),
            [b'%', b'%', after @ ..] => ("%".into(), after),
            [b'%', b'p', after @ ..] => (process::id().to_string().into(), after),
            [b'%', b'h', after @ ..] => (host_name()?.into(), after),
            [b'%', b'q', after @ ..] => variable(after)?,
            [byte, after @ ..] => (OsString::from_vec(vec![*byte]), after),
        };
        path.extend_from_slice(expansion.as_bytes());
        rest = after;
    }
}

/// The value of the `{VAR}` that `text` starts with, and what follows it.
fn variable(text: &[u8]) -> Result<(OsString, &[u8]), String> {
    let (Some(b'{'), Some(end)) = (text.first(), text.iter().position(|&byte| byte == b'}')) else {
        return Err("%q needs a variable in braces, as in %q{RANK}".into());
    };
    let name = OsStr::from_bytes(&text[1..end]);
    let value = env::var_os(name).ok_or_else(|| format!("the variable {} is not set", name.display()))?;
    Ok((value, &text[end + 1..]))
}

fn host_name() -> Result<String, String> {
    let name = fs::read_to_string("/proc/sys/kernel/hostname");
    name.map(|name| name.trim().to_owned()).map_err(|error| format!("cannot read the host's name: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(pattern: &str) -> Result<String, String> {
        expand(OsStr::new(pattern)).map(|path| path.display().to_string())
    }

    #[test]
    fn patterns_expand() {
        let expected = format!("t.{}.{}.consan.%p.5%", process::id(), host_name().unwrap());
        assert_eq!(expanded("t.%p.%h.%q{CARGO_PKG_NAME}.%%p.5%"), Ok(expected));
    }

    #[test]
    fn bad_variables_are_named() {
        assert_eq!(expanded("%q{CONSAN_UNSET}"), Err("the variable CONSAN_UNSET is not set".into()));
        assert!(expanded("%q{RANK").unwrap_err().contains("braces"));
        assert!(expanded("%qRANK}").unwrap_err().contains("braces"));
    }
}
