//! Telling a cluster's region without asking AWS, which a mistyped region would prevent.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::live::json::Json;

#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    pub region: String,
    pub evidence: &'static str,
}

/// Goes by the form, since AWS keeps adding regions. It also keeps a Deployment's text out of host names.
pub fn is_well_formed(region: &str) -> bool {
    const POINTS: [&str; 9] =
        ["central", "north", "south", "east", "west", "northeast", "northwest", "southeast", "southwest"];
    let is_all = |word: &str, test: fn(&u8) -> bool| !word.is_empty() && word.as_bytes().iter().all(test);
    match Vec::from_iter(region.split('-')).as_slice() {
        [area @ .., point, number] if !area.is_empty() => {
            area.iter().all(|word| is_all(word, u8::is_ascii_lowercase))
                && POINTS.contains(point)
                && is_all(number, u8::is_ascii_digit)
        }
        _ => false,
    }
}

/// The host of an API server's address, if that is one of EKS's own.
pub fn eks_host(server: &str) -> Option<&str> {
    let host = server.split("://").last()?.split(['/', ':']).next()?;
    [".eks.amazonaws.com", ".eks.amazonaws.com.cn", ".api.aws"]
        .iter()
        .any(|end| host.ends_with(end))
        .then_some(host)
}

pub fn locate(server: &str, nodes: &[Value]) -> Option<Location> {
    if let Some(region) = eks_host(server).and_then(|host| host.split('.').find(|word| is_well_formed(word)))
    {
        return Some(Location { region: region.into(), evidence: "the API server's address" });
    }
    let on_aws = nodes.iter().filter(|node| node["spec"]["providerID"].text().starts_with("aws:"));
    let regions: BTreeSet<_> =
        on_aws.filter_map(|node| node.label("topology.kubernetes.io/region")).collect();
    let region = regions.first().filter(|region| regions.len() == 1 && is_well_formed(region))?;
    Some(Location { region: (*region).into(), evidence: "the Nodes' labels" })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_region_is_told_from_a_typo_a_zone_and_a_host() {
        for region in ["us-east-1", "ap-southeast-7", "us-gov-west-1", "eusc-de-east-1", "cn-northwest-1"] {
            assert!(is_well_formed(region), "{region}");
        }
        for text in ["", "us-esat-1", "us-east-1a", "US-EAST-1", "us-east1", "east-1", "a.example/us-east-1"]
        {
            assert!(!is_well_formed(text), "{text}");
        }
    }

    #[test]
    fn the_address_is_believed_and_then_nodes_that_agree() {
        let node = |id, region| json!({"spec": {"providerID": id}, "metadata": {"labels": {"topology.kubernetes.io/region": region}}});
        let region = |server, nodes: &[Value]| locate(server, nodes).map(|it| it.region);
        let nodes = [node("aws:///a/i-1", "us-west-2"), node("eks-hybrid:///b", "eu-west-1")];
        assert_eq!(region("https://AB12.gr7.eu-north-1.eks.amazonaws.com", &nodes).unwrap(), "eu-north-1");
        assert_eq!(region("https://proxy.eu-north-1.example:443", &nodes).unwrap(), "us-west-2");
        assert_eq!(region("https://10.0.0.1", &[nodes[0].clone(), node("aws:///c/i-2", "eu-west-1")]), None);
    }
}
