//! The cluster as its operator describes it, and one reader for each source.

mod ansible;
mod close_gaps;
mod draft;
mod edition;
mod external_etcd;
mod extra_args;
mod foreign_values;
mod gaps;
mod impersonation;
mod k0sctl;
mod kubeadm;
mod lists;
mod machines;
mod model;
mod native;
mod node_list;
mod other_formats;
mod rke;
mod schema;
mod source;
mod starter;
mod validate;
mod values;
mod workload;

pub use draft::Draft;
pub use edition::Edition;
pub use external_etcd::{EtcdUrl, ExternalEtcd};
pub use impersonation::api_server_sans;
pub use model::{Cluster, Etcd, EtcdClient, EtcdState, Inventory, KeyPlace, Node, User};
pub use native::to_yaml;
pub use schema::{json_schema, sections};
#[cfg(any(fuzzing, test))]
pub use source::read_text;
pub use source::{read, read_as};
pub use starter::{STARTER, is_starter};
pub use values::{groups, parse_one_group};
pub use workload::Workload;
