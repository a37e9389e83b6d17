//! What was probably meant by a mistyped word.

/// The known word that `word` is a slip for. `None` if it is itself known, if nothing is near, or if two
/// are equally near.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let bare = letters(word);
    let tolerance = if bare.len() < 4 { 0 } else { (bare.len() / 6).clamp(1, 2) };
    let mut near = Vec::new();
    for other in known {
        if other == word {
            return None;
        }
        let other_bare = letters(other);
        if other_bare.len().abs_diff(bare.len()) <= tolerance {
            near.push((strsim::osa_distance(&bare, &other_bare), other));
        }
    }
    near.retain(|&(distance, _)| distance <= tolerance);
    near.sort_unstable();
    near.dedup();
    match near[..] {
        [(first, _), (second, _), ..] if first == second => None,
        _ => near.first().map(|&(_, other)| other),
    }
}

/// Without case and punctuation, in which most slips lie.
pub fn letters(word: &str) -> String {
    word.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_has_one_nearest_word() {
        let known = ["us-east-1a", "us-east-1b", "on-demand", "spot", "amd64", "m5.xlarge", "m5.large", "c"];
        for (word, meant) in [
            ("us-east1a", Some("us-east-1a")),
            ("us-eats-1b", Some("us-east-1b")),
            ("ON_DEMAND", Some("on-demand")),
            ("sopt", Some("spot")),
            ("m5.xlrage", Some("m5.xlarge")),
            ("C", Some("c")),
            ("m", None),
            ("us-east-1d", None),
            ("us-west-2a", None),
            ("m5.large", None),
            ("arm64", None),
            ("", None),
        ] {
            assert_eq!(nearest(word, known), meant, "{word}");
        }
    }
}
