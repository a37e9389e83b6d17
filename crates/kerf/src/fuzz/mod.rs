//! Mutation fuzzing of kerf's own parsers: no input may cause a panic, and every error must be fit to print.
//!
//! A case is decided by its target and its seed. `KERF_FUZZ_SEED` is the first seed, and `KERF_FUZZ_CASES`
//! is how many each target takes: `KERF_FUZZ_CASES=20000 cargo test --workspace --bin kerf fuzz`.

/// The text of a file of the repository.
macro_rules! example {
    ($path:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../", $path))
    };
}

#[cfg(feature = "aws")]
mod aws;
mod files;
mod mutate;
mod values;

use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::Timestamp;

use self::mutate::Original;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// An error is the message that a user would see.
type Verdict = Result<(), String>;

/// `usual_cases` is small where a case is slow, yet enough to see both verdicts.
fn fuzz(target: &str, usual_cases: u64, examples: &[impl AsRef<str>], read: impl Fn(&[u8]) -> Verdict) {
    let originals = Vec::from_iter(examples.iter().map(|example| Original::new(example.as_ref())));
    for example in examples.iter().map(AsRef::<str>::as_ref) {
        assert_eq!(read(example.as_bytes()), Ok(()), "{target} refuses its own example:\n{example}");
    }
    let first = setting("KERF_FUZZ_SEED").unwrap_or(0);
    let cases = setting("KERF_FUZZ_CASES").unwrap_or(usual_cases);
    let (mut accepted, mut refused) = (0_u64, 0_u64);
    for seed in first..first.saturating_add(cases) {
        let input = mutate::mutant(&originals, seed);
        let fail = |fault: &str| {
            let input = input.escape_ascii();
            panic!("{target} {fault}\nKERF_FUZZ_SEED={seed} KERF_FUZZ_CASES=1 repeats it, on:\nb\"{input}\"");
        };
        match catch_unwind(AssertUnwindSafe(|| read(&input))) {
            Ok(Ok(())) => accepted += 1,
            Ok(Err(message)) if is_fit_to_print(&message) => refused += 1,
            Ok(Err(message)) => fail(&format!("gave the message {message:?}")),
            Err(_) => fail("panicked"),
        }
    }
    assert!(
        cases < usual_cases || (accepted > 0 && refused > 0),
        "{target} accepted {accepted} mutants and refused {refused}, from seed {first}"
    );
}

fn is_fit_to_print(message: &str) -> bool {
    !message.trim().is_empty() && !message.contains(char::is_control)
}

fn setting(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a number, not {text:?}")))
}

fn said(error: impl ToString) -> String {
    error.to_string()
}

#[test]
#[should_panic(expected = "KERF_FUZZ_SEED=")]
fn a_failure_gives_its_seed() {
    fuzz("a bad parser", 1, &["a"], |bytes| if bytes == b"a" { Ok(()) } else { Err("\x1b[2J".into()) });
}
