//! What each step says. A sentence that ends in a colon is followed by commands.

use super::task::Task;
use super::writer::{Due, Writer};
use crate::catalog::Restart;
use crate::identity::CaName;
use crate::paths::RelPath;
use crate::wording::listed;

impl Writer<'_> {
    /// `names` are those of the step's nodes or users.
    pub(super) fn sentence(&self, due: &Due<'_>, names: &str) -> String {
        let dir = self.dir();
        let own = |text: String| self.invocation.complete(&text);
        let endpoint = &self.plan.inventory.cluster.endpoint.value;
        match due.task {
            Task::Issue if due.moves_endpoint => format!("The store's files for {names} are not ready for {endpoint}. Before any client moves there, issue them, sign any CSR that is awaited, and read the runbook again:"),
            Task::Issue => format!("The store has lost files of {names}. Issue them again, and then read the runbook again:"),
            Task::KubeadmJoin => format!("Run `kubeadm join` on {names} first, where that is not done yet: it refuses a node that has the files below."),
            Task::TakeOver if due.moves_endpoint => format!("These files replace those of a running cluster. Do the steps below on one node first, and go on only once it is healthy. Restart no kubelet until every API server behind {endpoint} has its files."),
            Task::TakeOver => "These files replace those of a running cluster. Do the steps below on one node first, and go on only once it is healthy.".to_owned(),
            Task::KubeadmSigner if self.plan.csr_signer() => format!("The controller manager exits if the file that it signs with holds two certificates. Where kubeadm's manifest on {names} names ca.crt, make it name ca-signer.crt:"),
            Task::KubeadmSigner => own(format!("If a kubeadm manifest has --cluster-signing-cert-file={dir}/pki/ca.crt, the controller manager will exit, since that file now has two certificates. Set kubeadm: true, run `kpki issue`, and follow `kpki pending` instead. If the CA's key is in Vault or an HSM, empty the manifest's --cluster-signing-* flags, and run `kpki approve`.")),
            Task::EtcdMemberEvict => format!("Take {names} out of etcd, so that the restarts below keep a quorum{}", self.without_member(due, "etcdctl member remove")),
            Task::Copy if due.moves_endpoint => format!("First make {endpoint} lead to the API servers, and keep the old address working too. Then copy to {names}:"),
            Task::Copy => format!("Copy to {names}:"),
            Task::InstallDirMoved { from } => format!("On {names}, make every unit and manifest that names {from} name {dir} instead."),
            Task::EtcdMemberAdd { peer } => format!("Unless {names} is a member of etcd already, add it, and then start etcd there with an empty data folder. Its entry in the inventory must have etcdState: existing{}", self.without_member(due, &format!("etcdctl member add {names} --peer-urls=https://{peer}"))),
            Task::EtcdMemberUpdate { peer } => format!("If several members move, copy to each and restart its etcd before you update the next, or etcd loses its quorum. Tell etcd the new peer address of {names}{}", self.without_member(due, &format!("etcdctl member update ID --peer-urls=https://{peer}"))),
            Task::EtcdCrlFlags => format!("If etcd starts from another tool's manifest or env file, set its client-crl-file and peer-crl-file to {dir}/pki/etcd/ca.crl: only kpki's etcd.env names the CRL."),
            Task::KubeletServing => format!("A kubelet serves a self-signed certificate until its configuration names another. On {names}, make it name the store's:"),
            Task::KubeletCache => format!("A kubelet that renews its own certificates prefers them to kubelet.conf, and they are revoked or from the CA that no longer signs. One with serverTLSBootstrap then needs its new CSR approved, as `kpki approve` does. Delete them on {names}, just before the restart:"),
            Task::Restart(component) => format!("Restart {component} on {names}{}.", pace(due, self.catalog.restart(component))),
            Task::HandOver if due.principals.len() == 1 => format!("Hand {}/users/{names}/kubeconfig to {names}.", self.store.display()),
            Task::HandOver => format!("Hand each of {names} the kubeconfig under that name in {}/users.", self.store.display()),
            Task::Rbac => "The cluster needs the bindings in rbac.yaml. Apply them:".to_owned(),
            Task::CaBundle => format!("Put the CAs of {names} into the caBundle of each webhook configuration, APIService and CRD that calls it, and take out any that a rotation has retired. They are in ca.crt, under that name in {}/workloads.", self.store.display()),
            Task::ApplySecret => format!("Apply the Secret of {names}. Its namespace must exist:"),
            Task::WorkloadPods => format!("Restart the pods that use the Secret of {names}. For a program that reloads its files, wait two minutes instead."),
            Task::DeleteSecret => format!("Once no pod uses it, delete the Secret of {names}:"),
            Task::AuthenticationConfigMap => "The scheduler, the controller manager and extension API servers go on trusting a retired CA through this ConfigMap. After the last API server has restarted, delete it, and it comes back with only the CAs that are trusted now:".to_owned(),
            Task::ClusterInfo => format!("Nodes that join take their CAs from the ConfigMap cluster-info, where the cluster has one. Put the CAs that are trusted now into it{}:", self.discovery_hash()),
            Task::Endpoint => format!("kubeadm's ConfigMaps hold the endpoint. Give them {endpoint}, and restart kube-proxy on it. If kubeadm-config has no controlPlaneEndpoint, add one:"),
            Task::ManualEndpoint => format!("Move every client that the store does not write to {}: copies of kubeconfigs, CI jobs, a CNI that is given the API server's address, and nodes that the inventory does not list.", endpoint.url()),
            Task::FormerEndpoint => own(format!("Once all other steps are recorded with `kpki pending --done`, take {} out of the API servers' certificates. This prints the last steps:", listed(self.plan.former_endpoints().iter().map(|former| &former.host)))),
            Task::PodsCa => "Wait until the ConfigMap kube-root-ca.crt holds the new CA, then restart every pod that calls the API: most read the CA only at start.".to_owned(),
            Task::ManualKubeconfigs => format!("Put {dir}/pki/ca.crt into every kubeconfig that the store does not write: users' own copies, and those of nodes that the inventory does not list."),
            Task::ManualCertificates => "Replace every client certificate from outside the store whose CA no longer signs: copies of admin.conf, users' kubeconfigs, approved CSRs.".to_owned(),
            Task::PodsTokens => "Pods hold tokens from the key that no longer signs until the kubelet refreshes them, within a day; a restart does it at once. Delete and recreate each Secret of type kubernetes.io/service-account-token, and any token kept outside the cluster.".to_owned(),
            Task::ExtensionApiServers => "Restart any extension API server, such as metrics-server, that does not watch the ConfigMap extension-apiserver-authentication.".to_owned(),
            Task::ManualTrust(ca) => manual_step(ca, "its new CA file"),
            Task::ManualClients(ca) => manual_step(ca, "a certificate from the CA that signs now"),
            Task::OldCaKey(path) => format!("Without kubeadm: true, kpki does not keep {dir}/{path} in step with its CA. Delete it where kubeadm left it on {names}:"),
            Task::KubeadmPause => own("Until the rotation ends, do not run `kubeadm upgrade`, `kubeadm join --control-plane` or `kubeadm certs renew`: the first two make a controller manager sign with ca.crt, and the last leaves only one CA in each kubeconfig. If one has run, follow `kpki ca rotate status` again.".to_owned()),
            Task::RotateEverything => own(format!("The service-account key and administrators' certificates were on {names}. If anyone else may get at its disks, run `kpki ca rotate start`.")),
            Task::EtcdMemberRemove => format!("Until it is removed, an etcd member counts towards the quorum. One that never started has no name there, so remove it by its ID. Otherwise take {names} out of etcd, and stop etcd there{}", self.without_member(due, "etcdctl member remove")),
            Task::DeleteNode => format!("Stop the kubelet on {names}, since it would register again, and then delete the Node:"),
            Task::Revoke => format!("The certificates of {names} stay valid until they expire. Revoke them first, and then read the runbook again, since that can add steps:"),
            Task::Verbatim { text, .. } => text.clone(),
            Task::Delete { dir, .. } => {
                let paths: Vec<&str> = due.paths.iter().copied().map(RelPath::as_str).collect();
                let signer = match paths.contains(&"pki/ca.key") && self.plan.adopted() {
                    true => " Under kubeadm, first empty --cluster-signing-cert-file and --cluster-signing-key-file in the controller manager's manifest.",
                    false => "",
                };
                format!("On {names}, stop whatever still reads these in {}, and delete them: {}.{signer}", self.dir_or_present(dir), paths.join(", "))
            }
        }
    }

    /// Ends a sentence about etcd's members, for which no command can be given without a member to run it on.
    fn without_member(&self, due: &Due<'_>, command: &str) -> String {
        match self.etcd_member_for(due) {
            Some(_) => ":".to_owned(),
            None => format!(": run `{command}` on a running member."),
        }
    }

    /// kubeadm pins the SHA-256 of a CA's public key (cmd/kubeadm/app/util/pubkeypin).
    fn discovery_hash(&self) -> String {
        let signer = self.authorities.get(&CaName::CLUSTER);
        signer.map_or(String::new(), |ca| {
            let hash = ca.signer.public_key.fingerprint();
            format!(", and join with --discovery-token-ca-cert-hash sha256:{hash} from now on")
        })
    }
}

fn pace(due: &Due<'_>, restart: &Restart) -> String {
    match due.one_at_a_time && due.principals.len() > 1 {
        true => format!(", {}", restart.pace.as_deref().unwrap_or("one at a time")),
        false => String::new(),
    }
}

fn manual_step(ca: &CaName, what: &str) -> String {
    format!(
        "kpki does not write the files of some clients of the {ca} CA, such as a backup job or an exported Secret. Give each {what}."
    )
}
