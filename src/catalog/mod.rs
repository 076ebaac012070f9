//! What kpki knows of programs and distributions: the files in `catalog/`, and an operator's own. docs/catalog.md
//! describes the keys.

mod conditions;
mod distro;
mod files;
mod id;
mod load;
mod lookup;
mod names;
mod program;
mod references;
mod release;
mod restart;
mod service;
mod settings;
mod sources;
mod words;

pub use conditions::{Condition, Conditions, Refusal};
pub use distro::{Distro, Layout, Rewrites, Tolerance, match_marker};
pub use files::{Pattern, Volumes, folder_name_of, name_of};
pub use id::ProgramId;
pub use lookup::Catalog;
pub use program::{ApiIdentity, FlagStyle, LeafSpec, Program};
pub use release::Release;
pub use restart::{Health, Restart};
pub use service::{Domain, Service};
pub use settings::{Agreement, ClientSpec, Meaning, PairSpec, Presenter, ServerSpec, SettingSpec};
pub use sources::{CniPlugin, EnvFile, Format};
