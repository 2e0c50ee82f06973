use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operator's fault.
    #[error("cannot use {}: {problem}", file.display())]
    File { file: PathBuf, problem: String },

    /// The authority said no, or could not be reached.
    #[error("{0}")]
    Authority(String),

    #[error(transparent)]
    Node(#[from] shunt_replicator::Error),

    #[error(transparent)]
    Storage(#[from] shunt_snapshot::Error),
}

impl From<instant_acme::Error> for Error {
    fn from(error: instant_acme::Error) -> Self {
        Self::Authority(error.to_string())
    }
}
