//! The admission rules of EC2NodeClasses.

use schemars::Schema;

use super::{edit, list, patterns, rule, set};
use crate::AmiFamily;
use crate::names::{RESERVED_TAG_PREFIX, RESERVED_TAGS};

/// CEL for "`subject` has at least one of `fields`".
fn has_any(subject: &str, fields: &[&str]) -> String {
    let tests: Vec<_> = fields.iter().map(|field| format!("has({subject}.{field})")).collect();
    format!("({})", tests.join(" || "))
}

/// "a, b or c".
fn either(words: &[&str]) -> String {
    match words {
        [first @ .., last] if !first.is_empty() => format!("{} or {last}", first.join(", ")),
        _ => words.concat(),
    }
}

fn needs_any(schema: &mut Schema, fields: &[&str]) {
    rule(schema, has_any("self", fields), format!("needs {}", either(fields)));
}

fn needs_exactly_one(schema: &mut Schema, first: &str, second: &str) {
    let message = format!("needs either {first} or {second}, and not both");
    rule(schema, format!("has(self.{first}) != has(self.{second})"), message);
}

fn each_term_needs_any(schema: &mut Schema, fields: &[&str]) {
    let message = format!("each term needs {}", either(fields));
    rule(schema, format!("self.all(term, {})", has_any("term", fields)), message);
}

/// `quantifier` is `all` to hold every term to this, or `exists` to be content with one. Karpenter
/// is that lenient for all but AMIs, and stricter rules would refuse objects that it stores. With
/// `exists`, an empty list fails too.
fn stands_alone(schema: &mut Schema, quantifier: &str, field: &str, others: &[&str]) {
    let mut message = format!("a term with {field} cannot also have {}", either(others));
    if quantifier == "exists" {
        message.insert_str(0, "needs at least one term, and ");
    }
    let test = format!("!has(term.{field}) || !{}", has_any("term", others));
    rule(schema, format!("self.{quantifier}(term, {test})"), message);
}

pub fn spec(schema: &mut Schema) {
    needs_exactly_one(schema, "role", "instanceProfile");
    rule(
        schema,
        "has(self.amiFamily) || self.amiSelectorTerms.exists(term, has(term.alias))",
        "needs amiFamily unless amiSelectorTerms has an alias",
    );
    for (family, alias) in AmiFamily::ALL.iter().filter_map(|family| Some((family, family.alias_name()?))) {
        rule(
            schema,
            format!(
                "!has(self.amiFamily) || self.amiFamily in ['{family}', 'Custom'] || \
                 self.amiSelectorTerms.all(term, !has(term.alias) || !term.alias.startsWith('{alias}@'))"
            ),
            format!("with an alias for {alias}, amiFamily can only be {family} or Custom"),
        );
    }
}

pub fn subnet_terms(schema: &mut Schema) {
    each_term_needs_any(schema, &["tags", "id"]);
    stands_alone(schema, "exists", "id", &["tags"]);
}

pub fn security_group_terms(schema: &mut Schema) {
    each_term_needs_any(schema, &["tags", "id", "name"]);
    stands_alone(schema, "exists", "id", &["tags", "name"]);
    stands_alone(schema, "exists", "name", &["tags", "id"]);
}

pub fn reservation_terms(schema: &mut Schema) {
    each_term_needs_any(schema, &["tags", "id", "instanceMatchCriteria"]);
    stands_alone(schema, "exists", "id", &["tags", "ownerID", "instanceMatchCriteria"]);
}

pub fn ami_terms(schema: &mut Schema) {
    each_term_needs_any(schema, &["alias", "tags", "id", "name", "ssmParameter"]);
    stands_alone(schema, "all", "id", &["alias", "tags", "name", "owner"]);
    stands_alone(schema, "all", "alias", &["id", "tags", "name", "owner"]);
    rule(schema, "size(self) == 1 || self.all(term, !has(term.alias))", "an alias must be the only term");
}

pub fn alias(schema: &mut Schema) {
    let names: Vec<_> = AmiFamily::ALL.iter().filter_map(|family| family.alias_name()).collect();
    rule(
        schema,
        format!("self.matches('^({})@.+$')", names.join("|")),
        format!("must be family@version, where the family is {}", either(&names)),
    );
    rule(
        schema,
        "!self.startsWith('windows') || self.matches('^[^@]+@latest(@|$)')",
        "the version of a Windows alias can only be latest",
    );
}

pub fn selector_tags(schema: &mut Schema) {
    set(schema, "maxProperties", 20);
    rule(
        schema,
        "!self.exists(key, key == '' || self[key] == '')",
        "a tag's key and value must not be empty",
    );
}

pub fn placement_group(schema: &mut Schema) {
    needs_exactly_one(schema, "name", "id");
}

pub fn tags(schema: &mut Schema) {
    rule(schema, "!('' in self)", "a tag's key must not be empty");
    for key in RESERVED_TAGS {
        rule(schema, format!("!('{key}' in self)"), format!("the tag {key} is set by the controller"));
    }
    rule(
        schema,
        format!("!self.exists(key, key.startsWith('{RESERVED_TAG_PREFIX}'))"),
        format!("tags that begin with {RESERVED_TAG_PREFIX} are set by the controller"),
    );
}

pub fn kubelet(schema: &mut Schema) {
    let (low, high) = ("imageGCLowThresholdPercent", "imageGCHighThresholdPercent");
    rule(
        schema,
        format!("!has(self.{low}) || !has(self.{high}) || self.{low} < self.{high}"),
        format!("{low} must be below {high}"),
    );
    let (thresholds, periods) = ("evictionSoft", "evictionSoftGracePeriod");
    for (one, other) in [(thresholds, periods), (periods, thresholds)] {
        rule(
            schema,
            format!(
                "!has(self.{one}) || self.{one}.all(signal, has(self.{other}) && signal in self.{other})"
            ),
            format!("each signal in {one} must also be in {other}"),
        );
    }
}

fn only_keys(schema: &mut Schema, keys: &[&str]) {
    rule(
        schema,
        format!("self.all(key, key in {})", list(keys)),
        format!("each key must be {}", either(keys)),
    );
}

pub fn reserved(schema: &mut Schema) {
    edit(schema, "/additionalProperties", |amount| set(amount, "pattern", patterns::QUANTITY));
    only_keys(schema, &["cpu", "memory", "ephemeral-storage", "pid"]);
    rule(schema, "!self.exists(key, self[key].startsWith('-'))", "an amount must not be negative");
}

pub fn eviction_signals(schema: &mut Schema) {
    let signals = [
        "memory.available",
        "nodefs.available",
        "nodefs.inodesFree",
        "imagefs.available",
        "imagefs.inodesFree",
        "pid.available",
    ];
    only_keys(schema, &signals);
}

pub fn eviction_thresholds(schema: &mut Schema) {
    edit(schema, "/additionalProperties", |amount| set(amount, "pattern", patterns::QUANTITY_OR_PERCENT));
    eviction_signals(schema);
}

pub fn block_device_mappings(schema: &mut Schema) {
    rule(
        schema,
        "size(self.filter(disk, has(disk.rootVolume) && disk.rootVolume)) < 2",
        "only one disk can be the root volume",
    );
}

pub fn block_device(schema: &mut Schema) {
    needs_any(schema, &["volumeSize", "snapshotID"]);
    rule(
        schema,
        "has(self.snapshotID) && size(self.snapshotID) > 0 || !has(self.volumeInitializationRate)",
        "volumeInitializationRate needs snapshotID",
    );
}

pub fn network_interfaces(schema: &mut Schema) {
    let same_card = "a.networkCardIndex == b.networkCardIndex";
    rule(
        schema,
        "size(self) == 0 || \
         self.exists(a, a.networkCardIndex == 0 && a.deviceIndex == 0 && a.interfaceType == 'interface')",
        "device 0 of card 0 must be listed, with the type interface",
    );
    rule(
        schema,
        format!("self.all(a, self.exists_one(b, {same_card} && a.deviceIndex == b.deviceIndex))"),
        "two interfaces cannot be the same device of the same card",
    );
    rule(
        schema,
        format!(
            "self.all(a, a.interfaceType != 'efa-only' || \
             self.exists_one(b, {same_card} && b.interfaceType == 'efa-only'))"
        ),
        "a card can have only one efa-only interface",
    );
}

pub fn connection_tracking(schema: &mut Schema) {
    needs_any(schema, &["tcpEstablishedTimeout", "udpStreamTimeout", "udpTimeout"]);
}
