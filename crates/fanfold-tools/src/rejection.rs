//! Why a tool call did not do what was asked.

use std::io;

use fanfold_core::Permission;

#[derive(Debug, PartialEq)]
pub(crate) enum Rejection {
    /// The model can act on the message.
    Failed(String),
    /// The call met a bound, which the operator hears of too.
    Denied { reason: String, needs: Option<Permission> },
}

impl From<Rejection> for io::Error {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Failed(message) => Self::other(message),
            Rejection::Denied { reason, .. } => Self::new(io::ErrorKind::PermissionDenied, reason),
        }
    }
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

    pub fn into_reason(self) -> String {
        let (Self::Failed(reason) | Self::Denied { reason, .. }) = self;
        reason
    }
}
