//! Certificates that a program makes or renews for itself, and prefers to those that it is given.

use std::path::Path;

use super::config::{Config, Setting, Via};
use super::facts::{Client, Pair};
use super::faults::{ExpectedContent, ReadFault};
use super::reader::Reader;
use crate::catalog::Service;

/// The file of this name in the folder, as a setting that the program gives itself.
fn file_in(config: &Config, name: &str) -> Option<Setting> {
    let spec = config.program.certificate_folder.as_ref()?;
    let written = config.get(&spec.setting).map(|one| &one.value);
    let folder = written.or(config.program.settings[&spec.setting].default.as_ref())?;
    Some(Setting {
        name: spec.setting.clone().into(),
        spelled: format!("--{}", spec.setting),
        value: Path::new(folder).join(name).to_str()?.to_owned(),
        at: config.at.clone(),
        via: Via::Default,
    })
}

fn exists(reader: &Reader<'_>, config: &Config, file: &Setting) -> bool {
    let is_there =
        |path: &Path| reader.host.exists(path) || reader.host.link_target(path).is_some();
    config.path_of(file).is_ok_and(|path| is_there(&path))
}

/// `MaybeDefaultWithSelfSignedCerts` in k8s.io/apiserver's pkg/server/options/serving.go keeps a pair that is there.
pub fn imply_serving_pair(reader: &mut Reader<'_>, config: &mut Config) -> Option<()> {
    let (spec, pair) = (
        config.program.certificate_folder.as_ref()?,
        config.program.serving_pair()?,
    );
    config.get(&spec.setting)?;
    if config
        .get(&pair.certificate)
        .or(config.get(&pair.key))
        .is_some()
    {
        return None;
    }
    let rotated = spec
        .rotated_server
        .as_ref()
        .filter(|one| config.is_on(&one.when));
    let names = match rotated {
        Some(rotated) => [rotated.file.clone(), rotated.file.clone()],
        None => ["crt", "key"].map(|extension| format!("{}.{extension}", spec.generated)),
    };
    let (certificate, key) = (file_in(config, &names[0])?, file_in(config, &names[1])?);
    if exists(reader, config, &certificate) && exists(reader, config, &key) {
        config.set_default(&pair.certificate, &certificate.value);
        config.set_default(&pair.key, &key.value);
    } else if exists(reader, config, &file_in(config, "")?) {
        let (file, switch) = (&*rotated?.file, config.get(&rotated?.when)?);
        let fault = reader.record(config.place(switch), ReadFault::NeverSigned { file });
        fault.is_fatal = false;
    }
    Some(())
}

/// `Current` in client-go's util/certificate/certificate_store.go comes before the kubeconfig's certificate.
pub fn prefer_rotated_client(reader: &mut Reader<'_>, config: &Config) -> Option<()> {
    let spec = config.program.certificate_folder.as_ref()?;
    let rotated = spec
        .rotated_client
        .as_ref()
        .filter(|one| config.is_on(&one.when))?;
    let current = file_in(config, &rotated.file).filter(|one| exists(reader, config, one))?;
    let is_its = |client: &Client| {
        client.service() == Service::Api
            && client
                .identified_as()
                .is_some_and(|one| one.id == config.program.id)
    };
    let index = reader.facts.clients.iter().position(is_its)?;
    let given = reader.facts.clients[index].pair.clone()?;
    let mut reference = reader.locate(config, &current)?;
    reference.setting = Some(config.reference_to(config.get(&rotated.when)?));
    let file = reader.load(reference, ExpectedContent::Certificates)?;
    let pair = Pair::new(Some(file.clone()), Some(file)).filter(|it| it.leaf != given.leaf)?;
    let cause = ReadFault::Superseded {
        given: given.leaf,
        current: pair.leaf.clone(),
        path: current.value,
    };
    reader.record(given.chain.place(), cause);
    reader.facts.clients[index].pair = Some(pair);
    Some(())
}
