//! Profiles: which files a role needs, as data. docs/profiles.md has the format.

mod condition;
mod file_spec;
mod model;
mod read;
mod set;
mod template;

pub use condition::{Condition, Fact};
pub use file_spec::{FileKind, FileSpec, Piece};
pub use model::{
    Audience, CertificateSpec, Form, Owner, Profile, SanSource, Server, WORKLOAD_FILES,
};
pub use set::{BuiltIns, Profiles, Sources, built_in, first_built_ins, read_folder};
pub use template::{Placeholder, Template};
