//! Which image each instance type boots.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use kerf_api::{Ami, AmiRequirement, Operator};
use kerf_engine::Images;
use kerf_model::{Requirement, label as core};

use crate::calls::Image;
use crate::capacity::kubernetes_architecture;
use crate::names::label;

/// The hardware that an image has drivers for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Variant {
    Standard,
    Nvidia,
    Neuron,
    /// Of this build. One image serves all hardware.
    Windows(&'static str),
    /// The user's own choice of image, trusted on every type of its architecture.
    Any,
}

pub(crate) fn is_deprecated(image: &Image, now: Timestamp) -> bool {
    image
        .deprecation_time
        .as_ref()
        .and_then(|time| time.parse::<Timestamp>().ok())
        .is_some_and(|time| time <= now)
}

/// The best image for each architecture and variant, in the order of `status.amis`.
pub(crate) fn choose(images: &[(Image, Variant)], now: Timestamp) -> Vec<Ami> {
    let created = |image: &Image| image.creation_date.parse::<Timestamp>().ok();
    let merit = |image: &Image| {
        (!is_deprecated(image, now), created(image), image.name.clone(), image.image_id.clone())
    };
    let mut best = BTreeMap::new();
    for (image, variant) in images {
        let Some(architecture) = kubernetes_architecture(&image.architecture) else { continue };
        let known: &mut &Image = best.entry((architecture, *variant)).or_insert(image);
        if merit(image) > merit(known) {
            *known = image;
        }
    }
    let mut best: Vec<_> = best.into_iter().collect();
    best.sort_by_key(|&(_, image)| (Reverse(created(image)), &image.image_id));
    let entry = |((architecture, variant), image): (_, &Image)| Ami {
        id: image.image_id.clone(),
        deprecated: is_deprecated(image, now),
        name: Some(image.name.clone()).filter(|name| !name.is_empty()),
        requirements: requirements(architecture, variant),
    };
    best.into_iter().map(entry).collect()
}

/// Shortest key first, as Karpenter writes them.
fn requirements(architecture: &str, variant: Variant) -> Vec<AmiRequirement> {
    let is = |key: &str, value: &str| AmiRequirement {
        key: key.into(),
        operator: Operator::In,
        values: vec![value.into()],
    };
    let device = |key: &str, operator| AmiRequirement { key: key.into(), operator, values: Vec::new() };
    let architecture = is(core::ARCH, architecture);
    match variant {
        Variant::Standard => vec![
            architecture,
            device(label::GPU_COUNT, Operator::DoesNotExist),
            device(label::ACCELERATOR_COUNT, Operator::DoesNotExist),
        ],
        Variant::Nvidia => vec![architecture, device(label::GPU_COUNT, Operator::Exists)],
        Variant::Neuron => vec![architecture, device(label::ACCELERATOR_COUNT, Operator::Exists)],
        Variant::Windows(build) => {
            vec![is(core::OS, "windows"), architecture, is(core::WINDOWS_BUILD, build)]
        }
        Variant::Any => vec![architecture],
    }
}

/// `status.amis`, ready for look-ups. An entry whose requirements make no sense suits no type.
pub(crate) fn images(amis: &[Ami]) -> Images {
    let parse = |given: &AmiRequirement| {
        let requirement = Requirement::new(given.operator.as_str().parse().ok()?, &given.values).ok()?;
        Some((given.key.clone(), requirement))
    };
    let entry = |ami: &Ami| {
        Some((ami.id.as_str().into(), ami.requirements.iter().map(parse).collect::<Option<_>>()?))
    };
    Images(amis.iter().filter_map(entry).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{NOW, info};
    use crate::type_labels::type_labels;

    fn image(id: &str, architecture: &str, year: u32) -> Image {
        Image {
            image_id: id.into(),
            name: id.into(),
            architecture: architecture.into(),
            creation_date: format!("{year}-01-01T00:00:00.000Z"),
            ..Default::default()
        }
    }

    #[test]
    fn the_newest_image_that_is_not_deprecated_wins() {
        let until =
            |year: u32, image| Image { deprecation_time: Some(format!("{year}-01-01T00:00:00Z")), ..image };
        let images = [
            image("old", "x86_64", 2020),
            image("a", "x86_64", 2021),
            until(2099, image("b", "x86_64", 2021)),
            until(2024, image("deprecated", "x86_64", 2023)),
            until(2024, image("only-arm", "arm64", 2022)),
            image("mac", "arm64_mac", 2024),
        ];
        let chosen = choose(&images.map(|image| (image, Variant::Any)), NOW);
        let chosen: Vec<_> = chosen.iter().map(|ami| (ami.id.as_str(), ami.deprecated)).collect();
        assert_eq!(chosen, [("only-arm", true), ("b", false)]);
    }

    #[test]
    fn a_type_boots_the_variant_with_its_drivers() {
        let variants =
            [("standard", Variant::Standard), ("nvidia", Variant::Nvidia), ("neuron", Variant::Neuron)];
        let choice =
            images(&choose(&variants.map(|(id, variant)| (image(id, "x86_64", 2024), variant)), NOW));
        let boots = |name| choice.for_type(&type_labels(&info(name), "us-east-1"));
        assert_eq!(
            ["m5.large", "g5.12xlarge", "inf2.xlarge", "m6g.xlarge"].map(boots),
            [Some("standard"), Some("nvidia"), Some("neuron"), None]
        );
    }
}
