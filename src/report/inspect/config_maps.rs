//! The certificates and kubeconfigs in ConfigMaps.

use time::OffsetDateTime;

use super::part::Part;
use super::secrets::{contents_of, name_of};
use crate::formats::secret::config_maps;
use crate::formats::yaml::Yaml;
use crate::wording::{counted, shown};

pub fn describe(documents: &[Yaml], now: OffsetDateTime) -> Vec<Part> {
    let (mut parts, mut others) = (Vec::new(), 0);
    for map in config_maps(documents) {
        let name = name_of(&map);
        let contents = contents_of(&map, &format!("the ConfigMap {name}"), now);
        if contents.is_empty() {
            others += 1;
            continue;
        }
        parts.push(
            Part::new("configMap", format!("The ConfigMap {name}"))
                .fact("namespace", map.namespace.as_deref().map(shown))
                .fact("name", map.name.as_deref().map(shown))
                .fact("line", map.line),
        );
        parts.extend(contents);
    }
    if others > 0 {
        let title = format!(
            "{} with no certificate or kubeconfig",
            counted(others, "ConfigMap")
        );
        parts.push(Part::new("otherConfigMaps", title).fact("count", others));
    }
    parts
}
