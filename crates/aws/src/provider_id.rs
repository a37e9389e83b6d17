//! How a Node or a NodeClaim names its instance.

use std::fmt;

/// `aws:///<zone>/<instance>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProviderId<'a> {
    pub zone: &'a str,
    pub instance: &'a str,
}

impl<'a> ProviderId<'a> {
    /// `None` for anything but an EC2 instance, such as a Fargate task. As for Karpenter, any scheme will do.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (zone, instance) = text.split_once(":///")?.1.split_once('/')?;
        instance.starts_with("i-").then_some(Self { zone, instance })
    }
}

impl fmt::Display for ProviderId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "aws:///{}/{}", self.zone, self.instance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_path_decides_whether_it_is_an_instance() {
        let id = Some(ProviderId { zone: "AZ", instance: "i-01" });
        assert_eq!(["aws:///AZ/i-01", "Provider:///AZ/i-01"].map(ProviderId::parse), [id; 2]);
        assert_eq!(["aws:///AZ/0f3/fargate-ip-1", "i-01", ""].map(ProviderId::parse), [None; 3]);
    }
}
