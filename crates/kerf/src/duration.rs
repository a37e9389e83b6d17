//! The values of flags that take a length of time, other than those of `kerf run`.

use jiff::SignedDuration;

/// Whatever `kerf run` takes, which is Go's syntax, and also such as `1h 30m`, `2 hours` and `PT5S`.
pub fn parse(text: &str) -> Result<SignedDuration, &'static str> {
    let in_go = || text.parse::<kerf_api::Duration>().ok().map(|duration| duration.get());
    let duration = text.parse::<SignedDuration>().ok().or_else(in_go);
    duration.filter(|duration| !duration.is_negative()).ok_or("expected a time such as 0s, 500ms or 1m30s")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_syntaxes_are_taken() {
        for (text, seconds) in [("0", 0), ("30s1m", 90), (".5m", 30), ("1h 30m", 5400), ("PT5S", 5)] {
            assert_eq!(parse(text), Ok(SignedDuration::from_secs(seconds)), "{text}");
        }
        for text in ["", "5", "-1s", "soon"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
