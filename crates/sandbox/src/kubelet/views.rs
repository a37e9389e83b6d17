//! Two watches for the whole cluster, dealt out as one view for each node.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::runtime::watcher::Event;
use tokio::sync::watch;

/// What the API server holds about one node.
#[derive(Clone, Default)]
pub struct View {
    pub node: Option<Arc<Node>>,
    /// By UID.
    pub pods: BTreeMap<String, Arc<Pod>>,
}

/// The watches are not ordered against each other or against a boot, so a view exists for any name that
/// a Node, a pod or a kubelet has mentioned.
#[derive(Default)]
pub struct Views {
    by_node: BTreeMap<String, watch::Sender<View>>,
    relisted_nodes: BTreeMap<String, Arc<Node>>,
    relisted_pods: BTreeMap<String, BTreeMap<String, Arc<Pod>>>,
}

impl Views {
    pub fn subscribe(&mut self, node_name: &str) -> watch::Receiver<View> {
        self.by_node.entry(node_name.to_owned()).or_default().subscribe()
    }

    pub fn handle_node(&mut self, event: Event<Node>) {
        match event {
            Event::Apply(node) => self.change(node.name_any(), |view| view.node = Some(Arc::new(node))),
            Event::Delete(node) => self.change(node.name_any(), |view| view.node = None),
            Event::Init => self.relisted_nodes.clear(),
            Event::InitApply(node) => {
                self.relisted_nodes.insert(node.name_any(), Arc::new(node));
            }
            Event::InitDone => {
                let nodes = std::mem::take(&mut self.relisted_nodes);
                self.replace(nodes, |view, node| view.node = node);
            }
        }
    }

    pub fn handle_pod(&mut self, event: Event<Pod>) {
        let node_name =
            |pod: &Pod| pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap_or_default();
        let uid = |pod: &Pod| pod.uid().unwrap_or_default();
        match event {
            Event::Apply(pod) => self.change(node_name(&pod), |view| {
                view.pods.insert(uid(&pod), Arc::new(pod));
            }),
            Event::Delete(pod) => self.change(node_name(&pod), |view| {
                view.pods.remove(&uid(&pod));
            }),
            Event::Init => self.relisted_pods.clear(),
            Event::InitApply(pod) => {
                self.relisted_pods.entry(node_name(&pod)).or_default().insert(uid(&pod), Arc::new(pod));
            }
            Event::InitDone => {
                let pods = std::mem::take(&mut self.relisted_pods);
                self.replace(pods, |view, pods| view.pods = pods.unwrap_or_default());
            }
        }
    }

    fn change(&mut self, node_name: String, edit: impl FnOnce(&mut View)) {
        let view = self.by_node.entry(node_name.clone()).or_default();
        view.send_modify(edit);
        if view.is_closed() && view.borrow().node.is_none() && view.borrow().pods.is_empty() {
            self.by_node.remove(&node_name);
        }
    }

    /// Applies a complete list, in which absence means deletion.
    fn replace<T>(&mut self, mut listed: BTreeMap<String, T>, set: impl Fn(&mut View, Option<T>)) {
        let unlisted = self.by_node.keys().filter(|name| !listed.contains_key(*name));
        let names: Vec<_> = unlisted.chain(listed.keys()).cloned().collect();
        for name in names {
            let value = listed.remove(&name);
            self.change(name, |view| set(view, value));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(uid: &str) -> Pod {
        serde_json::from_value(json!({"metadata": {"uid": uid}, "spec": {"nodeName": "n", "containers": []}}))
            .unwrap()
    }

    #[test]
    fn a_kubelet_sees_pods_bound_before_it_booted_and_loses_those_missing_from_a_relist() {
        let mut views = Views::default();
        views.handle_pod(Event::Apply(pod("early")));
        let view = views.subscribe("n");
        let uids = || view.borrow().pods.keys().cloned().collect::<Vec<_>>();

        views.handle_pod(Event::Init);
        views.handle_pod(Event::InitApply(pod("late")));
        assert_eq!(uids(), ["early"]);
        views.handle_pod(Event::InitDone);
        assert_eq!(uids(), ["late"]);
    }
}
