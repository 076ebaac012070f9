//! What was revoked, and who gets nothing new.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use super::{Authorities, Secrets};
use crate::error::{Error, Result};
use crate::names::{CaName, Holder};
use crate::x509::{CrlRequest, Revocation, Serial, Signature};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Revocations {
    /// Left as they are until rotated by name.
    pub held: BTreeSet<Holder>,
    pub serials: BTreeMap<Serial, Revoked>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Revoked {
    pub ca: CaName,
    #[serde(with = "time::serde::rfc3339")]
    pub at: OffsetDateTime,
}

impl Revocations {
    pub fn revoke(&mut self, serial: Serial, ca: CaName, at: OffsetDateTime) {
        self.serials.entry(serial).or_insert(Revoked { ca, at });
    }

    pub fn has_any_of(&self, ca: &CaName) -> bool {
        self.serials.values().any(|revoked| revoked.ca == *ca)
    }
}

impl Authorities {
    /// The CAs whose list lacks a serial, or was signed by an earlier key.
    pub fn stale_lists(&self) -> Vec<CaName> {
        let stale = self.iter().filter(|authority| {
            let mut revoked = self
                .revocations
                .serials
                .iter()
                .filter(|(_, revoked)| revoked.ca == authority.name)
                .peekable();
            match (&authority.crl, &authority.signer.certificate) {
                _ if revoked.peek().is_none() => false,
                (Some(crl), Some(ca)) => {
                    crl.signed_by(ca) != Signature::Valid || revoked.count() != crl.revoked().len()
                }
                _ => true,
            }
        });
        stale.map(|authority| authority.name.clone()).collect()
    }

    /// Signs a list for each CA that needs a new one. etcd matches serials alone, so one list serves every generation.
    pub fn renew_lists(&mut self, now: OffsetDateTime, secrets: &Secrets) -> Result<()> {
        for name in self.stale_lists() {
            let of_ca = self
                .revocations
                .serials
                .iter()
                .filter(|(_, revoked)| revoked.ca == name);
            let revoked: Vec<Revocation> = of_ca
                .map(|(serial, revoked)| Revocation {
                    serial: serial.clone(),
                    revoked_at: revoked.at,
                })
                .collect();
            let authority = self.get(&name)?;
            let request = CrlRequest {
                number: authority
                    .crl
                    .as_ref()
                    .and_then(|crl| crl.number())
                    .unwrap_or(0)
                    + 1,
                this_update: now,
                // Nothing renews it on a schedule, so it lasts as long as its CA.
                next_update: authority
                    .certificate()?
                    .not_after()
                    .max(now + time::Duration::DAY),
                revoked: &revoked,
            };
            let crl = authority
                .issuer(secrets)?
                .sign_crl(&request)
                .map_err(Error::new)?;
            self.change(&name)?.crl = Some(crl);
        }
        Ok(())
    }
}
