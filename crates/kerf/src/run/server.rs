//! The health and metrics ports.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use prometheus_client::encoding::prometheus_text;
use tokio::net::TcpListener;

use super::metrics::Metrics;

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
    let scrape = move || async move {
        let text = metrics.encode().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        Ok::<_, StatusCode>(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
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
