//! The files and tokens of a program that belong to none of its connections.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use zeroize::Zeroizing;

use super::config::{Config, Setting};
use super::faults::{ExpectedContent, ReadFault};
use super::kubeconfig::{self, Purpose};
use super::packed_kubeconfig;
use super::reader::Reader;
use super::tokens::CaPin;
use crate::catalog::Meaning;
use crate::x509::Fingerprint;

pub fn follow(reader: &mut Reader<'_>, config: &Config) {
    for (name, spec) in &config.program.settings {
        for (setting, meaning) in config.each(name).filter_map(|one| Some((one, spec.means?))) {
            read(reader, config, setting, meaning);
        }
    }
}

fn read(
    reader: &mut Reader<'_>,
    config: &Config,
    setting: &Setting,
    meaning: Meaning,
) -> Option<()> {
    let mut load = |expected| reader.load_setting(config, setting, expected).map(drop);
    match meaning {
        Meaning::Certificates => load(ExpectedContent::Certificates)?,
        Meaning::PrivateKey => load(ExpectedContent::PrivateKey)?,
        Meaning::PublicKeys => load(ExpectedContent::PublicKeys)?,
        Meaning::InlineCertificates => {
            let (bytes, setting) = (
                setting.value.clone().into_bytes(),
                config.reference_to(setting),
            );
            let label = format!("the CA in {}", setting.file_name());
            reader.load_embedded(bytes.into(), label, setting, ExpectedContent::Certificates);
        }
        // `aesPrefixTransformer` in k8s.io/apiserver's pkg/server/options/encryptionconfig/config.go.
        Meaning::EncryptionKey => {
            let key = STANDARD
                .decode(setting.value.trim_end())
                .map(Zeroizing::new);
            if !key.is_ok_and(|key| [16, 24, 32].contains(&key.len())) {
                reader.record(config.place(setting), ReadFault::MalformedKey);
            }
        }
        Meaning::WebhookKubeconfig => {
            let file = reader.locate(config, setting)?;
            kubeconfig::follow(reader, &file, Purpose::Webhook, false);
        }
        Meaning::PackedKubeconfig => packed_kubeconfig::follow(reader, config, setting)?,
        Meaning::File | Meaning::SecretFile => {
            let file = reader.locate(config, setting)?;
            let opened = reader.open(&file, ExpectedContent::Anything)?;
            if meaning == Meaning::SecretFile {
                reader.check_secret_mode(&opened, file.setting.as_ref());
            }
            let digest = Fingerprint::of(opened.content.bytes.trim_ascii()).short();
            reader.facts.digests.push((setting.value.clone(), digest));
        }
        Meaning::JoinToken | Meaning::JoinTokenFile | Meaning::CaHashes => {
            let pin = pin(reader, config, setting, meaning)?;
            reader.facts.ca_pins.push(pin);
        }
        _ => {}
    }
    Some(())
}

fn pin(
    reader: &mut Reader<'_>,
    config: &Config,
    setting: &Setting,
    meaning: Meaning,
) -> Option<CaPin> {
    match meaning {
        Meaning::CaHashes => Some(CaPin::of_key_hashes(setting.list(), config.place(setting))),
        Meaning::JoinToken => CaPin::of_join_token(&setting.value, config.place(setting)),
        _ => {
            let file = reader.locate(config, setting)?;
            let (text, opened) = reader.text(&file, false)?;
            reader.check_secret_mode(&opened, file.setting.as_ref());
            CaPin::of_join_token(
                &text.content,
                reader.place(&opened, None).used_by(file.setting),
            )
        }
    }
}
