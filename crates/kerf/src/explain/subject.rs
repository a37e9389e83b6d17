//! From the words on the command line to one object.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use kerf_api::Kind;
use kerf_engine::{Inspection, Moment};
use kerf_model::nearest;
use kerf_sim::text::printable;

use super::Explanation;

/// Each kind with its names, of which the first is the one to print.
const KINDS: [(Kind, &[&str]); 4] = [
    (Kind::Pod, &["pod", "pods", "po"]),
    (Kind::Node, &["node", "nodes", "no"]),
    (Kind::NodeClaim, &["nodeclaim", "nodeclaims", "claim"]),
    (Kind::NodePool, &["nodepool", "nodepools", "pool"]),
];
const MOST_LISTED: usize = 5;

/// An object that was asked for.
pub struct Query {
    kind: Option<Kind>,
    namespace: Option<String>,
    name: String,
}

/// An object that is there. A pod's name is `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    pub kind: Kind,
    pub name: String,
}

impl Query {
    pub fn parse(first: &str, second: Option<&str>, namespace: Option<String>) -> Result<Self> {
        let words: Vec<_> = first.split('/').chain(second.into_iter().flat_map(|it| it.split('/'))).collect();
        let (kind, namespace, name) = match words[..] {
            [name] => (None, namespace, name),
            // As `kerf plan` and `kerf top` name a pod.
            [space, name] if second.is_none() && kind_named(space).is_none() => {
                (None, Some(space.into()), name)
            }
            [kind, name] => (Some(kind), namespace, name),
            [kind, space, name] if kind_named(kind).is_none_or(|kind| kind == Kind::Pod) => {
                (Some(kind), Some(space.into()), name)
            }
            _ => bail!("{:?} is not KIND/NAME, or pod/NAMESPACE/NAME", words.join("/")),
        };
        ensure!(!name.is_empty(), "{first:?} has no name");
        let known =
            |word| kind_named(word).with_context(|| format!("cannot explain a {word:?}; {}", choices()));
        let is_pod = kind.is_none() && words.len() == 2;
        let kind = kind.map(known).transpose()?.or(is_pod.then_some(Kind::Pod));
        Ok(Self { kind, namespace, name: name.into() })
    }

    /// A pod is looked for in every namespace, and a node by the first part of its name too.
    pub fn find(&self, moment: &Moment) -> Result<Subject> {
        let kinds =
            KINDS.iter().map(|&(kind, _)| kind).filter(|&kind| self.kind.is_none_or(|own| own == kind));
        let all: Vec<_> =
            kinds.flat_map(|kind| moment.names(kind).map(move |name| Subject { kind, name })).collect();
        let in_reach = || {
            all.iter().filter(|it| it.namespace().zip(self.namespace.as_deref()).is_none_or(|(a, b)| a == b))
        };
        let mut found: Vec<_> = in_reach().filter(|it| it.own_name() == self.name).collect();
        if found.is_empty() {
            let is_host =
                |it: &&Subject| it.kind == Kind::Node && it.name.split('.').next() == Some(&self.name);
            found.extend(in_reach().filter(is_host));
        }
        match found[..] {
            [only] => Ok(only.clone()),
            [node, claim] if (node.kind, claim.kind) == (Kind::Node, Kind::NodeClaim) => Ok(node.clone()),
            [] => bail!("{}", printable(&self.complaint(&all))),
            _ => bail!("{}", printable(&format!("{} could be {}", self.name, list(&found)))),
        }
    }

    fn complaint(&self, all: &[Subject]) -> String {
        let kind = self.kind.map_or("pod, node, nodeclaim or nodepool", word_for);
        let space = self.namespace.as_ref().filter(|_| self.kind == Some(Kind::Pod));
        let place = space.map(|space| format!(" in namespace {space}")).unwrap_or_default();
        let meant = nearest(&self.name, all.iter().map(Subject::own_name));
        let mut near: Vec<_> = all.iter().filter(|it| it.own_name().starts_with(&self.name)).collect();
        if near.is_empty() {
            near.extend(all.iter().filter(|it| Some(it.own_name()) == meant));
        }
        let hint = match space {
            _ if !near.is_empty() => format!("; did you mean {}?", list(&near)),
            // The word before the slash may have been meant for a kind.
            Some(space) if all.iter().all(|it| it.namespace() != Some(space)) => format!("; {}", choices()),
            _ => String::new(),
        };
        format!("there is no {kind} named {}{place}{hint}", self.name)
    }
}

impl Subject {
    fn namespace(&self) -> Option<&str> {
        Some(self.name.split_once('/').filter(|_| self.kind == Kind::Pod)?.0)
    }

    fn own_name(&self) -> &str {
        self.namespace().map_or(&self.name, |namespace| &self.name[namespace.len() + 1..])
    }

    pub fn explain(&self, inspection: &Inspection) -> Result<Explanation> {
        let node = |it| Explanation::Node(Box::new(it));
        let explanation = match self.kind {
            Kind::Pod => (inspection.explain_pod(self.namespace().unwrap_or_default(), self.own_name()))
                .map(|it| Explanation::Pod(Box::new(it))),
            Kind::Node => inspection.explain_node(&self.name).map(node),
            Kind::NodeClaim => inspection.explain_claim(&self.name).map(node),
            _ => inspection.explain_pool(&self.name).map(|it| Explanation::NodePool(Box::new(it))),
        };
        explanation.with_context(|| {
            format!(
                "{} is another controller's: its nodeClassRef is no EC2NodeClass",
                printable(&self.to_string())
            )
        })
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", word_for(self.kind), self.name)
    }
}

/// With or without its API group, as `kubectl get -o name` prints it.
fn kind_named(word: &str) -> Option<Kind> {
    let word = word.split('.').next()?.to_lowercase();
    KINDS.iter().find(|(_, names)| names.contains(&&*word)).map(|&(kind, _)| kind)
}

fn word_for(kind: Kind) -> &'static str {
    KINDS.iter().find(|(known, _)| *known == kind).map_or("object", |(_, names)| names[0])
}

fn choices() -> String {
    format!("the kinds are {}", KINDS.map(|(_, names)| names[0]).join(", "))
}

fn list(subjects: &[&Subject]) -> String {
    let mut names: Vec<_> = subjects.iter().take(MOST_LISTED).map(ToString::to_string).collect();
    names.extend(
        (subjects.len() > MOST_LISTED).then(|| format!("one of {} more", subjects.len() - MOST_LISTED)),
    );
    names.join(" or ")
}
