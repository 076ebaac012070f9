//! Every certificate of one kind of connection, against every CA file of the other end. Where they disagree, the
//! CA that accepts the most is taken for the right one.

use std::ptr;

use indexmap::IndexMap;
use rayon::prelude::*;

use super::one_end;
use super::verifier::{Presented, TrustFault, Verifier};
use crate::catalog::Service;
use crate::place::Fault;
use crate::scan::{File, NodeFacts};
use crate::x509::{Certificate, Chain, Signature, verify_chain};

pub struct Vote<'a> {
    /// The nodes in whose files a missing intermediate is looked for.
    pub searched: Vec<&'a NodeFacts>,
    pub verifier: Verifier,
    pub faults: Vec<Fault<TrustFault>>,
}

/// One set of CAs, every file that contains it, and its verdict on each certificate.
struct Bundle<'a> {
    certificates: &'a [Certificate],
    files: Vec<&'a File>,
    chains: Vec<Chain>,
}

impl Bundle<'_> {
    fn accepts(&self, index: usize) -> bool {
        self.chains[index].root().is_some()
    }

    fn accepted(&self) -> usize {
        self.chains.iter().filter_map(Chain::root).count()
    }
}

impl<'a> Vote<'a> {
    pub fn hold(
        &mut self,
        service: Service,
        mut presented: Vec<Presented<'a>>,
        cas: Vec<&'a File>,
    ) {
        presented.retain(|one| !self.verifier.is_foreign(&one.pair.chain));
        let bundles = self.bundles(&presented, cas);
        // A worker alone has no server's certificate, but its own come from the right CA.
        let is_open = presented.is_empty() && bundles.len() > 1;
        let support = |bundle: &&Bundle<'_>| {
            let is_in_use = is_open && self.has_signed_any(bundle);
            (bundle.accepted(), is_in_use, bundle.files.len())
        };
        let Some(best) = bundles.iter().rev().max_by_key(support) else {
            let alone = |one| one_end::against_own_cas(&self.verifier, Some(service), one);
            let faults = presented.into_par_iter().flat_map_iter(alone);
            return self.faults.par_extend(faults);
        };
        // The best comes last, so that it is known by then which files are wrong.
        let others = bundles.iter().filter(|other| !ptr::eq(*other, best));
        for bundle in others.chain([best]) {
            let accepts_none = bundle.accepted() == 0;
            let wrongly_refused = presented.iter().enumerate().find(|(index, one)| {
                !bundle.accepts(*index)
                    && (best.accepts(*index) || accepts_none && self.verifier.is_from_own_ca(**one))
            });
            let is_unrelated = !best.files[0].shares_a_key_with(bundle.certificates);
            match wrongly_refused.map(|(_, one)| *one) {
                Some(one) if self.missing_intermediate(one, bundle).is_none() => {
                    let is_foreign = is_unrelated || ptr::eq(bundle, best);
                    self.blame_bundle(bundle, best, Some(one), is_foreign);
                }
                None if presented.is_empty() && is_unrelated => {
                    self.blame_bundle(bundle, best, None, true)
                }
                _ => self.check_each(&presented, bundle),
            }
        }
    }

    fn has_signed_any(&self, bundle: &Bundle<'_>) -> bool {
        let mut pairs = self.searched.iter().copied().flat_map(NodeFacts::pairs);
        pairs.any(|pair| {
            let mut cas = bundle.certificates.iter();
            cas.any(|ca| pair.leaf.signed_by(ca) == Signature::Valid)
        })
    }

    fn bundles(&self, presented: &[Presented<'a>], ca_files: Vec<&'a File>) -> Vec<Bundle<'a>> {
        let mut by_content: IndexMap<&[Certificate], Vec<&File>> = IndexMap::new();
        for run in ca_files.chunk_by(|a, b| a.certificates == b.certificates) {
            let files = by_content.entry(&run[0].certificates).or_default();
            files.extend(run);
        }
        by_content.retain(|_, files| !files.iter().all(|file| self.verifier.is_foreign(file)));
        let bundle = |(certificates, files)| {
            let chain = |one: &Presented<'_>| self.verifier.chain(*one, certificates);
            Bundle {
                certificates,
                files,
                chains: presented.par_iter().map(chain).collect(),
            }
        };
        by_content.into_iter().map(bundle).collect()
    }

    fn blame_bundle(
        &mut self,
        bundle: &Bundle<'a>,
        best: &Bundle<'a>,
        refused: Option<Presented<'a>>,
        is_unrelated: bool,
    ) {
        for file in &bundle.files {
            let is_twin = |other: &&&File| {
                other.node != file.node
                    && other.label == file.label
                    && other.certificates != file.certificates
            };
            let refused = refused.map(|one| one.pair.chain.place());
            let cause = match (best.files.iter().find(is_twin), refused) {
                (_, Some(refused)) if !is_unrelated => TrustFault::Incomplete {
                    complete: best.files[0].place(),
                    refused,
                },
                (Some(twin), _) => TrustFault::DiffersFromTwin(twin.place()),
                (None, Some(refused)) => TrustFault::Refuses(refused),
                (None, None) => TrustFault::DiffersFrom(best.files[0].place()),
            };
            self.faults.push(Fault::new(file.place(), cause));
            if is_unrelated {
                self.verifier.foreign.insert(file.at.clone());
            }
        }
    }

    fn check_each(&mut self, presented: &[Presented<'a>], bundle: &Bundle<'a>) {
        for (&one, chain) in presented.iter().zip(&bundle.chains) {
            // One that was issued under a wrong CA file is not itself the fault.
            let has_foreign_ca = || one.own_ca.is_some_and(|ca| self.verifier.is_foreign(ca));
            if chain.root().is_some() {
                let chain_faults = self.verifier.chain_faults(one, chain, bundle.files[0]);
                self.faults.extend(chain_faults);
            } else if !(has_foreign_ca() && self.verifier.is_from_own_ca(one)) {
                let on_same_node = bundle.files.iter().find(|file| file.node == one.facts.name);
                let verifier = on_same_node.unwrap_or(&bundle.files[0]);
                let missing = self.missing_intermediate(one, bundle);
                self.faults
                    .push(match missing.map(|ca| ca.subject().clone()) {
                        Some(ca) => Fault::new(
                            one.pair,
                            TrustFault::MissingIntermediate(ca, verifier.place()),
                        ),
                        None => one.unknown_issuer(chain, verifier),
                    });
            }
        }
    }

    /// A CA, in any file, that would join the certificate to the bundle.
    fn missing_intermediate(
        &self,
        one: Presented<'a>,
        bundle: &Bundle<'_>,
    ) -> Option<&'a Certificate> {
        let chain = |ca| verify_chain(ca, &[], bundle.certificates, self.verifier.now);
        let nodes = self.searched.iter().copied().chain([one.facts]);
        nodes.flat_map(NodeFacts::certificates).find(|ca| {
            !ca.is_self_issued()
                && one.pair.leaf.signed_by(ca) == Signature::Valid
                && chain(ca).root().is_some()
        })
    }
}
