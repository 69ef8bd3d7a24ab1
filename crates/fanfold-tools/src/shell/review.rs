//! After a command: what it wrote, what of that is kept, and which bounds it met.

use std::sync::Arc;

use super::{
    Audit, Carried, NO_LAYERS, Shell, Start,
    hints::{self, Hint},
};
use crate::{Access, bounds::Bounds, rejection::Rejection, sandbox::mechanism_for, toolbox::blocking};

impl Shell {
    /// Reviews a command, and keeps its commits unless its files were refused.
    pub(super) async fn conclude(
        self: &Arc<Self>,
        own: &Arc<Bounds>,
        mut start: Start,
        access: Access,
        failure: Option<String>,
    ) -> Result<(Carried, Vec<Hint>), Rejection> {
        let (shell, git) = (self.clone(), start.git.take());
        let (mut carried, hints) = blocking(move || Ok(shell.review(start, access, failure.as_deref()))).await?;
        if carried.refusal.is_none() && git.is_some() {
            carried.refusal = Box::pin(self.import(own, git)).await;
        }
        Ok((carried, hints))
    }

    /// What a command wrote, and which bounds it met. `failure` is its output, if it may have failed.
    fn review(&self, start: Start, access: Access, failure: Option<&str>) -> (Carried, Vec<Hint>) {
        let bounds = &*self.bounds;
        let diagnosed = mechanism_for(bounds, access).zip(failure);
        let diagnose = |bounds, access| {
            diagnosed.map_or_default(|(mechanism, output)| hints::diagnose(bounds, mechanism, access, output))
        };
        if let Some(layer) = &start.layer {
            let mut hints = diagnose(&layer.bounds, layer.access);
            if !layer.access.read_only && self.lacks_layers() {
                hints.iter_mut().filter(|(_, needs)| needs.is_none()).for_each(|it| it.0 += &format!("; {NO_LAYERS}"));
            }
            return (layer.carry_over(bounds), hints);
        }
        let mut hints = diagnose(bounds, access);
        let Some(before) = start.snapshot else { return (Default::default(), hints) };
        let after = self.tracker.snapshot();
        if let Some(audit) = start.audit {
            let protected = bounds.protected.refresh(bounds, after.landmarks());
            hints.extend(Audit::new(bounds, &protected, &start.frame).since(&audit, bounds));
        }
        (Carried { wrote: after.changes_since(&before), ..Carried::default() }, hints)
    }
}
