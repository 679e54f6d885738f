//! What can go wrong. No variant holds a plaintext or a secret.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("point {0} is not on the curve")]
    InvalidPoint(usize),
    #[error("value {0} is out of range")]
    OutOfRange(usize),
    #[error("{0}")]
    InvalidArgument(&'static str),
    #[error("the table file is damaged or of another version")]
    DamagedTable,
    #[error("the operating system gave no randomness")]
    NoRandomness,
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub(crate) fn require(condition: bool, otherwise: &'static str) -> Result<()> {
    condition
        .then_some(())
        .ok_or(Error::InvalidArgument(otherwise))
}
