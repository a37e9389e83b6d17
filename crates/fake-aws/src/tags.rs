//! EC2's rules for tags.

use std::sync::Arc;

use jiff::Timestamp;
use kerf_aws::calls::{AwsResult, CreateTags, TagSpecification, Tags};

use crate::Account;
use crate::account::refusal;
use crate::instances::instance_not_found;
use crate::launch_templates::template_id_not_found;
use crate::network::{group_not_found, subnet_not_found};

const MAX_TAGS: usize = 50;
const RESERVED_PREFIX: &str = "aws:";

impl Account {
    /// Tags all of the resources, or none.
    pub fn create_tags(&mut self, request: &CreateTags, now: Timestamp) -> AwsResult<()> {
        self.advance(now);
        if request.resources.is_empty() || request.tags.is_empty() {
            return Err(refusal("MissingParameter", "The request must contain resources and tags"));
        }
        validate(&request.tags)?;
        for id in &request.resources {
            let mut tags = self.tags_of(id, now)?.clone();
            tags.extend(request.tags.clone());
            check_count(&tags)?;
        }
        for id in &request.resources {
            self.tags_of(id, now)?.extend(request.tags.clone());
            if let Some(index) = self.machines.index(id) {
                self.machines.note_tags(index);
            }
        }
        Ok(())
    }

    fn tags_of(&mut self, id: &str, now: Timestamp) -> AwsResult<&mut Tags> {
        match id.split_once('-').map(|(kind, _)| kind) {
            Some("i") => {
                let index = self.machines.visible_index(id, now).ok_or_else(|| instance_not_found(&[id]))?;
                Ok(&mut self.machines.all[index].instance.tags)
            }
            Some("subnet") => {
                let network = self.subnets.iter_mut().find(|network| network.subnet.subnet_id == id);
                network.map(|network| &mut network.subnet.tags).ok_or_else(|| subnet_not_found(id))
            }
            Some("sg") => {
                let group = self.security_groups.iter_mut().find(|group| group.group_id == id);
                group.map(|group| &mut group.tags).ok_or_else(|| group_not_found(id))
            }
            Some("ami") => self
                .images
                .get_mut(id)
                .map(|image| &mut image.tags)
                .ok_or_else(|| crate::images::image_not_found(id)),
            Some("lt") => {
                let template = self.templates.values_mut().find(|t| t.summary.launch_template_id == id);
                template
                    .map(|template| &mut Arc::make_mut(template).summary.tags)
                    .ok_or_else(|| template_id_not_found(id))
            }
            _ => Err(refusal("InvalidID", format!("The ID '{id}' is not valid"))),
        }
    }
}

/// Checks the tags that a call would put on what it creates, which must be of the `allowed` types.
pub fn validate_specifications(specifications: &[TagSpecification], allowed: &[&str]) -> AwsResult<()> {
    for (index, TagSpecification { resource_type, tags }) in specifications.iter().enumerate() {
        let problem = if !allowed.contains(&resource_type.as_str()) {
            format!("'{resource_type}' is not a valid taggable resource type for this operation.")
        } else if specifications[..index].iter().any(|earlier| earlier.resource_type == *resource_type) {
            "The same resource type may not be specified more than once in tag specifications".into()
        } else if tags.is_empty() {
            "Tag specification must have at least one tag".into()
        } else {
            validate(tags)?;
            continue;
        };
        return Err(refusal("InvalidParameterValue", problem));
    }
    Ok(())
}

pub fn specified(specifications: &[TagSpecification], resource_type: &str) -> Tags {
    let found = specifications.iter().find(|specification| specification.resource_type == resource_type);
    found.map(|specification| specification.tags.clone()).unwrap_or_default()
}

fn validate(tags: &Tags) -> AwsResult<()> {
    for (key, value) in tags {
        let problem = if key.to_ascii_lowercase().starts_with(RESERVED_PREFIX) {
            "Tag keys starting with 'aws:' are reserved for internal use"
        } else if !(1..=128).contains(&key.chars().count()) {
            "Tag keys must have 1 to 128 characters"
        } else if value.chars().count() > 256 {
            "Tag value exceeds the maximum length of 256 characters"
        } else {
            continue;
        };
        return Err(refusal("InvalidParameterValue", problem));
    }
    check_count(tags)
}

fn check_count(tags: &Tags) -> AwsResult<()> {
    if tags.keys().filter(|key| !key.starts_with(RESERVED_PREFIX)).count() > MAX_TAGS {
        return Err(refusal("TagLimitExceeded", format!("A resource can have at most {MAX_TAGS} tags.")));
    }
    Ok(())
}
