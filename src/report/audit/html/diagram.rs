//! Clients, the servers that they dial, and the CAs that those trust, in three columns.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::markup::{Markup, put};
use crate::audit::{Check, Diagram, Group, ServiceDials};
use crate::catalog::Service;
use crate::principal::PrincipalKind;
use crate::report::audit::View;
use crate::wording::{counted, listed};

const WIDTH: usize = 1_120;
const BOX_HEIGHT: usize = 62;
const ROW: usize = 72;
const TOP: usize = 30;
const MAX_NAMES_LENGTH: usize = 16;
const BAND_GAP: usize = 20;
/// The number of colours in page.css.
const COLOURS: usize = 6;

#[derive(Clone, Copy)]
struct Column {
    x: usize,
    width: usize,
}

const CLIENTS: Column = Column { x: 12, width: 400 };
const SERVERS: Column = Column { x: 540, width: 290 };
const CAS: Column = Column { x: 940, width: 168 };

impl Column {
    fn right(self) -> usize {
        self.x + self.width
    }

    /// The full text is in the box's title and in the table.
    fn fit(self, text: &str, is_bold: bool) -> String {
        let room = (self.width - 20) * 10 / if is_bold { 82 } else { 64 };
        match text.chars().count() > room {
            true => text.chars().take(room - 1).chain(['…']).collect(),
            false => text.to_owned(),
        }
    }
}

pub fn section(page: &mut Markup, view: View<'_>) {
    let mut diagrams = view
        .audit
        .diagrams
        .iter()
        .filter(|one| !one.services.is_empty())
        .peekable();
    if diagrams.peek().is_none() {
        return put!(page, "<p>The files that were read show no connection.</p>");
    }
    put!(
        page,
        "<p>Nodes that do the same share a box. An arrow is a client's connection, in the colour of the CA that signed the client's certificate. A dashed line leads from a server to a CA whose clients it accepts. A red box has a file with an error.</p>"
    );
    for diagram in diagrams {
        if let Some(cluster) = &diagram.cluster {
            put!(page, "<h3>Cluster {}</h3>", cluster);
        }
        if diagram.is_of_store {
            put!(
                page,
                "<p>This is drawn from the flag files and kubeconfigs in the store. A cluster that kubeadm or another tool set up keeps its own flags, and <code>kpki audit ssh://NODE…</code> draws those.</p>"
            );
        }
        Drawing::of(diagram).draw(page, diagram);
        table(page, diagram);
    }
}

fn service_title(service: Service) -> &'static str {
    match service {
        Service::Api => "Kubernetes API",
        Service::Etcd => "etcd",
        Service::EtcdPeer => "etcd peers",
        Service::Kubelet => "Kubelet API",
        Service::FrontProxy => "Aggregated APIs (front proxy)",
        Service::Other(_) => service.as_str(),
    }
}

fn groups(service: &ServiceDials) -> impl Iterator<Item = &Group> {
    service.clients.iter().chain(&service.servers)
}

fn band_height(service: &ServiceDials) -> usize {
    ROW * service.clients.len().max(service.servers.len()) + 10
}

/// The middle of each of `count` boxes that are centred in a band.
fn rows(top: usize, height: usize, count: usize) -> impl Iterator<Item = usize> + Clone {
    (top + (height - ROW * count) / 2 + ROW / 2..)
        .step_by(ROW)
        .take(count)
}

struct Drawing<'a> {
    /// Each CA that some end trusts, with the middle of its box.
    cas: Vec<(&'a str, usize)>,
    height: usize,
}

impl<'a> Drawing<'a> {
    /// A CA stands beside the first band that trusts it.
    fn of(diagram: &'a Diagram) -> Self {
        let (mut cas, mut seen, mut top) = (Vec::new(), BTreeSet::new(), TOP);
        let mut free = 0;
        for service in &diagram.services {
            let trusted = groups(service).flat_map(|(end, _)| &end.trusts);
            for name in trusted.filter(|name| seen.insert(*name)) {
                let y = free.max(top + band_height(service) / 2);
                cas.push((name.as_str(), y));
                free = y + ROW;
            }
            top += band_height(service) + BAND_GAP;
        }
        let height = (top - BAND_GAP).max(free.saturating_sub(ROW / 2)) + 2;
        Self { cas, height }
    }

    fn colour(&self, ca: Option<&str>) -> String {
        let position = self.cas.iter().position(|(name, _)| Some(*name) == ca);
        position.map_or("none".to_owned(), |position| {
            format!("c{}", position % COLOURS)
        })
    }

    fn draw(&self, page: &mut Markup, diagram: &Diagram) {
        put!(
            page,
            "<div class=\"wide\"><svg class=\"diagram\" viewBox=\"0 0 {} {}\" role=\"img\" aria-label=\"Clients, servers and CAs. The table below says the same.\">",
            WIDTH,
            self.height
        );
        for (column, title) in [
            (CLIENTS, "Clients"),
            (SERVERS, "Servers"),
            (CAS, "Trusted CAs"),
        ] {
            put!(
                page,
                "<text class=\"dim\" x=\"{}\" y=\"16\">{}</text>",
                column.x,
                title
            );
        }
        let mut top = TOP;
        for service in &diagram.services {
            self.band(page, service, top);
            top += band_height(service) + BAND_GAP;
        }
        for &(name, y) in &self.cas {
            let class = format!("ca {}", self.colour(Some(name)));
            put!(
                page,
                "<g class=\"{}\"><title>{}</title><rect x=\"{}\" y=\"{}\" width=\"{}\" height=\"38\" rx=\"19\"/>",
                class,
                name,
                CAS.x,
                y - 19,
                CAS.width
            );
            put!(
                page,
                "<text class=\"mid strong\" x=\"{}\" y=\"{}\">{}</text></g>\n",
                CAS.x + CAS.width / 2,
                y + 5,
                CAS.fit(name, true)
            );
        }
        put!(page, "</svg></div>");
    }

    fn band(&self, page: &mut Markup, service: &ServiceDials, top: usize) {
        let (height, title) = (band_height(service), service_title(service.service));
        put!(
            page,
            "<rect class=\"band\" x=\"0\" y=\"{}\" width=\"{}\" height=\"{}\" rx=\"10\"/>",
            top,
            SERVERS.right() + 12,
            height
        );
        let server_rows = rows(top, height, service.servers.len().max(1));
        for (y, client) in rows(top, height, service.clients.len()).zip(&service.clients) {
            let colour = self.colour(client.0.presents.as_deref());
            for to in server_rows.clone() {
                curve(
                    page,
                    &format!("dial {colour}"),
                    (CLIENTS.right(), y),
                    (SERVERS.x - 8, to),
                );
                put!(
                    page,
                    "<path class=\"head {}\" d=\"M{} {}l-9 -5v10z\"/>",
                    colour,
                    SERVERS.x,
                    to
                );
            }
            let dials = (!client.1.addresses.is_empty())
                .then(|| format!("dials {}", listed(&client.1.addresses)));
            let heading = summary(client);
            let lines = [
                heading,
                dials.unwrap_or_else(|| "dials what the cluster registers".to_owned()),
                trust(client),
            ];
            card(page, CLIENTS, y, &lines, !client.1.faulty.is_empty());
        }
        for (y, server) in server_rows.clone().zip(&service.servers) {
            self.server(page, server, title, y);
        }
        for y in server_rows.filter(|_| service.servers.is_empty()) {
            card(
                page,
                SERVERS,
                y,
                &[title.to_owned(), "no server's files were read".to_owned()],
                false,
            );
        }
    }

    fn server(&self, page: &mut Markup, server: &Group, title: &str, y: usize) {
        for &(name, to) in self
            .cas
            .iter()
            .filter(|(name, _)| server.0.trusts.contains(*name))
        {
            curve(
                page,
                &format!("trust {}", self.colour(Some(name))),
                (SERVERS.right(), y),
                (CAS.x, to),
            );
        }
        let lines = [title.to_owned(), summary(server), trust(server)];
        card(page, SERVERS, y, &lines, !server.1.faulty.is_empty());
    }
}

/// `kubelet on 5000 nodes`, `kubeconfig of 3 users`.
fn summary((end, members): &Group) -> String {
    let (names, count) = (listed(&members.nodes), members.nodes.len());
    let kind = PrincipalKind::of_folder(&names).map_or(PrincipalKind::Node, |(kind, _)| kind);
    let word = if kind == PrincipalKind::Node {
        "on"
    } else {
        "of"
    };
    match count == 1 || names.len() <= MAX_NAMES_LENGTH {
        true => format!("{} {word} {names}", end.program),
        false => format!("{} {word} {}", end.program, counted(count, kind.as_str())),
    }
}

/// `signed by cluster; trusts etcd`.
fn trust((end, _): &Group) -> String {
    let presents = end.presents.iter().map(|ca| format!("signed by {ca}"));
    let trusts = match end.check {
        Some(Check::Skipped) => "does not verify the server".to_owned(),
        Some(Check::Unknown) => "may not verify the server".to_owned(),
        _ if end.trusts.is_empty() => "names no CA".to_owned(),
        _ => format!("trusts {}", end.trusts.iter().join(", ")),
    };
    presents.chain([trusts]).join("; ")
}

fn curve(page: &mut Markup, class: &str, (x1, y1): (usize, usize), (x2, y2): (usize, usize)) {
    put!(
        page,
        "<path class=\"{0}\" d=\"M{1} {2}C{5} {2} {5} {4} {3} {4}\"/>",
        class,
        x1,
        y1,
        x2,
        y2,
        x1.midpoint(x2)
    );
}

fn card(page: &mut Markup, column: Column, middle: usize, lines: &[String], is_faulty: bool) {
    let (top, class) = (
        middle - BOX_HEIGHT / 2,
        if is_faulty { "card faulty" } else { "card" },
    );
    put!(
        page,
        "<g class=\"{}\"><title>{}</title>",
        class,
        lines.join("; ")
    );
    put!(
        page,
        "<rect x=\"{}\" y=\"{}\" width=\"{}\" height=\"{}\" rx=\"7\"/>",
        column.x,
        top,
        column.width,
        BOX_HEIGHT
    );
    for (number, line) in lines.iter().enumerate() {
        let class = if number == 0 { "strong" } else { "dim" };
        put!(
            page,
            "<text class=\"{}\" x=\"{}\" y=\"{}\">{}</text>",
            class,
            column.x + 10,
            top + 19 + 17 * number,
            column.fit(line, number == 0)
        );
    }
    put!(page, "</g>\n");
}

fn table(page: &mut Markup, diagram: &Diagram) {
    put!(
        page,
        "<details class=\"twin\"><summary>The same as a table</summary><table><thead><tr><th>Connection<th>Program<th>Nodes<th>Dials<th>CAs<th>Errors on<tbody>"
    );
    for service in &diagram.services {
        for (role, groups) in [("client", &service.clients), ("server", &service.servers)] {
            for group @ (end, members) in groups {
                put!(
                    page,
                    "<tr><td>{}<td>{} <small>{}</small>",
                    service_title(service.service),
                    end.program,
                    role
                );
                put!(
                    page,
                    "<td>{}<td>{}<td>{}<td>{}\n",
                    listed(&members.nodes),
                    listed(&members.addresses),
                    trust(group),
                    listed(&members.faulty)
                );
            }
        }
    }
    put!(page, "</table></details>");
}
