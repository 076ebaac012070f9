//! A reverse proxy before the real Vault, for what only something between the two can see or do.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::programs;
use crate::vault_server::Vault;

#[derive(Clone)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// Each as `name: value`, with the name in lower case.
    pub headers: Vec<String>,
    pub body: String,
}

/// The status line's code with any further headers, and the body.
pub type Answer = (String, String);

pub struct Front {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Front {
    /// `answer` gets each request, and a way to pass one on.
    pub fn start(
        vault: &Vault,
        answer: impl Fn(Request, &dyn Fn(Request) -> Answer) -> Answer + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (socket, ca_file) = (vault.socket.clone(), vault.ca_file());
        let pass_on = move |request: Request| {
            let mut curl = assert_cmd::Command::new(programs::path("curl"));
            curl.args([
                "--silent",
                "--noproxy",
                "*",
                "--write-out",
                "%{http_code}",
                "--data-binary",
                "@-",
            ]);
            curl.args(["--request", &request.method, "--cacert"])
                .arg(&ca_file);
            let own = request
                .headers
                .iter()
                .filter(|it| it.starts_with("x-vault-"));
            curl.args(own.flat_map(|header| ["--header", header]));
            curl.arg(format!("https://{socket}{}", request.path));
            let mut body =
                String::from_utf8(curl.write_stdin(request.body).unwrap().stdout).unwrap();
            (body.split_off(body.len() - 3), body)
        };
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&requests);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let request = read(&stream);
                seen.lock().unwrap().push(request.clone());
                let (head, body) = answer(request, &pass_on);
                let length = body.len();
                let _ = write!(
                    stream,
                    "HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
                );
            }
        });
        Self { url, requests }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn read(stream: &TcpStream) -> Request {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map(Result::unwrap);
    let mut headers = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let first = Vec::from_iter(headers.remove(0).split(' ').map(str::to_owned));
    let length = headers
        .iter()
        .find_map(|it| it.strip_prefix("content-length: "));
    let mut body = String::new();
    let mut rest = reader.take(length.map_or(0, |length| length.parse().unwrap()));
    rest.read_to_string(&mut body).unwrap();
    Request {
        method: first[0].clone(),
        path: first[1].clone(),
        headers,
        body,
    }
}
