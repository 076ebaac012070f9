//! The name of a program.

use std::borrow::Cow;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::identity::slug;
use crate::macros::text_newtype;
use crate::wording::shown;

/// The stem of a program's file in the catalog. A profile may also name a program that has no such file.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProgramId(Cow<'static, str>);
text_newtype!(ProgramId);

impl ProgramId {
    // The programs that runbooks and `deploy` treat in a way of their own.
    pub const ETCD: Self = Self(Cow::Borrowed("etcd"));
    pub const KUBELET: Self = Self(Cow::Borrowed("kubelet"));
    pub const CONTROLLER_MANAGER: Self = Self(Cow::Borrowed("kube-controller-manager"));
    pub const API_SERVER: Self = Self(Cow::Borrowed("kube-apiserver"));

    /// The name of a command that the catalog does not know, made safe to print.
    pub(super) fn of_command(name: &str) -> Self {
        Self(shown(name).into())
    }
}

impl FromStr for ProgramId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        slug("program", text).map(|name| Self(name.replace('_', "-").into()))
    }
}
