//! Narrowing a call that is given text from `fanfold.untrusted()`.

use fanfold_core::{QUARANTINE_TOOLS, holds_fence, unmarked};

use super::{Reading, Rejection};

const NEEDS_SCHEMA: &str = "an agent that is given text from fanfold.untrusted() must answer in a schema; add one, \
                            such as { schema: { type: 'string', maxLength: 500 } }";

impl Reading {
    /// `inherited` is for a send whose session is already quarantined.
    pub fn quarantine(&mut self, inherited: bool) -> Result<(), Rejection> {
        let Self { call, schema, warnings, .. } = self;
        if call.step.is_some()
            || !(inherited || holds_fence(&call.prompt) || schema.as_deref().is_some_and(holds_fence))
        {
            return Ok(());
        }
        let schema = schema.as_mut().ok_or_else(|| Rejection::Invalid(NEEDS_SCHEMA.into()))?;
        (*schema, call.prompt) = (unmarked(schema), unmarked(&call.prompt));
        call.limits.quarantined = true;

        let is_lost = |entry: &&String| *entry != "*" && !QUARANTINE_TOOLS.iter().any(|tool| entry.starts_with(tool));
        let lost = call.limits.tools.iter().flatten().filter(is_lost).map(String::as_str);
        let lost = lost.chain(call.limits.files.take().map(|_| "writing its `files`"));
        warnings.extend(lost.map(|lost| format!("an agent that is given untrusted text runs without {lost}")));
        Ok(())
    }
}
