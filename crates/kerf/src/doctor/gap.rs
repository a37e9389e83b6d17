//! What could not be read, and why.

use kerf_aws::calls::AwsError;
use kerf_aws::calls::is_denial_code;
use kerf_engine::KubeError;
use serde::Serialize;

pub type Seen<T> = Result<T, Gap>;

/// Why something is not known.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Gap {
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    /// Whoever runs the doctor lacks a right.
    Denied,
    /// A call failed in some other way.
    Failed,
    /// It depends on something else that is wrong or not known.
    Blocked,
}

impl Gap {
    pub fn blocked(message: impl Into<String>) -> Self {
        Self { reason: Reason::Blocked, message: message.into() }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self { reason: Reason::Failed, message: message.into().trim_end_matches('.').into() }
    }

    /// `action` is as a policy names it.
    pub fn of_aws(action: &str, error: &AwsError) -> Self {
        match error.code().is_some_and(is_denial_code) {
            true => Self {
                reason: Reason::Denied,
                message: format!("your AWS credentials lack the right {action}"),
            },
            false => Self::failed(format!("{action} failed: {error}")),
        }
    }

    /// `attempt` is such as `list nodes`.
    pub fn of_kube(attempt: &str, error: &KubeError) -> Self {
        match error {
            KubeError::Refused { code: 403, .. } => Self {
                reason: Reason::Denied,
                message: format!("your Kubernetes user lacks the right to {attempt}"),
            },
            _ => Self::failed(format!("cannot {attempt}: {error}")),
        }
    }

    /// From the provider's text, which has the form `ACTION failed: CODE: MESSAGE; advice for the controller`.
    pub fn of_provider(text: &str) -> Self {
        let text = text.split("; check ").next().unwrap_or(text);
        let call =
            text.split_once(" failed: ").and_then(|(action, rest)| Some((action, rest.split_once(": ")?.0)));
        match call {
            Some((action, code)) if is_denial_code(code) => {
                let action =
                    action.split(' ').find(|word| word.trim_end_matches(':').contains(':')).unwrap_or(action);
                Self::of_aws(action, &AwsError::service(403, code, ""))
            }
            _ => Self::failed(text),
        }
    }
}

impl From<&Gap> for Gap {
    fn from(gap: &Gap) -> Self {
        gap.clone()
    }
}
