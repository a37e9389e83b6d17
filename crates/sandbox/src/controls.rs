//! The endpoints under `/_sandbox/`, for people and tests.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use jiff::Timestamp;
use kerf_fake_aws::Machine;
use serde_json::{Value, json};

use crate::faults::Faults;
use crate::server::Server;

pub fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route("/_sandbox/instances", get(instances))
        .route("/_sandbox/calls", get(calls))
        .route("/_sandbox/faults", get(faults).put(set_faults))
}

async fn instances(State(server): State<Arc<Server>>) -> Json<Vec<Value>> {
    let describe = |machine: &Machine| {
        json!({
            "id": machine.instance.instance_id,
            "type": machine.instance.instance_type,
            "zone": machine.instance.availability_zone,
            "capacityType": machine.capacity_type.as_str(),
            "state": machine.state.as_str(),
            "pricePerHour": machine.price.dollars_per_hour(),
            "tags": machine.instance.tags,
            "nodeName": machine.node_name.as_ref().ok(),
            "joinError": machine.node_name.as_ref().err().map(ToString::to_string),
        })
    };
    let mut account = server.account.lock();
    account.advance(Timestamp::now());
    Json(account.machines().iter().map(describe).collect())
}

async fn calls(State(server): State<Arc<Server>>) -> Json<BTreeMap<String, u64>> {
    Json(server.controls().calls.clone())
}

async fn faults(State(server): State<Arc<Server>>) -> Json<Faults> {
    let controls = server.controls();
    let mut faults = controls.faults.clone();
    faults.held = controls.held.len();
    Json(faults)
}

/// Takes the body whatever its content type, so that a plain `curl -d` works.
async fn set_faults(
    State(server): State<Arc<Server>>,
    body: Bytes,
) -> Result<Json<Faults>, (StatusCode, String)> {
    let (new, shortages) =
        Faults::parse(&body).map_err(|problem| (StatusCode::BAD_REQUEST, problem + "\n"))?;
    server.account.lock().set_shortages(shortages);
    {
        let mut controls = server.controls();
        controls.faults = new;
        controls.held.clear();
    }
    Ok(faults(State(server)).await)
}
