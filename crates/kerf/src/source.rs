//! The cluster that a read-only command looks at: manifests, a snapshot, or a live one.

use anyhow::Result;
use jiff::Timestamp;
use kerf_engine::Settings;
use kerf_sim::Still;

use crate::io::input::Input;
#[cfg(feature = "aws")]
use crate::live;

#[derive(clap::Args)]
#[cfg_attr(feature = "aws", command(mut_group("cluster", |it| it.conflicts_with("files"))))]
pub struct Source {
    #[command(flatten)]
    input: Input,
    /// For a command that keeps watching: see [`live::Cluster::connect`].
    #[cfg(feature = "aws")]
    #[command(flatten)]
    pub cluster: live::Cluster,
}

/// One moment of a cluster, with all that a decision about it needs.
pub struct Reading {
    pub still: Still,
    /// The controller's, where they are known, and before the command's own flags are applied.
    pub settings: Settings,
    pub now: Timestamp,
}

impl Source {
    pub fn is_live(&self) -> bool {
        self.input.files.is_empty()
    }

    /// For a command to which `-n` says where to look, even in a cluster that is read whole.
    pub fn take_namespace(&mut self) -> Option<String> {
        if self.is_live() { self.input.namespace.take() } else { self.input.namespace.clone() }
    }

    /// Whether every flag suits a command that keeps watching.
    #[cfg(feature = "aws")]
    pub fn can_be_followed(&self) -> bool {
        let Input { catalog, namespace, now, .. } = &self.input;
        self.is_live() && catalog.is_none() && namespace.is_none() && now.is_none()
    }

    /// Blocks, on a runtime of its own.
    pub fn read(&self) -> Result<Reading> {
        #[expect(clippy::disallowed_methods, reason = "the time enters here, and is passed on")]
        let clock = Timestamp::now();
        if self.is_live() {
            return self.read_live(self.input.now.unwrap_or(clock));
        }
        let (manifests, options) = self.input.read()?;
        let now =
            options.now.or(options.snapshot.as_ref().map(|snapshot| snapshot.taken_at)).unwrap_or(clock);
        let mut settings = options.settings();
        // Without a controller to ask, an overlay or a buffer among the manifests is meant to count.
        if options.snapshot.is_none() {
            (settings.gates.node_overlay, settings.gates.capacity_buffer) = (true, true);
        }
        Ok(Reading { still: Still::of(manifests, &options, now)?, settings, now })
    }

    #[cfg(feature = "aws")]
    fn read_live(&self, now: Timestamp) -> Result<Reading> {
        anyhow::ensure!(
            self.input.catalog.is_none() && self.input.namespace.is_none(),
            "--catalog and --namespace go with -f; a live cluster is read whole, at AWS's prices"
        );
        live::read(&self.cluster, now)
    }

    #[cfg(not(feature = "aws"))]
    fn read_live(&self, _: Timestamp) -> Result<Reading> {
        anyhow::bail!("this build cannot reach a cluster; give manifests or a snapshot with -f")
    }
}
