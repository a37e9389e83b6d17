//! The one reader of files and standard input, which bounds their size.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use kerf_sim::InputError;

const GIB: u64 = 1 << 30;
/// A file is held in memory whole, so a wrong path or an endless pipe must fail before that runs out.
const MOST_BYTES: u64 = 4 * GIB;

/// What to call a file in messages, and its contents. `-` is standard input.
pub fn read(path: &Path) -> Result<(String, Vec<u8>), InputError> {
    read_within(path, MOST_BYTES)
}

/// As [`read`], where `-` is a name like any other.
pub fn contents(path: &Path) -> io::Result<Vec<u8>> {
    read_file(path, MOST_BYTES)
}

fn read_within(path: &Path, limit: u64) -> Result<(String, Vec<u8>), InputError> {
    let (name, bytes) = if path == Path::new("-") {
        ("standard input".to_owned(), read_stream(io::stdin(), 0, limit))
    } else {
        (path.display().to_string(), read_file(path, limit))
    };
    let bytes = bytes.map_err(|error| InputError::new(&name, format_args!("cannot be read: {error}")))?;
    Ok((name, bytes))
}

fn read_file(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    read_stream(file, if metadata.is_file() { metadata.len() } else { 0 }, limit)
}

/// `expected` is the length as far as it is known. A file may still grow.
fn read_stream(stream: impl Read, expected: u64, limit: u64) -> io::Result<Vec<u8>> {
    if expected > limit {
        return Err(too_large(limit));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(expected as usize)?;
    let length = stream.take(limit + 1).read_to_end(&mut bytes)?;
    if length as u64 > limit { Err(too_large(limit)) } else { Ok(bytes) }
}

fn too_large(limit: u64) -> io::Error {
    let size =
        if limit.is_multiple_of(GIB) { format!("{} GiB", limit / GIB) } else { format!("{limit} bytes") };
    io::Error::new(ErrorKind::FileTooLarge, format!("it is larger than the limit of {size}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_past_the_limit_is_refused_by_name() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), "0123456789").unwrap();
        assert_eq!(read_within(file.path(), 10).unwrap().1, b"0123456789");
        assert_eq!(
            read_within(file.path(), 9).unwrap_err().to_string(),
            format!("{}: cannot be read: it is larger than the limit of 9 bytes", file.path().display())
        );
    }

    #[test]
    fn a_known_length_is_refused_without_reading() {
        let mut stream = io::Cursor::new("text");
        let error = read_stream(&mut stream, MOST_BYTES + 1, MOST_BYTES).unwrap_err();
        assert_eq!(error.to_string(), "it is larger than the limit of 4 GiB");
        assert_eq!(stream.position(), 0);
    }

    #[test]
    fn a_stream_is_refused_as_soon_as_it_passes_the_limit() {
        let mut stream = io::Cursor::new([b' '; 100]);
        assert_eq!(read_stream(&mut stream, 0, 10).unwrap_err().kind(), ErrorKind::FileTooLarge);
        assert_eq!(stream.position(), 11);
    }
}
