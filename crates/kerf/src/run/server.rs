//! The health and metrics ports.

use std::io::{self, ErrorKind, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Body;
use axum::http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, VARY};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::{FutureExt, StreamExt, stream};
use kerf_engine::Census;
use prometheus_client::encoding::prometheus_text;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

use super::metrics::Metrics;

/// Further scrapes wait. Each holds a census and a thread, which solves draw from the same pool.
const SCRAPES: usize = 4;
/// A reader that takes longer loses its slot.
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Every interface, if absent.
    pub address: Option<IpAddr>,
    pub health_port: u16,
    pub metrics_port: u16,
}

/// What `/readyz` says.
#[derive(Clone, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    pub fn set(&self, ready: bool) {
        self.0.store(ready, Ordering::Relaxed);
    }

    fn answer(&self) -> (StatusCode, &'static str) {
        if self.0.load(Ordering::Relaxed) {
            (StatusCode::OK, "ok")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready; the log says why")
        }
    }
}

/// Serves both ports in the background, for as long as the process lives.
pub async fn start(settings: &Settings, readiness: Readiness, metrics: Arc<Metrics>) -> Result<()> {
    let health = Router::new()
        .route("/healthz", get(async || "ok"))
        .route("/readyz", get(move || async move { readiness.answer() }));
    let slots = Arc::new(Semaphore::new(SCRAPES));
    let scrape = move |headers: HeaderMap| async move {
        let gzip = accepts_gzip(&headers);
        let body = scrape(metrics, slots, gzip).await;
        let always = [(CONTENT_TYPE, prometheus_text::CONTENT_TYPE), (VARY, "Accept-Encoding")];
        (always, gzip.then_some([(CONTENT_ENCODING, "gzip")]), body)
    };
    let routers = [
        ("--health-probe-port", settings.health_port, health),
        ("--metrics-port", settings.metrics_port, Router::new().route("/metrics", get(scrape))),
    ];
    for (flag, port, router) in routers {
        let listener =
            listen(settings.address, port).await.with_context(|| format!("listening on {flag} {port}"))?;
        tokio::spawn(axum::serve(listener, router).into_future());
    }
    Ok(())
}

/// The page is written on a thread of its own, as fast as it is read.
async fn scrape(metrics: Arc<Metrics>, slots: Arc<Semaphore>, gzip: bool) -> Body {
    let slot = slots.acquire_owned().await;
    let census = metrics.census().await;
    let (sender, mut pieces) = mpsc::channel::<Vec<u8>>(2);
    let (runtime, deadline) = (Handle::current(), Instant::now() + SCRAPE_TIMEOUT);
    let writer = spawn_blocking(move || {
        let _slot = slot;
        let mut send =
            |piece: Vec<u8>| matches!(runtime.block_on(timeout_at(deadline, sender.send(piece))), Ok(Ok(())));
        write_page(&metrics, census.as_ref(), gzip, &mut send)
    });
    // A page that was cut short must fail the scrape, or its missing series would count as gone.
    let failure = writer.into_stream().filter_map(async |is_whole| {
        (!is_whole.unwrap_or(false)).then(|| Err(io::Error::other("the metrics were not written whole")))
    });
    Body::from_stream(stream::poll_fn(move |context| pieces.poll_recv(context)).map(Ok).chain(failure))
}

fn accepts_gzip(headers: &HeaderMap) -> bool {
    let values = headers.get_all(ACCEPT_ENCODING).iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).any(|entry| {
        let (coding, weight) = entry.split_once(';').unwrap_or((entry, ""));
        let weight = weight.trim().strip_prefix("q=").and_then(|weight| weight.parse::<f32>().ok());
        coding.trim().eq_ignore_ascii_case("gzip") && weight.is_none_or(|weight| weight > 0.0)
    })
}

/// As [`Metrics::write`]. The lines are so alike that the fastest level of compression is enough.
fn write_page(
    metrics: &Metrics,
    census: Option<&Census>,
    gzip: bool,
    send: &mut dyn FnMut(Vec<u8>) -> bool,
) -> bool {
    if !gzip {
        return metrics.write(census, &mut |piece: String| send(piece.into_bytes()));
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let is_whole = metrics.write(census, &mut |piece: String| {
        encoder.write_all(piece.as_bytes()).is_ok() && send(std::mem::take(encoder.get_mut()))
    });
    is_whole && encoder.finish().is_ok_and(send)
}

async fn listen(address: Option<IpAddr>, port: u16) -> io::Result<TcpListener> {
    if let Some(address) = address {
        return TcpListener::bind((address, port)).await;
    }
    // An IPv6 socket takes IPv4 connections too, but a kernel may have IPv6 turned off.
    match TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await {
        Err(error) if error.kind() != ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await
        }
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderValue;
    use flate2::read::GzDecoder;

    use super::*;

    #[test]
    fn only_a_reader_that_asks_for_gzip_gets_it() {
        assert!(!accepts_gzip(&HeaderMap::new()));
        for (value, expected) in
            [("gzip", true), ("zstd, GZIP;q=0.5", true), ("gzip; q=0", false), ("br", false)]
        {
            let headers = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static(value))]);
            assert_eq!(accepts_gzip(&headers), expected, "{value}");
        }
    }

    #[test]
    fn the_pieces_of_a_compressed_page_are_one_whole_stream() {
        let (metrics, mut bytes) = (Metrics::new(), Vec::<u8>::new());
        let line = "# A line that is long enough for there to be several pieces\n";
        metrics.also(move |page| {
            page.append(&line.repeat(2000));
            page.single(&crate::run::metrics::catalog::own::OBSERVED_COST, [], 1.0);
            page.append(line);
        });
        assert!(write_page(&metrics, None, true, &mut |piece: Vec<u8>| {
            bytes.extend(piece);
            true
        }));
        let page = io::read_to_string(GzDecoder::new(bytes.as_slice())).unwrap();
        assert_eq!(page.matches(line).count(), 2001);
        assert!(bytes.len() < page.len() / 10);
    }
}
