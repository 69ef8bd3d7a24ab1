//! Why a tool call did not do what was asked.

use fanfold_core::Permission;

#[derive(Debug, PartialEq)]
pub(crate) enum Rejection {
    /// The model can act on the message.
    Failed(String),
    /// The call met a bound, which the operator hears of too.
    Denied { reason: String, needs: Option<Permission> },
}

impl Rejection {
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed(message.into())
    }

    /// For a bound that no flag lifts.
    pub fn forbidden(reason: impl Into<String>) -> Self {
        Self::Denied { reason: reason.into(), needs: None }
    }

    pub fn cancelled() -> Self {
        Self::failed("Cancelled.")
    }
}
