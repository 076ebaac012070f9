//! What a mend has done, in words.

use itertools::Itertools;

use super::address::AddressChange;
use super::mend::NewLeaf;
use crate::finding::KubeconfigEdit;
use crate::wording::{day, listed, quoted};
use crate::x509::{Certificate, SanChanges};

pub fn renewed(new: &Certificate, sans: &SanChanges) -> String {
    let part = |verb, names: &[_]| {
        (!names.is_empty()).then(|| format!("{verb} {}", names.iter().join(", ")))
    };
    let renewal = format!(
        "renewed {} until {}",
        new.quoted_subject(),
        day(new.not_after())
    );
    let parts = [
        part("added", &sans.add),
        part("removed", &sans.remove),
        Some(renewal),
    ];
    parts.into_iter().flatten().join("; ")
}

pub fn extended(new: &Certificate) -> String {
    format!(
        "extended the CA {} until {}, with the same key",
        new.quoted_subject(),
        day(new.not_after())
    )
}

pub fn kubeconfig_edit(edit: &KubeconfigEdit) -> String {
    match edit {
        KubeconfigEdit::Reindent => "corrected the indentation".to_owned(),
        KubeconfigEdit::CurrentContext(name) => format!("set current-context to {}", quoted(name)),
        KubeconfigEdit::InContext { context, key, name } => format!(
            "set the {key} of the context {} to {}",
            quoted(context),
            quoted(name)
        ),
        KubeconfigEdit::DecodeOnce => {
            "decoded the data, which was encoded in base64 twice".to_owned()
        }
        KubeconfigEdit::UsePairAt(path) => {
            format!("set client-certificate and client-key to {path}")
        }
    }
}

pub fn issued(new: &Certificate, leaf: &NewLeaf) -> String {
    let (name, end) = (new.quoted_subject(), day(new.not_after()));
    let ca = leaf.authority.certificate.quoted_subject();
    let detail = match (&leaf.sans[..], &leaf.new_kubeconfig) {
        ([], None) => String::new(),
        ([], Some((server, _))) => format!(", in a kubeconfig for {server}"),
        (sans, _) => format!(", with the SANs {}", sans.iter().join(", ")),
    };
    format!("issued {name} from {ca} until {end}{detail}")
}

pub fn ca_embedded(cas: &[Certificate]) -> String {
    let names = listed(cas.iter().map(Certificate::quoted_subject));
    format!("put in the cluster's CA, {names}")
}

pub fn addresses_replaced(changes: &[AddressChange]) -> String {
    let each = |AddressChange { old, new }: &AddressChange| format!("{old} with {new}");
    format!("replaced {}", changes.iter().map(each).join(" and "))
}
