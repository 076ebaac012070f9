//! The cluster as its operator describes it, and one reader for each source.

mod model;

pub use model::{
    Cluster, Etcd, EtcdClient, EtcdState, ExternalEtcd, Inventory, KeyPlace, Node, User,
};
