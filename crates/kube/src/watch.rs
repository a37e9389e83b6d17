//! Lists a kind and then follows it, for ever.

use std::convert::Infallible;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::AsyncBufReadExt;
use futures::future::join;
use kerf_api::objects::{DecodeError, Kind, Object};
use kerf_engine::{KubeError, WatchEvent};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc::Sender;
use tokio::time::{sleep, sleep_until, timeout};
use tracing::{debug, error};

use crate::client::{Client, decode, failure, unreadable};
use crate::list::Position;
use crate::path::{collection, segment};

/// The API server ends each watch after this long, so a connection that stays silent for longer is
/// dead. Until `SILENCE` shows that, the engine acts on a picture that may be as old.
const WATCH_DURATION: Duration = Duration::from_secs(60);
const SILENCE: Duration = Duration::from_secs(70);
/// A watch that ends sooner with nothing to say was not served, as when a proxy answers in its place.
const SHORTEST_WATCH: Duration = Duration::from_secs(5);
/// A watch is resumed this often in a row, which covers one API server giving way to another. Then
/// the kind is listed again, and the engine does nothing until that succeeds.
const RESUMES: u32 = 3;
const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct Change<'a> {
    #[serde(rename = "type")]
    kind: String,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Client {
    /// Sends news of `kind` for as long as anyone receives it.
    pub async fn watch(self, kind: Kind, events: Sender<WatchEvent>) {
        let mut watch =
            Watch { client: self, kind, events: events.clone(), version: String::new(), failures: 0 };
        tokio::select! {
            () = events.closed() => {}
            never = watch.run() => match never {},
        }
    }
}

/// An optional kind without its CRD or its right is done without, and tried again quietly.
fn why_unavailable(kind: Kind, error: &KubeError) -> Option<String> {
    let fix = match (error, kind) {
        (KubeError::NotFound, _) => "the CRD is missing; run kerf crds | kubectl apply --server-side -f -",
        (KubeError::Refused { code: 403, .. }, Kind::Service) => {
            "kerf lacks the right, and surges no pod without it; apply deploy/steering.yaml"
        }
        (KubeError::Refused { code: 403, .. }, _) => "kerf lacks the right; apply deploy/rbac.yaml",
        _ => return None,
    };
    kind.is_optional().then(|| format!("cannot list {}: {fix}", kind.plural()))
}

/// The version that decoding found, which spares a second pass over the JSON. Some kinds keep none.
fn kept_version(event: &WatchEvent) -> Option<u64> {
    let version = match event {
        WatchEvent::Applied(object) => object.meta().resource_version,
        WatchEvent::Deleted { meta, .. } => meta.resource_version,
        _ => 0,
    };
    (version != 0).then_some(version)
}

struct Watch {
    client: Client,
    kind: Kind,
    events: Sender<WatchEvent>,
    /// Of the last thing seen. One kind's version means nothing for another's.
    version: String,
    /// Since a watch last worked. A list does not reset it, or a kind that can be listed but not
    /// watched would be listed without pause.
    failures: u32,
}

impl Watch {
    async fn run(&mut self) -> Infallible {
        loop {
            self.send(WatchEvent::Listing(self.kind)).await;
            self.back_off().await;
            match self.list().await {
                Ok(()) => {
                    self.send(WatchEvent::Listed(self.kind)).await;
                    self.follow().await;
                }
                Err(error) => {
                    match why_unavailable(self.kind, &error) {
                        Some(why) => self.send(WatchEvent::Unavailable { kind: self.kind, why }).await,
                        None => error!(kind = self.kind.as_str(), %error, "could not list"),
                    }
                    self.failures += 1;
                }
            }
        }
    }

    async fn list(&mut self) -> Result<(), KubeError> {
        let mut pages = self.client.pages(&collection(self.kind), "", "");
        let mut next = pages.next().await?;
        while let Some(page) = next {
            let apply = async {
                for item in page.items() {
                    self.send(self.applied(item)).await;
                }
            };
            // The API server prepares the next page while this one is decoded.
            next = join(pages.next(), apply).await.0?;
            self.version = page.metadata.version;
        }
        Ok(())
    }

    /// Returns when only a new list can tell what has happened.
    async fn follow(&mut self) {
        loop {
            let started = Instant::now();
            let Err(error) = self.read_changes().await else {
                self.failures = 0;
                // A proxy that ends every watch after one change must not make this spin.
                sleep_until((started + FIRST_DELAY).into()).await;
                continue;
            };
            self.failures += 1;
            if matches!(error, KubeError::Refused { code: 410, .. }) {
                debug!(kind = self.kind.as_str(), %error, "the watch fell behind");
                return;
            }
            if self.failures > RESUMES {
                error!(kind = self.kind.as_str(), %error, "could not watch");
                return;
            }
            debug!(kind = self.kind.as_str(), %error, "resuming the watch");
            self.back_off().await;
        }
    }

    /// Reads one watch to its end.
    async fn read_changes(&mut self) -> Result<(), KubeError> {
        #[derive(Deserialize)]
        struct Versioned {
            metadata: Position,
        }
        #[derive(Deserialize)]
        struct Status {
            code: u16,
            #[serde(default)]
            message: String,
        }

        let path = format!(
            "{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
            collection(self.kind),
            WATCH_DURATION.as_secs(),
            segment(&self.version)
        );
        let mut stream = pin!(self.client.stream(&path).await?);
        let (opened, mut line, mut is_empty) = (Instant::now(), String::new(), true);
        loop {
            line.clear();
            let Ok(read) = timeout(SILENCE, stream.read_line(&mut line)).await else {
                self.client.give_up_connections();
                return Err(KubeError::Unknown(format!("the watch was silent for {SILENCE:?}")));
            };
            if read.map_err(unreadable)? == 0 {
                break;
            }
            let Change { kind, object } = decode(&line)?;
            let event = match kind.as_str() {
                "ADDED" | "MODIFIED" => Some(self.applied(object)),
                "DELETED" => {
                    let meta = Object::from_raw(self.kind, object)
                        .map_or_else(|error| *error.meta, |object| object.meta());
                    Some(WatchEvent::Deleted { kind: self.kind, meta })
                }
                "ERROR" => {
                    let Status { code, message } = decode(object.get())?;
                    return Err(failure(code, message));
                }
                _ => None,
            };
            self.version = match event.as_ref().and_then(kept_version) {
                Some(version) => version.to_string(),
                None => decode::<Versioned>(object.get())?.metadata.version,
            };
            if let Some(event) = event {
                self.send(event).await;
            }
            (self.failures, is_empty) = (0, false);
        }
        if is_empty && opened.elapsed() < SHORTEST_WATCH {
            return Err(KubeError::Unknown("the watch ended at once, with nothing".into()));
        }
        Ok(())
    }

    fn applied(&self, json: &RawValue) -> WatchEvent {
        match Object::from_raw(self.kind, json) {
            Ok(object) => WatchEvent::Applied(object),
            Err(DecodeError { kind, meta, fault }) => {
                WatchEvent::Malformed { kind, meta: *meta, error: fault.to_string() }
            }
        }
    }

    async fn send(&self, event: WatchEvent) {
        // Without a receiver, `Client::watch` is about to return.
        let _ = self.events.send(event).await;
    }

    async fn back_off(&self) {
        if let Some(doublings) = self.failures.checked_sub(1) {
            let delay = FIRST_DELAY.saturating_mul(2_u32.saturating_pow(doublings)).min(LONGEST_DELAY);
            sleep(delay.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::script::{Script, malformed_pod, page, pod};

    fn changes(changes: &[(&str, Value)]) -> (u16, String) {
        (
            200,
            changes
                .iter()
                .map(|(kind, object)| json!({"type": kind, "object": object}).to_string() + "\n")
                .collect(),
        )
    }

    async fn expect(script: &Script, expected: &str) {
        expect_of(Kind::Pod, script, expected).await;
    }

    async fn expect_of(kind: Kind, script: &Script, expected: &str) {
        let (sender, mut events) = tokio::sync::mpsc::channel(1);
        tokio::spawn(script.client().watch(kind, sender));
        for word in expected.split(' ') {
            let seen = match timeout(SILENCE, events.recv()).await.unwrap().unwrap() {
                WatchEvent::Listing(_) => "listing".to_owned(),
                WatchEvent::Listed(_) => "listed".to_owned(),
                WatchEvent::Unavailable { .. } => "unavailable".to_owned(),
                WatchEvent::Applied(object) => format!("+{}", object.meta().name),
                WatchEvent::Malformed { meta, .. } => format!("?{}", meta.name),
                WatchEvent::Deleted { meta, .. } => format!("-{}", meta.name),
            };
            assert_eq!(seen, word, "in {expected}");
        }
    }

    #[tokio::test]
    async fn a_malformed_object_breaks_neither_a_list_nor_a_watch() {
        let script = Script::new([
            page(&[pod("a"), malformed_pod("b")], "x/y="),
            page(&[pod("c")], ""),
            changes(&[
                ("MODIFIED", malformed_pod("a")),
                ("DELETED", malformed_pod("b")),
                ("ADDED", pod("d")),
            ]),
        ]);
        expect(&script, "listing +a ?b +c listed ?a -b +d").await;
        assert_eq!(script.requests()[1].line, "GET /api/v1/pods?limit=500&continue=x%2Fy%3D");
        assert!(script.requests()[2].line.ends_with("&resourceVersion=10"));
    }

    #[tokio::test]
    async fn a_list_with_a_failed_page_is_never_called_whole() {
        let script = Script::new([page(&[pod("a")], "more"), (500, String::new()), page(&[pod("b")], "")]);
        expect(&script, "listing +a listing +b listed").await;
    }

    #[tokio::test]
    async fn only_an_optional_kind_is_done_without_and_only_until_it_appears() {
        let script = || Script::new([(404, String::new()), page(&[], "")]);
        expect_of(Kind::NodeOverlay, &script(), "listing unavailable listing listed").await;
        expect_of(Kind::NodePool, &script(), "listing listing listed").await;
    }

    #[tokio::test]
    async fn a_watch_cut_in_mid_line_resumes_from_the_last_whole_change() {
        let (_, bookmark) = changes(&[("BOOKMARK", json!({"metadata": {"resourceVersion": "15"}}))]);
        let cut = (200, bookmark + r#"{"type": "ADDED", "object": {"met"#);
        let script = Script::new([page(&[], ""), cut, changes(&[("ADDED", pod("a"))])]);
        expect(&script, "listing listed +a").await;
        assert!(script.requests()[2].line.ends_with("&resourceVersion=15"));
    }

    #[tokio::test]
    async fn a_watch_that_fell_behind_lists_again() {
        let gone = changes(&[("ERROR", json!({"code": 410, "message": "too old resource version"}))]);
        expect(
            &Script::new([page(&[], ""), gone, page(&[pod("a")], "")]),
            "listing listed listing +a listed",
        )
        .await;
    }

    #[tokio::test]
    async fn a_watch_that_keeps_failing_withdraws_its_list() {
        let failures = (0..=RESUMES).map(|_| (503, String::new()));
        expect(&Script::new([page(&[], "")].into_iter().chain(failures)), "listing listed listing").await;
    }

    #[tokio::test]
    async fn a_watch_that_keeps_ending_with_nothing_withdraws_its_list() {
        let empty = (0..=RESUMES).map(|_| changes(&[]));
        expect(&Script::new([page(&[], "")].into_iter().chain(empty)), "listing listed listing").await;
    }

    #[tokio::test]
    async fn a_watch_resumes_from_its_last_object_whether_or_not_the_kind_keeps_versions() {
        for kind in [Kind::Pod, Kind::Service] {
            let (first, second) = (changes(&[("ADDED", pod("a"))]), changes(&[("ADDED", pod("b"))]));
            let script = Script::new([page(&[], ""), first, second]);
            expect_of(kind, &script, "listing listed +a +b").await;
            assert!(script.requests()[2].line.ends_with("&resourceVersion=20"), "{kind}");
        }
    }

    #[tokio::test]
    async fn the_next_page_is_asked_for_before_this_one_is_taken_in() {
        let script = Script::new([page(&[pod("a")], "more")]);
        // `Listing` fills the channel.
        let (sender, _events) = tokio::sync::mpsc::channel(1);
        tokio::spawn(script.client().watch(Kind::Pod, sender));
        let asked = async {
            while script.requests().len() < 2 {
                tokio::task::yield_now().await;
            }
        };
        timeout(SILENCE, asked).await.unwrap();
    }
}
