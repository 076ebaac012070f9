//! The objects that make the API server call a Service or a URL, and verify it with a `caBundle`.

use serde_json::Value;

use super::fields::{items, text};

pub struct Kind {
    pub name: &'static str,
    /// The path of its API group and version.
    pub group: &'static str,
    pub plural: &'static str,
}

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

pub const KINDS: [Kind; 4] = [
    Kind {
        name: "ValidatingWebhookConfiguration",
        group: ADMISSION,
        plural: "validatingwebhookconfigurations",
    },
    Kind {
        name: "MutatingWebhookConfiguration",
        group: ADMISSION,
        plural: "mutatingwebhookconfigurations",
    },
    Kind {
        name: "APIService",
        group: "/apis/apiregistration.k8s.io/v1",
        plural: "apiservices",
    },
    Kind {
        name: "CustomResourceDefinition",
        group: "/apis/apiextensions.k8s.io/v1",
        plural: "customresourcedefinitions",
    },
];

/// The key of the client configuration in each item of `webhooks`.
pub const IN_WEBHOOK: &str = "clientConfig";
/// The paths to the client configuration of an APIService and of a CRD.
pub const IN_OBJECT: [&[&str]; 2] = [
    &["spec"],
    &["spec", "conversion", "webhook", "clientConfig"],
];

/// A mapping with a `service` or a `url`, beside which the `caBundle` goes.
pub struct ClientConfig<'a> {
    pub fields: &'a Value,
    /// Its JSON pointer in the object.
    pub pointer: String,
    /// The name of the admission webhook that it belongs to.
    pub webhook: Option<&'a str>,
}

/// An APIService that the API server serves itself has none.
pub fn client_configs(object: &Value) -> Vec<ClientConfig<'_>> {
    let webhooks = items(&object["webhooks"]).enumerate().map(|(index, hook)| {
        let pointer = format!("/webhooks/{index}/{IN_WEBHOOK}");
        (pointer, Some(text(&hook["name"])))
    });
    let others = IN_OBJECT.map(|path| (format!("/{}", path.join("/")), None));
    let config = |(pointer, webhook): (String, _)| {
        let fields = object.pointer(&pointer)?;
        let calls = fields["service"].is_object() || fields["url"].is_string();
        calls.then_some(ClientConfig {
            fields,
            pointer,
            webhook,
        })
    };
    webhooks.chain(others).filter_map(config).collect()
}

impl ClientConfig<'_> {
    pub fn skips_verification(&self) -> bool {
        self.fields["insecureSkipTLSVerify"] == true
    }

    pub fn namespace(&self) -> &str {
        text(&self.fields["service"]["namespace"])
    }

    /// The name that the API server verifies for a Service (`HookClient` in k8s.io/apiserver's
    /// pkg/util/webhook/client.go). `None` for a URL.
    pub fn service_host(&self) -> Option<String> {
        let name = self.fields["service"]["name"].as_str()?;
        Some(format!("{name}.{}.svc", self.namespace()))
    }
}
