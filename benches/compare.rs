//! Times whole processes side by side, and prints the tables of docs/benchmarks.md. Run with `cargo bench`.

#[path = "../tests/support/programs.rs"]
pub mod programs;
#[path = "../tests/support/vault.rs"]
pub mod vault;

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

const WORKERS: usize = 5_000;
const PEER_WORKERS: usize = 50;

/// A folder on the build's own disk, since a temporary folder may lie in memory.
struct Bench(tempfile::TempDir);

impl Bench {
    fn path(&self, below: &str) -> std::path::PathBuf {
        self.0.path().join(below)
    }

    fn shell(&self, script: &str) -> String {
        let mut shell = programs::command("bash");
        shell
            .args(["-euc", script])
            .current_dir(self.0.path())
            .env_remove("KPKI_DIR");
        programs::stdout(shell.env("KPKI", env!("CARGO_BIN_EXE_kpki")).env(
            "PEERS",
            Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/peers"),
        ))
    }

    /// The shell reads the clock, so that its own start counts for neither side.
    fn seconds(&self, script: &str) -> f64 {
        let now = "${EPOCHREALTIME//[!0-9]}";
        let microseconds = self.shell(&format!(
            "start={now}\n{{\n{script}\n}} >/dev/null\necho $(({now} - start))"
        ));
        microseconds.trim().parse::<f64>().unwrap() / 1e6
    }

    /// The median of each script's seconds. They take turns, so that a slow spell of the machine hits all alike.
    fn race<const N: usize>(&self, rounds: usize, scripts: [(&str, &str); N]) -> [f64; N] {
        let mut times = [const { Vec::new() }; N];
        for _ in 0..rounds {
            for ((prepare, timed), times) in scripts.iter().zip(&mut times) {
                self.shell(&format!("{prepare}\nsync -f ."));
                times.push(self.seconds(timed));
            }
        }
        times.map(|mut times| {
            times.sort_by(f64::total_cmp);
            times[rounds / 2]
        })
    }

    fn write_inventory(&self, workers: usize) {
        let lines = (0..workers).map(|n| {
            format!(
                "- {{name: w{n}, roles: [worker], ips: ['2001:db8::{:x}:{:x}']}}\n",
                n >> 16,
                n & 0xffff
            )
        });
        let head = "cluster: {vips: [192.0.2.5]}\nnodes:\n- {name: cp1, roles: [control-plane, etcd], ips: [192.0.2.11]}\n";
        fs::write(
            self.path("nodes.yaml"),
            head.to_owned() + &lines.collect::<String>(),
        )
        .unwrap();
    }

    fn write_kubeadm_config(&self, algorithm: &str, certificates: &str) {
        let config = format!(
            "apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\nnodeRegistration: {{name: cp1, criSocket: 'unix:///run/none.sock'}}\n\
             localAPIEndpoint: {{advertiseAddress: 192.0.2.11}}\n---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n\
             kubernetesVersion: v1.34.3\nencryptionAlgorithm: {algorithm}\ncertificatesDir: {}\n",
            self.path(certificates).display()
        );
        fs::write(self.path("kubeadm.yaml"), config).unwrap();
    }

    /// Each worker's three certificates as files of their own, for `openssl verify`.
    fn extract_certificates(&self) {
        fs::create_dir(self.path("leaves")).unwrap();
        for n in 0..WORKERS {
            let folder = self.path(&format!("pki/nodes/w{n}"));
            fs::copy(
                folder.join("pki/kubelet.crt"),
                self.path(&format!("leaves/s{n}")),
            )
            .unwrap();
            for (prefix, file) in [("k", "kubelet.conf"), ("p", "kube-proxy.conf")] {
                let text = fs::read_to_string(folder.join(file)).unwrap();
                let data = text
                    .lines()
                    .find_map(|line| line.trim().strip_prefix("client-certificate-data: "))
                    .unwrap();
                fs::write(
                    self.path(&format!("leaves/{prefix}{n}")),
                    BASE64_STANDARD.decode(data).unwrap(),
                )
                .unwrap();
            }
        }
    }

    fn peak_megabytes(&self, arguments: &str) -> f64 {
        let kilobytes = self.shell(&format!(
            "env time -f %M -o peak $KPKI {arguments} >/dev/null; cat peak"
        ));
        kilobytes.trim().parse::<f64>().unwrap() * 1024.0 / 1e6
    }
}

/// Old folders are set aside and not deleted: ext4 is slow to reuse inodes that it has just freed.
fn set_aside(folder: &str) -> String {
    format!("if [ -e {folder} ]; then mv {folder} \"$(mktemp -d -p .)\"; fi")
}

fn row(work: &str, ours: f64, other: &str, theirs: f64, verdict: &str) {
    println!(
        "| {work} | {:.3} s | {other}: {theirs:.3} s | {verdict} |",
        ours
    );
}

fn large_cluster(bench: &Bench) {
    bench.write_inventory(WORKERS);
    let fresh = format!("{}; $KPKI init", set_aside("pki"));
    let [issue, floor] = bench.race(
        5,
        [
            (&fresh, "$KPKI issue"),
            (&set_aside("copy"), "cp -r pki copy; sync -f copy"),
        ],
    );
    row(
        "`issue`, 5,000 workers",
        issue,
        "`cp -r` and `sync -f` of its output",
        floor,
        &format!("{:.2} times the floor", issue / floor),
    );

    bench.shell("cp pki/ca/cluster/ca.crt pki/ca/cluster/ca.key .");
    bench.write_kubeadm_config("ECDSA-P256", "");
    let (clear, peers) = (set_aside("out"), ["openssl", "cfssl", "kubeadm"]);
    let scripts = peers.map(|peer| format!("$PEERS/{peer}.sh {PEER_WORKERS}"));
    for (peer, seconds) in peers.iter().zip(
        bench.race(
            3,
            scripts
                .each_ref()
                .map(|script| (clear.as_str(), script.as_str())),
        ),
    ) {
        let factor = (seconds / PEER_WORKERS as f64) / (issue / WORKERS as f64);
        row(
            "the same",
            issue,
            &format!("{peer} script, 50 workers"),
            seconds,
            &format!("{factor:.0} times as fast per worker"),
        );
    }

    bench.extract_certificates();
    // Each reads its files just before its turn, since the machine may have dropped them from the page cache.
    let [verify, idle, openssl] = bench.race(
        11,
        [
            ("$KPKI verify", "$KPKI verify --strict"),
            ("$KPKI verify", "$KPKI issue"),
            (
                "cat leaves/* >/dev/null",
                "cd leaves; openssl verify -CAfile ../ca.crt *",
            ),
        ],
    );
    for (work, seconds) in [
        ("`verify` of that store", verify),
        ("`issue` with nothing to do", idle),
    ] {
        row(
            work,
            seconds,
            "one `openssl verify` of 15,000 certificates",
            openssl,
            &format!("{:.1} times as fast", openssl / seconds),
        );
    }
}

/// The server runs on the same two cores, with TLS.
fn in_vault(bench: &Bench) {
    let vault = vault::Vault::start(&bench.path("vault"));
    vault.run("secrets enable transit");
    let variables = vault
        .variables()
        .map(|(name, value)| format!("{name}='{value}'"));
    let kpki = format!("{} $KPKI", variables.join(" "));
    println!("\n| CA key | `issue` with key files | `issue` with Vault |\n|---|---|---|");
    bench.write_inventory(WORKERS);
    // The leaves' keys stay P-256, since making 15,000 RSA keys would hide all else.
    bench.shell("sed -i '1s/{/{keyType: ecdsa-p256, /' nodes.yaml");
    for (key_type, rounds) in [
        ("ecdsa-p256", 3),
        ("ecdsa-p384", 1),
        ("rsa-2048", 1),
        ("rsa-3072", 1),
        ("rsa-4096", 1),
    ] {
        let init = format!("{}; {kpki} init --key-type {key_type}", set_aside("pki"));
        let (with_vault, issue) = (format!("{init} --vault transit"), format!("{kpki} issue"));
        let [files, remote] = bench.race(rounds, [(&init, &issue), (&with_vault, &issue)]);
        println!("| {key_type} | {files:.1} s | {remote:.1} s |");
    }
}

fn one_node(bench: &Bench, algorithm: &str, rounds: usize) {
    bench.write_kubeadm_config(algorithm, "node/pki");
    bench.shell("$KPKI import kubeadm.yaml > nodes.yaml");
    let phases = "kubeadm init phase certs all --config kubeadm.yaml\nkubeadm init phase kubeconfig all --config kubeadm.yaml --kubeconfig-dir \"$PWD/node\"";
    let [ours, kubeadm] = bench.race(
        rounds,
        [
            (&set_aside("pki"), "$KPKI issue --init"),
            (&set_aside("node"), phases),
        ],
    );
    row(
        &format!("One control-plane node from nothing, {algorithm}"),
        ours,
        "kubeadm's certs and kubeconfig phases",
        kubeadm,
        &format!("{:.1} times as fast", kubeadm / ours),
    );
}

fn growth(bench: &Bench) {
    println!(
        "\n| Workers | `issue` | `issue` with nothing to do | `verify` | Peak memory of `issue`, `verify` |\n|---|---|---|---|---|"
    );
    let fresh = format!("{}; $KPKI init", set_aside("pki"));
    let mut before: Option<[f64; 3]> = None;
    for (workers, rounds) in [(500, 7), (5_000, 5), (50_000, 3)] {
        bench.write_inventory(workers);
        bench.shell(&fresh);
        let peaks =
            ["issue", "verify"].map(|command| format!("{:.0} MB", bench.peak_megabytes(command)));
        // A small store is still in the page cache, so a large one must be too.
        let read = "$KPKI verify";
        let times = bench.race(
            rounds,
            [
                (&fresh, "$KPKI issue"),
                (read, "$KPKI issue"),
                (read, "$KPKI verify --strict"),
            ],
        );
        let cells = (0..3).map(|index| {
            format!(
                "{:.3} s{}",
                times[index],
                before
                    .map(|before| format!(" (×{:.1})", times[index] / before[index]))
                    .unwrap_or_default()
            )
        });
        println!(
            "| {workers} | {} | {} |",
            cells.collect::<Vec<_>>().join(" | "),
            peaks.join(", ")
        );
        before = Some(times);
    }
}

fn main() {
    // `cargo test --all-targets` runs this too, without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let bench = Bench(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    println!("| Work | kpki | Against | Result |\n|---|---|---|---|");
    one_node(&bench, "ECDSA-P256", 21);
    one_node(&bench, "RSA-2048", 11);
    large_cluster(&bench);
    in_vault(&bench);
    growth(&bench);
}
