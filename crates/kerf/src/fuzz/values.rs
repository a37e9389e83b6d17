//! The small languages within fields and flags.

use kerf_api::{Duration, Kind, Object};
use kerf_model::Quantity;
use serde_json::{Value, json};

use super::{NOW, Verdict, fuzz, said};
use crate::top::selector;

#[test]
fn quantities() {
    fuzz("quantities", 1000, &["100m", "128Mi", "1.5Gi", "1e3", "+0.25", "1000"], |bytes| {
        let quantity = String::from_utf8_lossy(bytes).parse::<Quantity>().map_err(said)?;
        std::hint::black_box((quantity.units(), quantity.millis(), quantity.to_string()));
        Ok(())
    });
}

#[test]
fn durations() {
    fuzz("durations", 1000, &["720h", "10s", "1h30m", "57m50s", "1.5h", "500ms"], |bytes| {
        let duration = String::from_utf8_lossy(bytes).parse::<Duration>().map_err(said)?;
        assert_eq!(duration.canonical().as_str().parse::<Duration>().unwrap().get(), duration.get());
        Ok(())
    });
}

#[test]
fn selectors() {
    let examples = ["karpenter.sh/nodepool=default", "other!=web,!other", "pool in (db, web),cpus>2,cpus<8"];
    let labels = kerf_model::label::from_pairs([("pool", "web"), ("cpus", "4")]);
    fuzz("selectors", 1000, &examples, |bytes| {
        std::hint::black_box(selector::parse(&String::from_utf8_lossy(bytes))?.matches(&labels));
        Ok(())
    });
}

#[test]
fn schedules() {
    fuzz("schedules", 200, &["0 11 * * *", "0 9 * * mon-fri", "*/15 0-6 1,15 * *", "@daily"], |bytes| {
        read_budget(json!({"nodes": "0", "schedule": String::from_utf8_lossy(bytes), "duration": "2h"}))
    });
}

#[test]
fn budgets() {
    let examples = [
        r#"{"nodes": "0", "schedule": "0 7 * * mon-fri", "duration": "8h", "reasons": ["Underutilized"]}"#,
        r#"{"nodes": "10%"}"#,
    ];
    fuzz("budgets", 200, &examples, |bytes| read_budget(serde_json::from_slice(bytes).map_err(said)?));
}

/// Without admission, which a cluster with older CRDs may not have given it.
fn read_budget(budget: Value) -> Verdict {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let spec = json!({
        "template": {"spec": {"nodeClassRef": class, "requirements": []}},
        "disruption": {"consolidateAfter": "0s", "budgets": [budget]},
    });
    let pool = json!({"metadata": {"name": "default"}, "spec": spec});
    let Object::NodePool(pool) = Object::from_value(Kind::NodePool, &pool).map_err(said)? else {
        unreachable!("a NodePool decodes as one")
    };
    kerf_engine::shut_budget(&pool, NOW).filter(|why| why.contains("cannot be read")).map_or(Ok(()), Err)
}
