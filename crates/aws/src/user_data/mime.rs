//! The multipart archives that cloud-init and nodeadm read.

use std::fmt::Write;

use mail_parser::{HeaderName, MessageParser, MimeHeaders};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    content_type: String,
    transfer_encoding: Option<String>,
    body: String,
}

impl Part {
    pub(super) fn new(content_type: &str, body: &str) -> Self {
        Self { content_type: content_type.into(), transfer_encoding: None, body: body.into() }
    }

    /// Keeps the body as it is written, and the two headers that say how to read it.
    fn parse(text: &str) -> Self {
        let (head, body) = match text.strip_prefix('\n') {
            Some(body) => ("", body),
            None => text.split_once("\n\n").unwrap_or((text, "")),
        };
        let head = format!("{head}\n\n");
        let headers = MessageParser::new().parse_headers(&head);
        let header = |name| Some(headers.as_ref()?.header_raw(name)?.trim().to_owned());
        Self {
            content_type: header(HeaderName::ContentType).unwrap_or_else(|| "text/plain".into()),
            transfer_encoding: header(HeaderName::ContentTransferEncoding),
            body: body.into(),
        }
    }
}

/// The parts of an archive with Unix line ends. The split is strict, where a mail reader's is
/// forgiving: half of a boot script must not reach a node.
pub(super) fn split(archive: &str) -> Result<Vec<Part>, String> {
    let headers = MessageParser::new().parse_headers(archive);
    let content_type = headers.as_ref().and_then(|headers| headers.content_type());
    let boundary = content_type
        .filter(|content_type| content_type.ctype().eq_ignore_ascii_case("multipart"))
        .and_then(|content_type| content_type.attribute("boundary"))
        .ok_or("it starts as MIME does, so its Content-Type must be multipart and name a boundary")?;
    let (opening, closing) = (format!("--{boundary}"), format!("--{boundary}--"));

    let mut parts = Vec::new();
    let mut current: Option<Vec<&str>> = None;
    for line in archive.split('\n') {
        let delimiter = line.trim_end();
        if delimiter == opening || delimiter == closing {
            parts.extend(current.replace(Vec::new()).map(|lines| Part::parse(&lines.join("\n"))));
            if delimiter == closing {
                return Ok(parts);
            }
        } else if let Some(lines) = &mut current {
            lines.push(line);
        }
    }
    Err(format!("the MIME archive lacks its closing line {closing:?}"))
}

pub(super) fn join<'a>(parts: impl Iterator<Item = &'a Part> + Clone) -> String {
    let mut boundary = "//".to_owned();
    let mut tries = 0;
    while parts.clone().any(|part| part.body.contains(&format!("--{boundary}"))) {
        tries += 1;
        boundary = format!("part-{tries}//");
    }
    let mut archive =
        format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{boundary}\"\n\n");
    for part in parts {
        let encoding =
            part.transfer_encoding.as_ref().map(|name| format!("Content-Transfer-Encoding: {name}\n"));
        let (content_type, encoding) = (&part.content_type, encoding.unwrap_or_default());
        let _ = writeln!(archive, "--{boundary}\nContent-Type: {content_type}\n{encoding}\n{}", part.body);
    }
    archive + &format!("--{boundary}--\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_keep_their_type_encoding_and_body() {
        let archive = "MIME-Version: 1.0\nContent-Type: multipart/mixed;\n boundary=B\n\npreamble\n\
                       --B\ncontent-type: text/x-shellscript\nContent-Transfer-Encoding: base64\nX-Other: 1\n\naGk=\n\
                       --B  \n\nno headers\n\n--B--\nepilogue";
        let encoded =
            Part { transfer_encoding: Some("base64".into()), ..Part::new("text/x-shellscript", "aGk=") };
        assert_eq!(split(archive).unwrap(), [encoded, Part::new("text/plain", "no headers\n")]);
    }

    #[test]
    fn an_archive_that_is_cut_short_is_refused() {
        let archive = "Content-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: text/plain\n\nhalf";
        assert!(split(archive).unwrap_err().contains("\"--B--\""));
    }

    #[test]
    fn a_body_cannot_end_the_archive() {
        let parts = [Part::new("text/plain", "a\n--//--\n--part-1//\nb"), Part::new("text/plain", "last")];
        assert_eq!(split(&join(parts.iter())).unwrap(), parts);
    }
}
