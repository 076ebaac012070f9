//! The conditions under a profile's `when`.

use std::str::FromStr;

use crate::error::{Error, Result};
use crate::macros::{deserialize_from_text, keyword_enum};

#[derive(Debug, Clone, Copy)]
pub struct Condition {
    pub fact: Fact,
    /// False after `not`.
    pub holds: bool,
}

deserialize_from_text!(Condition);

impl FromStr for Condition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_ascii_lowercase();
        let negated = text.strip_prefix("not ");
        Ok(Self {
            fact: negated.unwrap_or(&text).parse()?,
            holds: negated.is_none(),
        })
    }
}

keyword_enum! {
    pub enum Fact as "condition" {
        CsrSigner = "csr-signer",
        Kubeadm = "kubeadm",
        SuperAdmin = "super-admin",
        ExternalEtcd = "external-etcd",
        ExternalEtcdCa = "external-etcd-ca",
        ExternalEtcdCert = "external-etcd-cert",
        EtcdCrl = "etcd-crl",
        Calico = "calico",
        Flannel = "flannel",
        NodeHasIp = "node-has-ip",
    }
}
