//! What kpki knows of programs and distributions: the files in `catalog/`, and a site's own. docs/catalog.md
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
mod service;
mod settings;
mod sources;
mod words;

pub use conditions::{Condition, Conditions, Refusal};
pub use distro::{Distro, Layout, Rewrites, Tolerance, match_marker};
pub use files::{Pattern, Volumes, folder_name_of, name_of};
pub use id::ProgramId;
pub use lookup::Catalog;
pub use program::{ApiIdentity, FlagStyle, Health, LeafSpec, Program, Restart};
pub use release::Release;
pub use service::{Domain, Service};
pub use settings::{Agreement, ClientSpec, Meaning, PairSpec, Presenter, ServerSpec, SettingSpec};
pub use sources::{CniPlugin, EnvFile, Format};
