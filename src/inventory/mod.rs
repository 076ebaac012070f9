//! The cluster as its operator describes it, and one reader for each source.

mod ansible;
mod draft;
mod keys;
mod kubeadm;
mod machines;
mod model;
mod native;
mod node_list;
mod source;
mod validate;

pub use draft::Draft;
pub use keys::{SECTIONS, json_schema};
pub use model::{
    Cluster, Etcd, EtcdClient, EtcdState, ExternalEtcd, Inventory, KeyPlace, Node, User,
};
pub use native::{read_groups, to_yaml};
pub use source::read;
#[cfg(any(fuzzing, test))]
pub use source::read_text;

/// The commented inventory that `init` writes.
pub const STARTER: &str = include_str!("starter.yaml");
