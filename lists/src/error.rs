#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The list's fault, as a whole. Nothing was changed.
    #[error("{0}")]
    Refused(String),

    #[error(transparent)]
    Io(#[from] std::io::Error),

    /// A link cannot be read.
    #[error(transparent)]
    Table(#[from] shunt_primary::Error),
}
