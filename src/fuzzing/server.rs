//! An HTTP server on loopback that gives the same answer to every request.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

pub struct Server {
    pub url: String,
    answer: Arc<Mutex<Vec<u8>>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let answer = Arc::<Mutex<Vec<u8>>>::default();
        let shared = Arc::clone(&answer);
        spawn(move || {
            for socket in listener.incoming().flatten() {
                let answer = Arc::clone(&shared);
                spawn(move || serve(&socket, &answer));
            }
        });
        Self { url, answer }
    }

    pub fn answer_with(&self, status: u16, body: &[u8]) {
        let head = format!(
            "HTTP/1.1 {status} \r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        *self.answer.lock().unwrap() = [head.as_bytes(), body].concat();
    }
}

fn serve(mut socket: &TcpStream, answer: &Mutex<Vec<u8>>) -> io::Result<()> {
    let (mut requests, mut line, mut length) = (BufReader::new(socket), String::new(), 0);
    while requests.read_line(&mut line)? > 0 {
        if let Some(value) = line.to_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse().map_err(io::Error::other)?;
        } else if line == "\r\n" {
            let mut body = requests.by_ref().take(std::mem::take(&mut length));
            io::copy(&mut body, &mut io::sink())?;
            socket.write_all(&answer.lock().unwrap())?;
        }
        line.clear();
    }
    Ok(())
}
