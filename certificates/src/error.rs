use std::path::PathBuf;

const NO_ACCOUNT: &str = "urn:ietf:params:acme:error:accountDoesNotExist";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operator's fault.
    #[error("cannot use {}: {problem}", file.display())]
    File { file: PathBuf, problem: String },

    /// The authority said no, or could not be reached.
    #[error("{0}")]
    Authority(String),

    #[error("it no longer knows the account, so the next try makes a new one")]
    NoAccount,

    #[error(transparent)]
    Node(#[from] shunt_replicator::Error),

    #[error(transparent)]
    Storage(#[from] shunt_snapshot::Error),
}

impl From<instant_acme::Error> for Error {
    fn from(error: instant_acme::Error) -> Self {
        match error {
            instant_acme::Error::Api(problem) if problem.r#type.as_deref() == Some(NO_ACCOUNT) => Self::NoAccount,
            other => Self::Authority(other.to_string()),
        }
    }
}
