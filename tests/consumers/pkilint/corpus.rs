//! Collects certificates and CRLs, and has pkilint judge each one, and each certificate with its issuer.

use std::collections::BTreeMap;
use std::fs::File;

use serde_json::{Value, json};
use x509_parser::pem::Pem;
use x509_parser::prelude::parse_x509_certificate;

use crate::programs;
use crate::sandbox::{Sandbox, embedded};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Certificate,
    Crl,
    /// Another program made it, so it is only used as an issuer.
    Foreign,
}

/// Each document in DER, with the scenario and file in which it was first seen.
#[derive(Default)]
pub struct Corpus(BTreeMap<Vec<u8>, (Kind, String)>);

#[derive(Debug)]
pub struct Finding {
    pub origin: String,
    pub code: String,
    pub message: String,
}

impl Corpus {
    /// Takes what is new below `folder` as kpki's work. Returns how many documents that is.
    pub fn add(&mut self, scenario: &str, sandbox: &Sandbox, folder: &str) -> usize {
        self.collect(Kind::Certificate, scenario, sandbox, folder)
    }

    pub fn add_foreign(&mut self, sandbox: &Sandbox, folder: &str) {
        self.collect(Kind::Foreign, "foreign", sandbox, folder);
    }

    fn collect(&mut self, kind: Kind, scenario: &str, sandbox: &Sandbox, folder: &str) -> usize {
        let before = self.0.len();
        for (path, (bytes, ..)) in sandbox.snapshot(folder) {
            let documents = match path.ends_with(".crl") {
                true => vec![(Kind::Crl, bytes)],
                false => certificates_in(&bytes).map(|der| (kind, der)).collect(),
            };
            for (kind, der) in documents {
                let origin = format!("{scenario}: {path}");
                self.0.entry(der).or_insert((kind, origin));
            }
        }
        self.0.len() - before
    }

    pub fn lint(&self) -> Vec<Finding> {
        let sandbox = Sandbox::empty();
        let mut runs = Vec::new();
        for (index, (der, (kind, origin))) in self.0.iter().enumerate() {
            let file = index.to_string();
            sandbox.write(&file, der);
            let commands = match kind {
                Kind::Foreign => vec![],
                Kind::Crl => vec![json!(["lint_crl", "-t", "CRL", "-p", "PKIX", file])],
                Kind::Certificate => {
                    let issuer = self.issuer_of(der).expect(origin).to_string();
                    let chain = json!(["lint_pkix_signer_signee_cert_chain", issuer, file]);
                    vec![json!(["lint_pkix_cert", file]), chain]
                }
            };
            runs.extend(commands.into_iter().map(|command| (origin, command)));
        }
        let lines = runs.iter().map(|(_, command)| format!("{command}\n"));
        sandbox.write("commands", lines.collect::<String>());
        let reports = programs::stdout(
            programs::pkilint_python()
                .args(["-c", include_str!("lint.py")])
                .current_dir(sandbox.path(""))
                .stdin(File::open(sandbox.path("commands")).unwrap()),
        );
        assert_eq!(reports.lines().count(), runs.len(), "a file did not load");
        let each = runs.iter().zip(reports.lines());
        (each.flat_map(|((origin, _), report)| findings(origin, report))).collect()
    }

    /// Many CAs have the same name, so the signature decides.
    fn issuer_of(&self, der: &[u8]) -> Option<usize> {
        let (_, certificate) = parse_x509_certificate(der).unwrap();
        let signed = certificate.tbs_certificate.as_ref();
        self.0.keys().position(|candidate| {
            parse_x509_certificate(candidate).is_ok_and(|(_, ca)| {
                let key = &ca.public_key().subject_public_key.data;
                ca.is_ca()
                    && ca.subject().to_string() == certificate.issuer().to_string()
                    && is_signed_by(key, signed, &certificate.signature_value.data)
            })
        })
    }
}

fn is_signed_by(key: &[u8], message: &[u8], signature: &[u8]) -> bool {
    use ring::signature::{self as named, UnparsedPublicKey, VerificationAlgorithm};
    let algorithms: [&dyn VerificationAlgorithm; 3] = [
        &named::ECDSA_P256_SHA256_ASN1,
        &named::ECDSA_P384_SHA384_ASN1,
        &named::RSA_PKCS1_2048_8192_SHA256,
    ];
    (algorithms.into_iter()).any(|it| {
        UnparsedPublicKey::new(it, key)
            .verify(message, signature)
            .is_ok()
    })
}

/// Those of a PEM file, or the client's in a kubeconfig.
fn certificates_in(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> + use<> {
    let text = String::from_utf8_lossy(bytes).into_owned();
    let pem = embedded(&text, "client-certificate-data").unwrap_or(text);
    let blocks: Vec<Pem> = Pem::iter_from_buffer(pem.as_bytes())
        .map(Result::unwrap)
        .collect();
    let certificates = blocks
        .into_iter()
        .filter(|block| block.label == "CERTIFICATE");
    certificates.map(|block| block.contents)
}

fn findings(origin: &str, report: &str) -> Vec<Finding> {
    let report: Value = serde_json::from_str(report).unwrap();
    let results = report["results"].as_array().unwrap().iter();
    let all = results.flat_map(|result| result["finding_descriptions"].as_array().unwrap());
    let finding = |each: &Value| Finding {
        origin: origin.to_owned(),
        code: each["code"].as_str().unwrap().to_owned(),
        message: each["message"].as_str().unwrap_or_default().to_owned(),
    };
    all.map(finding).collect()
}
