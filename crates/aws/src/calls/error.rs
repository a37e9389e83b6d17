//! How a call can fail.

pub type AwsResult<T> = Result<T, AwsError>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AwsError {
    /// AWS answered with an error. For `CreateFleet` it must be the answer to the only attempt made:
    /// a refusal of a hidden retry says nothing about the attempt before it.
    #[error("{code}: {message}")]
    Service { code: String, message: String, status: u16 },
    /// No answer came, or none that could be read. The call may or may not have taken effect.
    #[error("no answer from AWS: {0}")]
    NoAnswer(String),
}

impl AwsError {
    pub fn service(status: u16, code: impl Into<String>, message: impl Into<String>) -> Self {
        Self::Service { code: code.into(), message: message.into(), status }
    }

    pub fn code(&self) -> Option<&str> {
        match self {
            Self::Service { code, .. } => Some(code),
            Self::NoAnswer(_) => None,
        }
    }

    pub fn is(&self, code: &str) -> bool {
        self.code() == Some(code)
    }
}

/// Whether an error with this code means that the caller lacks a right.
pub fn is_denial_code(code: &str) -> bool {
    matches!(code, "UnauthorizedOperation" | "AccessDenied" | "AccessDeniedException")
}
