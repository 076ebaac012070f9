//! What servers really serve and trust: those of the store in `inventory`, any one in `server`, and a kubeconfig's in `cluster`.

mod api_server;
mod breakdown;
mod clock;
pub mod cluster;
mod handshake;
pub mod health;
mod https;
mod inventory;
mod prober;
mod server;
mod targets;
mod tls;
mod workers;

pub use self::clock::Clock;
pub use self::inventory::{Detour, Probed, probe};
pub use self::server::{Server, Trust, names_of};
pub use self::targets::{KubeletPort, Options};
pub use self::tls::Greeting;
