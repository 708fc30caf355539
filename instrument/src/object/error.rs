use std::fmt::Display;

use consan_isa::UnsupportedTarget;

/// Why a file's GPU code cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ObjectError {
    #[error(
        "not an AMD GPU code object, an offload bundle, a kpack archive, or an executable or library that holds one"
    )]
    NotCodeObject,
    #[error("this ELF file holds no AMD GPU code: its .hip_fatbin section is missing or empty")]
    NoDeviceCode,
    #[error("the code object has not been linked (e_type is not ET_DYN); link it with `ld.lld -shared`")]
    NotLinked,
    #[error(transparent)]
    UnsupportedTarget(#[from] UnsupportedTarget),
    #[error("code object version {0} is not supported; the supported versions are 4, 5 and 6")]
    UnsupportedVersion(u32),
    #[error("{field} is damaged: {problem}")]
    Damaged { field: String, problem: String },
}

impl ObjectError {
    pub(super) fn damaged(field: impl Into<String>, problem: impl Display) -> Self {
        Self::Damaged { field: field.into(), problem: problem.to_string() }
    }
}

/// Blames a reader's error on a field of the file.
pub(super) trait Field<T> {
    fn field(self, field: &str) -> Result<T, ObjectError>;
}

impl<T, E: Display> Field<T> for Result<T, E> {
    fn field(self, field: &str) -> Result<T, ObjectError> {
        self.map_err(|problem| ObjectError::damaged(field, problem))
    }
}
