//! Why a call to the API server failed.

use kube::core::Status;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The API server answered, and refused.
    #[error("{0}")]
    Refused(Box<Status>),
    /// No answer came in time. A write may have landed all the same.
    #[error("the API server didn't answer")]
    TimedOut,
    /// The call couldn't be made or its answer couldn't be read, for this innermost cause.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// The outer layers of a client's error only name the libraries that it passed through.
    pub(super) fn failed(error: &(dyn std::error::Error + 'static)) -> Self {
        match error.source() {
            Some(cause) => Self::failed(cause),
            None => Self::Failed(error.to_string()),
        }
    }

    /// The HTTP status of a refusal.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            Self::TimedOut | Self::Failed(_) => None,
        }
    }

    pub fn is_forbidden(&self) -> bool {
        self.status() == Some(403)
    }

    /// Either the object or its whole resource is missing.
    pub fn is_not_found(&self) -> bool {
        self.status() == Some(404)
    }

    /// The resource is served, and has no such object. Only then does a 404 name the object.
    pub(super) fn is_object_not_found(&self) -> bool {
        let Self::Refused(status) = self else {
            return false;
        };
        let details = status.details.as_ref();
        status.code == 404 && details.is_some_and(|details| !details.name.is_empty())
    }

    /// Someone else has changed or created the object since it was read.
    pub fn is_conflict(&self) -> bool {
        self.status() == Some(409)
    }
}

/// `None` if the call was forbidden.
pub fn permitted<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if error.is_forbidden() => Ok(None),
        other => other.map(Some),
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => Self::failed(&other),
        }
    }
}

impl From<kube::core::request::Error> for Error {
    fn from(error: kube::core::request::Error) -> Self {
        Self::failed(&error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::failed(&error)
    }
}
