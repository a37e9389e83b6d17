//! An installed kerf or Karpenter, as its Deployment shows it.

use std::collections::BTreeMap;
use std::fmt;

use kerf_api::go_boolean;
use kerf_engine::KubeError;
use kerf_kube::{DEFAULT_LEASE, Query, Reader, flag_value};
use serde_json::Value;

use super::json::Json;

#[derive(Clone, Debug)]
pub struct Deployment {
    pub namespace: String,
    pub name: String,
    pub is_kerf: bool,
    pub object: Value,
    pub container: Value,
    /// The data of those of [`Self::config_maps`] that could be read. One that does not exist has none.
    pub config: BTreeMap<String, Value>,
}

impl Deployment {
    /// All that the cluster has, with their ConfigMaps. Those in `namespace` come first, then those that act,
    /// then kerf's.
    pub async fn find(reader: &Reader, namespace: Option<&str>) -> Result<Vec<Self>, KubeError> {
        let query = Query::new("apps/v1", "deployments");
        let mut found = match reader.list_cut(query, Self::recognise).await {
            Ok(found) => found,
            // Finding none in one namespace does not show that there is none.
            Err(error) => {
                let near =
                    reader.list_cut(query.within(namespace.unwrap_or("kube-system")), Self::recognise).await;
                near.ok().filter(|found| !found.is_empty()).ok_or(error)?
            }
        };
        for deployment in &mut found {
            for name in deployment.config_maps() {
                let map =
                    reader.get(Query::new("v1", "configmaps").within(&deployment.namespace), &name).await;
                if let Ok(map) = map {
                    deployment.config.insert(name, map.map(|mut map| map["data"].take()).unwrap_or_default());
                }
            }
        }
        found.sort_by_key(|it| {
            (namespace.is_some_and(|wanted| wanted != it.namespace), !it.acts(), !it.is_kerf)
        });
        Ok(found)
    }

    /// Names and labels are the user's to choose, so this goes by the container: Karpenter's chart sets
    /// `KARPENTER_SERVICE`, kerf's names the program, and a Deployment from neither is known by its image.
    pub fn recognise(object: Value) -> Option<Self> {
        let repository = |container: &Value| {
            let reference = container["image"].text().split('@').next().unwrap_or_default();
            reference
                .rsplit_once(':')
                .filter(|(_, tag)| !tag.contains('/'))
                .map_or(reference, |it| it.0)
                .to_owned()
        };
        let has_kerfs_image = |container: &Value| repository(container).rsplit('/').next() == Some("kerf");
        let is_controller = |container: &&Value| {
            container["env"].items().iter().any(|variable| variable["name"] == "KARPENTER_SERVICE")
                || repository(container).ends_with("karpenter/controller")
                || (has_kerfs_image(container)
                    || container["command"][0].text().rsplit('/').next() == Some("kerf"))
                    && words(container).any(|word| word == "run")
        };
        let container =
            object["spec"]["template"]["spec"]["containers"].items().iter().find(is_controller)?.clone();
        Some(Self {
            namespace: object["metadata"]["namespace"].text().into(),
            name: object.name().into(),
            is_kerf: has_kerfs_image(&container)
                || object.label("helm.sh/chart").is_some_and(|chart| chart.starts_with("kerf-"))
                || words(&container).any(|word| word == "run"),
            object,
            container,
            config: BTreeMap::new(),
        })
    }

    /// The ConfigMaps that its variables come from.
    fn config_maps(&self) -> Vec<String> {
        let single =
            self.container["env"].items().iter().map(|it| &it["valueFrom"]["configMapKeyRef"]["name"]);
        let whole = self.container["envFrom"].items().iter().map(|it| &it["configMapRef"]["name"]);
        single.chain(whole).filter_map(|name| Some(name.as_str()?.into())).collect()
    }

    /// A variable's value, or that of its flag. Secrets are never read, and an error says what hides the value.
    pub fn setting(&self, variable: &str) -> Result<Option<&str>, String> {
        match flag_value(words(&self.container), variable) {
            Some(value) => self.expand(value),
            None => self.variable(variable),
        }
    }

    /// The flag among its arguments that makes setting this variable useless.
    pub fn overriding_flag(&self, variable: &str) -> Option<String> {
        let value = flag_value(words(&self.container), variable)?;
        (value != format!("$({variable})"))
            .then(|| format!("--{}", variable.to_lowercase().replace('_', "-")))
    }

    /// The kubelet fills in `$(NAME)`. Only a value that is nothing else is followed here.
    fn expand<'a>(&'a self, value: &'a str) -> Result<Option<&'a str>, String> {
        let name = value.strip_prefix("$(").and_then(|rest| rest.strip_suffix(')'));
        name.map_or(Ok(Some(value)), |name| self.variable(name))
    }

    fn variable(&self, name: &str) -> Result<Option<&str>, String> {
        let hidden = |source: &str| format!("Deployment {self} may take {name} from {source}");
        let data = |map: &Value| {
            self.config.get(map["name"].text()).ok_or_else(|| hidden("a ConfigMap that cannot be read"))
        };
        if let Some(entry) = self.container["env"].items().iter().rfind(|entry| entry["name"] == name) {
            let (from, value) = (&entry["valueFrom"], entry["value"].text());
            return match &from["configMapKeyRef"] {
                _ if value.contains("$(") => Err(hidden("other variables")),
                _ if from.is_null() => Ok(Some(value)),
                _ if from["fieldRef"]["fieldPath"] == "metadata.namespace" => Ok(Some(&self.namespace)),
                Value::Null => Err(hidden("a Secret or its pod")),
                map => Ok(data(map)?[map["key"].text()].as_str()),
            };
        }
        for source in self.container["envFrom"].items().iter().rev() {
            let Some(key) = name.strip_prefix(source["prefix"].text()) else { continue };
            if source["configMapRef"].is_null() {
                return Err(hidden("a Secret"));
            }
            if let Some(value) = data(&source["configMapRef"])?[key].as_str() {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    fn is_on(&self, variable: &str) -> bool {
        self.setting(variable).unwrap_or_default().and_then(go_boolean).unwrap_or(false)
    }

    pub fn pod(&self) -> &Value {
        &self.object["spec"]["template"]["spec"]
    }

    pub fn service_account(&self) -> &str {
        self.pod()["serviceAccountName"].as_str().unwrap_or("default")
    }

    pub fn replicas(&self) -> u64 {
        self.object["spec"]["replicas"].as_u64().unwrap_or(1)
    }

    /// Whether it launches and removes nodes when it leads.
    pub fn acts(&self) -> bool {
        self.replicas() > 0 && !self.is_on("OBSERVE")
    }

    /// The namespace and name of its Lease, unless it acts without one.
    pub fn lease(&self) -> Option<(&str, &str)> {
        let given = |variable| self.setting(variable).unwrap_or_default().filter(|value| !value.is_empty());
        let namespace = given("LEADER_ELECTION_NAMESPACE").unwrap_or(&self.namespace);
        let name = given("LEADER_ELECTION_NAME").unwrap_or(DEFAULT_LEASE);
        (!self.is_on("DISABLE_LEADER_ELECTION")).then_some((namespace, name))
    }

    /// What may hide a setting for which [`Self::acts`] or [`Self::lease`] takes the default.
    pub fn doubt_about_lease(&self) -> Option<String> {
        ["OBSERVE", "DISABLE_LEADER_ELECTION", "LEADER_ELECTION_NAME", "LEADER_ELECTION_NAMESPACE"]
            .into_iter()
            .find_map(|variable| self.setting(variable).err())
    }

    /// The label selector of its pods.
    pub fn selector(&self) -> String {
        let labels = self.object["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        Vec::from_iter(labels.map(|(key, value)| format!("{key}={}", value.text()))).join(",")
    }

    pub fn product(&self) -> &'static str {
        if self.is_kerf { "kerf" } else { "Karpenter" }
    }

    /// As kubectl takes it.
    pub fn reference(&self) -> String {
        format!("deployment/{}", self.name)
    }
}

fn words(container: &Value) -> impl Iterator<Item = &str> {
    container["command"].items().iter().chain(container["args"].items()).map(Json::text)
}

impl fmt::Display for Deployment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of(container: Value) -> Option<Deployment> {
        let metadata = json!({"namespace": "ops", "name": "scaler"});
        Deployment::recognise(
            json!({"metadata": metadata, "spec": {"template": {"spec": {"containers": [container]}}}}),
        )
    }

    #[test]
    fn a_controller_is_known_under_any_name() {
        let kind = |container| of(container).map(|it| it.product());
        assert_eq!(
            kind(json!({"image": "host:5000/karpenter/controller:1.14.1@sha256:0"})),
            Some("Karpenter")
        );
        assert_eq!(kind(json!({"image": "copy", "env": [{"name": "KARPENTER_SERVICE"}]})), Some("Karpenter"));
        assert_eq!(kind(json!({"image": "host:5000/kerf", "args": ["run"]})), Some("kerf"));
        assert_eq!(kind(json!({"image": "kerf:1", "args": ["sandbox"]})), None);
        assert_eq!(kind(json!({"image": "web", "args": ["run"]})), None);
    }

    #[test]
    fn a_setting_is_what_the_process_would_see() {
        let mut deployment = of(json!({
            "image": "kerf",
            "args": ["run", "--cluster-name", "flag", "--observe", "--cluster-name-x=no", "--log-level=$(LEVEL)"],
            "envFrom": [{"secretRef": {"name": "keys"}, "prefix": "AWS_"}, {"configMapRef": {"name": "all"}}],
            "env": [
                {"name": "CLUSTER_NAME", "value": "variable"},
                {"name": "LEVEL", "value": "first"},
                {"name": "LEVEL", "valueFrom": {"configMapKeyRef": {"name": "all", "key": "level"}}},
                {"name": "CLUSTER_ENDPOINT", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "url"}}},
            ],
        }))
        .unwrap();
        assert!(deployment.setting("INTERRUPTION_QUEUE").is_err());
        deployment.config.insert("all".into(), json!({"INTERRUPTION_QUEUE": "queue", "level": "debug"}));
        let values = ["CLUSTER_NAME", "LOG_LEVEL", "INTERRUPTION_QUEUE", "ISOLATED_VPC"];
        assert_eq!(
            values.map(|name| deployment.setting(name).unwrap()),
            [Some("flag"), Some("debug"), Some("queue"), None]
        );
        assert!(deployment.setting("CLUSTER_ENDPOINT").is_err() && deployment.setting("AWS_REGION").is_err());
        assert!(!deployment.acts());
    }
}
